"""Changing activations' precision, where a boundary in one meets a boundary in the other."""

from dataclasses import replace
from typing import TypeVar

from speakrs_py._base.integers import ceil_div
from speakrs_py.cuda.launch import Launch
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.planes import padded, planes, stride
from speakrs_py.cuda.sizes import ROW_THREADS
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.cuda.values import Activations, Pools

Value = TypeVar("Value")


def converted(plan: Plan, toolkit: Toolkit, value: Value) -> Value:
    """`value` with its activations, if it has any, in the toolkit's precision."""
    if isinstance(value, Pools):
        return replace(value, trunk=converted(plan, toolkit, value.trunk))
    if not isinstance(value, Activations) or value.buffer.dtype == toolkit.dtype:
        return value
    target = value.new(plan, toolkit.dtype, value.grid, value.channels)
    plan.add(conversion(toolkit, f"to_{toolkit.precision}", value, target))
    return target


def conversion(
    toolkit: Toolkit, kernel: str, source: Activations, target: Activations, **more: float
) -> Launch:
    rows, channels = source.grid.rows, source.channels
    return Launch(
        toolkit.kernel("convert", kernel),
        (ceil_div(stride(rows), ROW_THREADS), padded(channels, 16) // 8),
        ROW_THREADS,
        {
            "from": planes(source.buffer, source.buffer.dtype, rows, channels),
            "to": planes(target.buffer, target.buffer.dtype, rows, channels),
            "stride": stride(rows),
            **more,
        },
    )
