"""The CPU engine against pyannote and true turns, end to end."""

from itertools import pairwise
from runpy import run_path

import numpy as np
from support.der import der, read_rttm
from support.old_campplus import write_old_campplus
from support.scripts import script

from speakrs_py import Pipeline
from speakrs_py.scoring import score_turns, total


def test_the_standin_gives_pyannotes_segmentation_and_embeddings(standin, sample_wav, shared):
    golden = np.load(shared / "golden" / "standin_sample.npz")
    with Pipeline.from_pretrained(standin, device="cpu") as pipeline:
        analysis = pipeline.analyze(sample_wav)
    assert (analysis.segmentation != golden["segmentation"]).any(axis=2).sum() <= 1
    active = golden["segmentation"].any(axis=1)
    ours, theirs = analysis.embeddings[active], golden["embeddings"][active]
    assert (np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)).max() <= 1e-3
    assert np.isnan(analysis.embeddings[~active]).all()


def test_campplus_diarizes_the_sample(standin, campplus, sample_wav):
    with Pipeline.from_pretrained(standin, campplus, "cpu") as pipeline:
        assert der(read_rttm(sample_wav.with_suffix(".rttm")), pipeline(sample_wav).turns) <= 0.06


def test_the_corpus_is_diarized_well_and_doubt_marks_the_mistakes(standin, campplus, shared):
    measure = script("measure_corpus")
    truth = measure.references(shared / "corpus")
    with Pipeline.from_pretrained(standin, campplus, "cpu", "fast") as pipeline:
        found = {path: pipeline(path).turns for path in truth}
    pooled = total(score_turns(truth[path], found[path]) for path in truth)
    assert pooled.der <= 0.2
    assert pooled.share(pooled.confusion) <= 0.035
    assert measure.doubt_ratio(truth, found) >= 3
    assert min(end - start for turns in found.values() for start, end, _ in turns) >= 0.1


def test_a_relu_that_moves_every_cosine_needs_no_threshold(standin, campplus, shared, tmp_path):
    meeting, model = shared / "speech" / "ami_ES2004a.flac", write_old_campplus(campplus, tmp_path)
    truth = read_rttm(meeting.with_suffix(".rttm"))
    theirs = read_rttm(shared / "golden" / "campplus_ami_ES2004a.rttm")
    with Pipeline.from_pretrained(standin, model, "cpu") as pipeline:
        assert der(truth, pipeline(meeting).turns) <= der(truth, theirs) + 0.015


def test_brief_voices_are_told_apart(standin, campplus, shared):
    tools = run_path(shared / "tools" / "make_hard_inputs.py")
    with Pipeline.from_pretrained(standin, campplus, "cpu") as pipeline:
        for scene, parts in tools["brief_voices"](1688, 3080).items():
            readers, samples = zip(*parts, strict=True)
            result = pipeline(np.concatenate(samples), sample_rate=16_000)
            edges = pairwise(np.cumsum([0, *map(len, samples)]) / 16_000)
            pairs = {
                (reader, max(result.turns, key=lambda t: min(t.end, end) - max(t.start, start))[2])
                for reader, (start, end) in zip(readers, edges, strict=True)
                if reader
            }
            assert len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values())), scene
            assert len(result.speakers) == len(pairs), scene


def test_fast_mode_stays_close_to_pyannotes_embeddings(standin, sample_wav, shared):
    golden = np.load(shared / "golden" / "standin_sample.npz")
    with Pipeline.from_pretrained(standin, device="cpu", mode="fast") as pipeline:
        analysis = pipeline.analyze(sample_wav)
    assert (analysis.segmentation != golden["segmentation"]).any(axis=2).sum() <= 1
    ours, theirs = (
        embeddings / np.linalg.norm(embeddings, axis=2, keepdims=True)
        for embeddings in (analysis.embeddings, golden["embeddings"])
    )
    cosines = (ours * theirs).sum(axis=2)
    assert np.nanmedian(cosines[::2]) > 0.98
    assert np.nanmedian(cosines[1::2]) > 0.95  # pooled half a trunk frame early
