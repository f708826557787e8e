"""The CPU engine against pyannote, end to end."""

import numpy as np
import pytest
from support.der import der, read_rttm

from speakrs_py import Pipeline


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


@pytest.mark.parametrize("mode", ["exact", "fast"])
def test_campplus_keeps_up_with_pyannote_on_a_meeting(standin, campplus, shared, mode):
    truth = read_rttm(shared / "speech" / "ami_ES2004a.rttm")
    theirs = read_rttm(shared / "golden" / "campplus_ami_ES2004a.rttm")
    with Pipeline.from_pretrained(standin, campplus, "cpu", mode) as pipeline:
        ours = pipeline(shared / "speech" / "ami_ES2004a.flac").turns
    assert der(truth, ours) <= der(truth, theirs) + 0.015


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
