"""Each refusal names the expected and the actual value, and comes before anything is enqueued."""

from dataclasses import replace

import numpy as np
import pytest

from speakrs_py.cuda import boundaries
from speakrs_py.cuda.buffers import Allocation, Buffer
from speakrs_py.cuda.candidates import CANDIDATES
from speakrs_py.cuda.driver import Device, Stream
from speakrs_py.cuda.launch import Launch
from speakrs_py.cuda.launchers.fbank import Fbank, FbankTables
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.errors import ShapeError

IN, OUT = 160_000, 998 * 80


@pytest.fixture
def fbank(device):
    return Fbank(Toolkit(device, "sm75", "fp32"))


@pytest.fixture
def floats(device):
    return lambda length: Buffer.empty(device, np.float32, length)


@pytest.mark.gpu
@pytest.mark.parametrize("batch", [1, 7, 32])
def test_the_per_window_filterbank_has_125_blocks_of_256_threads_a_window(fbank, floats, batch):
    launch = fbank.per_window(floats(batch * IN), floats(batch * OUT), batch)
    assert (launch.grid, launch.threads) == ((125, batch, 1), 256)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("waveform", "energies", "batch", "message"),
    [
        (IN, OUT, 0, "batch is 0, but must be 1 to 32"),
        (33 * IN, 33 * OUT, 33, "batch is 33, but must be 1 to 32"),
        (7 * IN - 1, 7 * OUT, 7, "waveform holds 1,119,999 values, but batch 7 needs 1,120,000"),
        (7 * IN + 1, 7 * OUT, 7, "waveform holds 1,120,001 values, but batch 7 needs 1,120,000"),
        (IN, OUT - 1, 1, "energies holds 79,839 values, but batch 1 needs 79,840"),
        (IN, OUT + 80, 1, "energies holds 79,920 values, but batch 1 needs 79,840"),
    ],
)
def test_the_per_window_filterbank_takes_exact_sizes(
    fbank, floats, waveform, energies, batch, message
):
    with pytest.raises(ShapeError, match=message):
        fbank.per_window(floats(waveform), floats(energies), batch)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("waveform", "energies", "samples", "message"),
    [
        (399, 80, 399, "has 399 samples, but needs 400"),
        (559, 160, 560, "waveform holds 559 values, but a stretch of 560 samples needs 560"),
        (560, 80, 560, "energies holds 80 values, but a stretch of 560 samples needs 160"),
    ],
)
def test_the_per_stretch_filterbank_has_checks_of_its_own(
    fbank, floats, waveform, energies, samples, message
):
    with pytest.raises(ShapeError, match=message):
        fbank.per_stretch(floats(waveform), floats(energies), samples)


@pytest.mark.gpu
def test_a_buffer_of_another_element_type_is_refused(device, fbank, floats):
    with pytest.raises(ShapeError, match="waveform holds int32, but the kernel takes float32"):
        fbank.per_window(Buffer.empty(device, np.int32, IN), floats(OUT), 1)


@pytest.mark.gpu("sm75,sm75")
def test_a_buffer_on_another_card_is_refused(fbank, floats):
    message = "energies is on cuda:1, but the kernel is on cuda:0"
    with Device(1) as other, pytest.raises(ShapeError, match=message):
        fbank.per_window(floats(IN), Buffer.empty(other, np.float32, OUT), 1)


@pytest.mark.gpu
def test_a_freed_buffer_is_refused(fbank, floats):
    waveform = floats(IN)
    waveform.allocation.release()
    with pytest.raises(ShapeError, match="waveform has been freed"):
        fbank.per_window(waveform, floats(OUT), 1)


@pytest.mark.gpu
def test_a_buffer_freed_after_planning_stops_even_the_launches_before_it(device, fbank, floats):
    plan, stream = Plan(Allocation(device, 256)), Stream(device)
    waveform, first, second = Buffer.of(device, np.ones(400)), floats(80), floats(80)
    first.poison()
    for energies in (first, second):
        plan.add(fbank.per_stretch(waveform, energies, 400))
    second.allocation.release()
    with pytest.raises(ShapeError, match="energies has been freed"):
        plan.run(stream)
    stream.wait()
    assert np.isnan(first.read()).all()


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"from": None, "to": None}, r"have \[8, 8\] bytes, but the PTX takes \[8, 8, 4\]"),
        ({"from": None, "to": 1, "stride": None}, r"have \[8, 4, 8\] bytes"),
        ({"from": None, "to": None, "stride": 2**31}, "2,147,483,648, but must fit in 32 bits"),
    ],
)
def test_arguments_must_fit_the_kernels_parameters(device, arguments, message):
    kernel = Toolkit(device, "sm75", "fp16").kernel("convert", "to_fp16")
    with pytest.raises(ShapeError, match=message):
        Launch(kernel, (1,), 256, arguments)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize(
    ("boundary", "shape", "message"),
    [
        ("dense", (1, 588, 256), "588 rows a window, but needs 589"),
        ("dense", (2, 590, 256), "590 rows a window, but needs 589"),
        ("segconv", (1, 5324, 80), "length 5,324, but the first convolution needs 5,325"),
        ("segconv", (1, 5326, 80), "length 5,326, but the first convolution needs 5,325"),
    ],
)
def test_a_sequence_of_another_length_is_refused(
    device, models, precision, boundary, shape, message
):
    wanted = (boundary, "sm75", precision)
    (candidate,) = (c for c in CANDIDATES if (c.boundary, c.tier, c.precision) == wanted)
    plan = Plan(Allocation(device, 16 << 20))
    source = boundaries.upload(boundary, plan, np.zeros(shape, np.float32))
    with pytest.raises(ShapeError, match=message):
        candidate.stage(device, models).apply(plan, source)


def with_value(values, index, value):
    values = values.copy()
    values[index] = value
    return values


KALDI = FbankTables.kaldi()
PAST_NYQUIST = 257 - KALDI.lengths[79]


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("window", np.ones(399), r"window has shape \(399,\), but the kernel needs \(400,\)"),
        ("twiddles", np.ones(512), r"\(512,\), but the kernel needs \(1024,\)"),
        ("weights", KALDI.weights[:, :15], r"\(80, 15\), but the kernel needs \(80, 16\)"),
        ("weights", KALDI.weights[:79], r"\(79, 16\), but the kernel needs \(80, 16\)"),
        ("lengths", with_value(KALDI.lengths, 3, 0), "filter 3 has 0 bins .* needs 1 to 16"),
        ("lengths", with_value(KALDI.lengths, 3, 17), "filter 3 has 17 bins .* needs 1 to 16"),
        ("first_bins", with_value(KALDI.first_bins, 0, 0), r"from bin 0, .* inside 1\.\.255"),
        ("first_bins", with_value(KALDI.first_bins, 79, PAST_NYQUIST), r"79 .* inside 1\.\.255"),
        ("weights", with_value(KALDI.weights, (0, 15), 0.5), "filter 0 has 0.5 .* needs zeros"),
    ],
)
def test_filterbank_tables_that_the_kernel_cannot_take_are_refused(name, table, message):
    with pytest.raises(ShapeError, match=message):
        replace(KALDI, **{name: table})
