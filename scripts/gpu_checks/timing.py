"""Time one tool on a folder of audio, from files to RTTM, and print the figures as JSON."""

import argparse
import json
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from gpu_checks import MODES, TOOLS
from gpu_checks.running import STARTED

_ENOUGH_S = 4  # of timed runs: one figure is better than a step that runs out of time
# Gives the RTTM of all the files, and the seconds of any stages that the tool times itself.
Diarize = Callable[[], tuple[str, dict[str, float]]]


def ours(device: str, mode: str, models: Path, files: list[Path], **settings: str) -> Diarize:
    from speakrs_py import Pipeline

    pipeline = Pipeline.from_pretrained(models, device=device, mode=mode, **settings)

    def diarize() -> tuple[str, dict[str, float]]:
        if len(files) == 1:
            return pipeline(files[0]).rttm(), {}
        results = [result for _, result in pipeline.map(files)]
        for result in results:
            if isinstance(result, Exception):
                raise result
        return "".join(result.rttm() for result in results), {}

    return diarize


def speakrs(device: str, mode: str, models: Path, files: list[Path]) -> Diarize:
    from speakrs import ExecutionMode, Pipeline, prepare

    on_card = {"exact": ExecutionMode.CUDA, "fast": ExecutionMode.CUDAFast}[mode]
    prepared = prepare(on_card if device == "cuda" else ExecutionMode.CPU, model_dir=models)
    pipeline = Pipeline.from_prepared(prepared)

    def diarize() -> tuple[str, dict[str, float]]:
        if len(files) > 1:
            return "".join(result.rttm() for result in pipeline.diarize_files(files)), {}
        result = pipeline.diarize_file(files[0])
        decoding_s, rest_s = result.timing.audio_decode_ms / 1000, result.timing.pipeline_ms / 1000
        return result.rttm(), {"Decoding": decoding_s, "Networks and clustering": rest_s}

    return diarize


def peak_device_bytes(diarize: Diarize) -> int:
    """Of the whole card, with the context that both tools share with this probe."""
    from speakrs_py.cuda.driver import Device

    done = threading.Event()
    with Device() as device:
        free = [device.free_bytes]

        def watch() -> None:
            while not done.wait(0.002):
                free.append(device.free_bytes)

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            diarize()
        finally:
            done.set()
            watcher.join()
        return device.total_bytes - min(*free, device.free_bytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("device", choices=("cuda", "cpu"))
    parser.add_argument("mode", choices=MODES)
    parser.add_argument("models", type=Path)
    parser.add_argument("audio", type=Path)
    parser.add_argument("--repeats", type=int, default=0, help="timed runs after the cold one")
    parser.add_argument("--settings", type=json.loads, default={}, help="more of ours, in JSON")
    parser.add_argument("--rttm", type=Path, help="where to keep the result")
    args = parser.parse_args()
    started = float(os.environ.get(STARTED) or time.time())

    if not (files := sorted(args.audio.glob("*.wav"))):
        parser.error(f"{args.audio} has no audio")
    diarize = globals()[args.tool](args.device, args.mode, args.models, files, **args.settings)
    loaded = time.time()
    rttm, _ = diarize()
    figures = {"cold_s": time.time() - started, "loading_s": loaded - started}
    if not rttm:
        raise SystemExit("no speech was found, so the times would mean nothing")
    if args.rttm:
        args.rttm.parent.mkdir(parents=True, exist_ok=True)
        args.rttm.write_text(rttm)
    if args.repeats:
        # This run is also the second, at which a tool may still capture its graphs.
        figures |= {"peak_bytes": peak_device_bytes(diarize), "warm_s": [], "repeatable": True}
    for _ in range(args.repeats):
        start = time.perf_counter()
        again, figures["stages_s"] = diarize()
        figures["warm_s"].append(time.perf_counter() - start)
        figures["repeatable"] &= again == rttm
        if sum(figures["warm_s"]) > _ENOUGH_S:
            break
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
