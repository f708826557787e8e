"""Rounding up."""


def ceil_div(total: int, part: int) -> int:
    return -(-total // part)
