"""Markdown tables for the scripts that measure things."""

from collections.abc import Iterable


def print_table(title: str, rows: Iterable[tuple]) -> None:
    """The first row is the header. Each row shows as soon as it is measured."""
    print(f"### {title}\n")
    for number, row in enumerate(rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
        if number == 0:
            print("| --- " * len(row) + "|")
    print()
