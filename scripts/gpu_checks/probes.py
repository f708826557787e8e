"""Work that gets a process of its own, and reports in JSON.

usage: python -m gpu_checks.probes FUNCTION '[ARGUMENT, ...]'
"""

import json
import platform
import statistics
import subprocess
import sys
import timeit
from collections import Counter, defaultdict
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

import soundfile
from hardware import CARDS
from replay import long_analysis
from roofline import Work, by_kernel, drive, floor_s

from gpu_checks import ROOT, TOOLS, alignment
from speakrs_py import Pipeline
from speakrs_py._base.threads import cores
from speakrs_py.audio.windows import SAMPLE_RATE
from speakrs_py.cuda.backend import BATCH_WINDOWS
from speakrs_py.cuda.driver import Card, Device, Stream, driver_version, version_text
from speakrs_py.cuda.launch import Launch
from speakrs_py.cuda.plan import Plan
from speakrs_py.models import Models
from speakrs_py.scoring import read_rttm, score_turns, total
from speakrs_py.validation.selection import select

PACKAGES = ("speakrs-py", "speakrs", "cuda-bindings", "numpy", "scipy", "onnxruntime")


def machine() -> dict:
    return {
        "card": Card(0).name,
        "driver": f"CUDA {version_text(driver_version())}",
        "cores": cores(),
        "python": platform.python_version(),
        **{
            name: found.version for name in PACKAGES for found in list(distributions(name=name))[:1]
        },
    }


def write_audio(folder: str, shared: str, sizes: dict[str, tuple[int, int]]) -> dict:
    """Each input is cut from the start of one conversation. Returns their sizes."""
    whole = Path(folder, "conversation.wav")
    whole.parent.mkdir()
    minutes = max(files * seconds for files, seconds in sizes.values()) / 60
    script = [sys.executable, ROOT / "scripts" / "make_conversation.py", whole, "--speakers=6"]
    script += [f"--minutes={minutes}", f"--voices={shared}/speech/voices", "--seed=1"]
    subprocess.run(script, check=True)
    for name, (files, seconds) in sizes.items():
        Path(folder, name).mkdir()
        pieces = soundfile.blocks(whole, seconds * SAMPLE_RATE, dtype="int16")
        for number, piece in zip(range(files), pieces, strict=False):
            soundfile.write(Path(folder, name, f"{number}.wav"), piece, SAMPLE_RATE)
    return sizes


def agreement(folder: str) -> dict:
    """Our turns scored against speakrs's, for each mode and input that both finished."""
    scores = {}
    for case in sorted(Path(folder).glob("*")):
        paths = case / "speakrs.rttm", case / "ours.rttm"
        if all(path.exists() for path in paths):
            theirs, ours = map(read_rttm, paths)
            score = total(score_turns(theirs.get(n, []), ours.get(n, [])) for n in theirs | ours)
            scores[case.name] = {
                "der": score.der,
                "without_confusion": score.share(score.missed + score.false_alarm),
                "speakers": {
                    tool: sum(len({turn.speaker for turn in turns}) for turns in found.values())
                    for tool, found in zip(TOOLS, (ours, theirs), strict=True)
                },
            }
    if not scores:
        sys.exit("there is no input that both tools finished")
    return scores


def accuracy(models: str, speaker_model: str, audio: str) -> dict:
    """With trained weights: the card's turns against the CPU's, and against the reference."""
    card, cpu = (
        Pipeline.from_pretrained(models, speaker_model, device)(audio).turns
        for device in ("cuda", "cpu")
    )
    (reference,) = read_rttm(Path(audio).with_suffix(".rttm")).values()
    return {"to_cpu": score_turns(cpu, card).der, "to_reference": score_turns(reference, card).der}


def unaligned(rounds: int) -> dict:
    return {"rows": list(alignment.timings(Device(0), rounds))}


def assign(models: str, golden: str, seconds: int) -> dict:
    """Clustering on the real ResNet34's embeddings, which the stand-in's do not resemble."""
    work = Pipeline.from_pretrained(models, device="cpu").assign
    analysis = long_analysis(Path(golden), seconds)
    times_s = timeit.repeat(partial(work, analysis), "import gc; gc.enable()", repeat=3, number=1)
    return {"audio_s": seconds, "assign_s": statistics.median(times_s)}


def kernels(folder: str, mode: str, rehearsal: bool, speaker_model: str | None = None) -> dict:
    """Each boundary and each kernel of one batch, alone on the card, beside its roofline."""
    models, device = Models.load(folder, speaker_model), Device(0)
    ceilings = next((name for name in CARDS if name in device.name), "H100")
    rows: dict[tuple[str, str], Counter] = defaultdict(Counter)

    def measure(work: Work) -> None:
        for boundary, launches in work.launches.items():
            for kernel, group in {"": launches, **by_kernel(launches)}.items():
                work.run()  # a replay reads what this leaves, and may spoil it
                rows[boundary, kernel].update(
                    measured_s=_replay_s(group, work.stream, 1 if rehearsal else 10),
                    roofline_s=sum(floor_s(launch, CARDS[ceilings]) for launch in group),
                )
        work.run()

    stages = select(device, models, "auto", allow_library=False)
    batch = drive(stages, models, mode, measure, 1 if rehearsal else BATCH_WINDOWS)
    listed = [{"boundary": b, "kernel": kernel, **row} for (b, kernel), row in rows.items()]
    return {"ceilings": ceilings, "windows": batch.windows, "rows": listed}


def _replay_s(launches: list[Launch], stream: Stream, copies: int) -> float:
    plan = Plan(next(iter(launches[0].buffers.values())).allocation)
    for launch in launches * copies:
        plan.add(launch)
    # The first two runs make it a graph.
    times_s = timeit.repeat(partial(plan.run, stream), repeat=2 + min(copies, 3), number=1)
    plan.release()
    return statistics.median(times_s[2:]) / copies


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
