"""The parts of scripts/gpu_check. Its own process needs only the standard library."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

TOOLS = ("ours", "speakrs")
# Ours with other settings, each timed on the long input.
VARIANTS = ("int8", "campplus")
SPEAKER_MODEL = "models/speaker.onnx"  # in the pack
MODES = ("exact", "fast")
# Each input's files and their seconds: for a card, then for a rehearsal. The targets are on "long".
INPUTS = {
    "long": ((1, 3600), (1, 12)),
    "medium": ((1, 600), (1, 11)),
    "short": ((1, 30), (1, 10)),
    "many": ((100, 15), (2, 5)),
}
