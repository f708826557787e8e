"""Measurements as the tables show them."""

from benchmarking.bench import Process

HOUR_S = 3600


def length_cell(seconds: int) -> str:
    unit, name = (HOUR_S, "h") if seconds >= HOUR_S else (60, "min") if seconds >= 60 else (1, "s")
    return f"{seconds / unit:.3g} {name}"


def time_cell(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def pace_cells(audio_s: float, taken_s: float) -> tuple[str, str]:
    speed = audio_s / taken_s
    return time_cell(taken_s), f"{speed:,.0f}x" if speed >= 100 else f"{speed:.1f}x"


def peak_cell(process: Process) -> str:
    return f"{process.peak_bytes / 1e6:,.0f} MB"
