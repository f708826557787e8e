#!/usr/bin/env python3
"""Time each stage and each interface, with peak memory, and print Markdown tables.

Run it on a quiet Linux or macOS machine. MODELS is a model folder, such as the stand-in from
make_test_models.py. On the CPU the networks run on at most 10 minutes of audio; rows marked
"replayed" put golden outputs in their place, through the real decoding, clustering and output.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarking.bench import Bench
from benchmarking.sections import SECTIONS
from tables import print_table

SHARED = Path(__file__).resolve().parents[2] / "shared"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, metavar="MODELS")
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda or cuda:N")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--voices", type=Path, default=SHARED / "speech" / "voices")
    parser.add_argument("--golden", type=Path, default=SHARED / "golden")
    parser.add_argument("--seed", type=int, default=0, help="another seed gives other inputs")
    parser.add_argument("--shrink", type=int, default=1, help="divide all lengths, to rehearse")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(
            args.models, args.device, args.voices, args.golden, args.seed, args.shrink, Path(folder)
        )
        print(bench.machine(), end="\n\n")
        bench.warm_up()
        for name in args.only:
            print_table(SECTIONS[name].__doc__.rstrip("."), SECTIONS[name](bench))


if __name__ == "__main__":
    main()
