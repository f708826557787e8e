"""Candidates with a fault planted in each. A child process can import them from here."""

import os
import time
from dataclasses import replace
from functools import partial

import numpy as np

from speakrs_py.cuda.buffers import Allocation
from speakrs_py.cuda.candidates import Candidate
from speakrs_py.cuda.kernels import Module
from speakrs_py.cuda.launch import Launch
from speakrs_py.cuda.launchers.dense import Dense
from speakrs_py.cuda.launchers.fbank import Fbank
from speakrs_py.cuda.launchers.lstm import RegisterLstm
from speakrs_py.cuda.launchers.segconv import Segconv
from speakrs_py.cuda.planes import read_rows, write_rows
from speakrs_py.models.tensors import Affine

_PTX = """.version 8.2
.target sm_75
.address_size 64
.visible .entry planted(.param .u64 planted_param_0)
{
    .reg .b32 %r<2>;
    .reg .b64 %rd<2>;
    BODY
    ret;
}
"""
_STORE_TO_NULL = "ld.param.u64 %rd1, [planted_param_0]; mov.u32 %r1, 1; st.global.u32 [%rd1], %r1;"


def _swapped_gates(toolkit, models):
    """As if ONNX's order were [i, f, o, c], in the last layer."""
    *layers, last = models.segmentation.weights.lstm
    swapped = (v.reshape(2, -1, 4, 128, *v.shape[2:])[:, :, [0, 2, 1, 3]] for v in last)
    last = last._make(new.reshape(old.shape) for new, old in zip(swapped, last, strict=True))
    return RegisterLstm(toolkit, replace(models.segmentation.weights, lstm=(*layers, last)))


def _nan(toolkit, models):
    *norms, (weight, bias) = models.segmentation.weights.norms
    bias = np.where(np.arange(len(bias)) == 59, np.float32("nan"), bias)
    return Segconv(
        toolkit, replace(models.segmentation.weights, norms=(*norms, Affine(weight, bias)))
    )


def rounded_weights(toolkit, models):
    """An FP32 kernel with no more than FP16's precision."""
    dense = tuple(Affine(w.astype(np.float16), b) for w, b in models.segmentation.weights.dense)
    return Dense(toolkit, replace(models.segmentation.weights, dense=dense))


def _changed(make, change, toolkit, models):
    """A sound launcher, after which `change` gets the plan and the target."""
    launcher = Fbank(toolkit) if make is Fbank else make(toolkit, models.segmentation.weights)

    def changed(plan, source, target):
        launcher(plan, source, target)
        change(plan, target)

    return changed


def _drop_last_tile(plan, _):
    blocks, *rest = plan.launches[-1].grid
    plan.launches[-1].grid = (blocks - 1, *rest)


def _spoil_padding(plan, target):
    def spoil():
        rows = target.grid.real_rows()
        values = read_rows(target.buffer, target.grid.rows)[rows]
        values[..., target.channels :] = np.nan
        write_rows(target.buffer, target.grid.rows, rows, values)

    plan.add(spoil)


def _drift(plan, target):
    plan.add(lambda: target.write(target.read() + np.random.default_rng().random() * 1e-4))


def _dawdle(plan, _):
    """Ten times over, so that it is the slower one on any machine."""
    for step in plan.steps * 9:
        plan.add(step)
    plan.add(partial(time.sleep, 0.5))


def _running(body, toolkit, _):
    kernel = Module(toolkit.device, _PTX.replace("BODY", body), "planted.ptx").kernel("planted")

    def launcher(plan, *_):
        plan.add(partial(print, "launching", flush=True))
        plan.add(Launch(kernel, (1,), 32, {"address": None}))

    return launcher


def _greedy(toolkit, _):
    Allocation(toolkit.device, 2 * toolkit.device.total_bytes)


def _crowded_in_a_child(toolkit, models):
    """As if the card had no room for a second process's work."""
    if os.getpid() != int(os.environ["PLANTED_PARENT"]):
        _greedy(toolkit, models)
    return Dense(toolkit, models.segmentation.weights)


def _dying(*_):
    os._exit(7)


def _planted(boundary, name, build, *arguments):
    precision = "fp32" if boundary == "fbank" else "fp16"
    return Candidate(boundary, name, "sm75", precision, partial(build, *arguments))


SWAPPED_GATES = _planted("lstm", "swapped-gates", _swapped_gates)
NAN = _planted("segconv", "nan", _nan)
UNWRITTEN_TILE = _planted("fbank", "unwritten-tile", _changed, Fbank, _drop_last_tile)
BAD_PTX = _planted("sincnet", "bad-ptx", _running, "no.such.instruction %r1;")
FAULT = _planted("dense", "fault", _running, _STORE_TO_NULL)
ENDLESS = _planted("dense", "endless", _running, "$again: bra.uni $again;")

NAN_PADDING = _planted("segconv", "nan-padding", _changed, Segconv, _spoil_padding)
UNSTEADY = _planted("dense", "unsteady", _changed, Dense, _drift)
SLOW = _planted("fbank", "slow", _changed, Fbank, _dawdle)
GREEDY = _planted("dense", "greedy", _greedy)
CROWDED = _planted("dense", "crowded", _crowded_in_a_child)
DYING = _planted("dense", "dying", _dying)
