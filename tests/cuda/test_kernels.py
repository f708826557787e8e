"""Each shipped candidate against ONNX, at small sizes on both sides of its tiles' edges."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.special import expit
from support.gpu import TIER_OF_KIND

from speakrs_py.audio.windows import Batch, Stretch
from speakrs_py.cuda.boundaries import upload
from speakrs_py.cuda.buffers import Allocation, Buffer
from speakrs_py.cuda.candidates import CANDIDATES
from speakrs_py.cuda.designs import DESIGNS
from speakrs_py.cuda.driver import Device, Stream
from speakrs_py.cuda.launchers.conv import Conv
from speakrs_py.cuda.launchers.lstm import pack_layer
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.planes import ImageGrid, new_planes, read_rows, write_rows
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.models.backend import Spans
from speakrs_py.models.segmentation import LstmLayer
from speakrs_py.validation.catalogue import label, offered, qualifying_case
from speakrs_py.validation.harness import validate

KIND_OF_TIER = {tier: kind for kind, tier in TIER_OF_KIND.items()}
# Of the largest value: FP16 rounds at 5e-4 in each of up to 33 layers, and FP32 at 6e-8.
TOLERANCES = {"fp16": 5e-3, "fp32": 2e-5}


def each_candidate(boundary):
    return pytest.mark.parametrize(
        "candidate",
        [
            pytest.param(
                c,
                id=f"{c.name}-{c.tier}-{c.precision}",
                marks=pytest.mark.gpu(KIND_OF_TIER[c.tier]),
            )
            for c in CANDIDATES
            if c.boundary == boundary and c.precision != "int8"
        ],
    )


class GuardedPlan(Plan):
    """Each buffer is poisoned, and an allocation of its own: only then does an overrun fault."""

    def __init__(self, device):
        super().__init__(Allocation(device, 1))

    def buffer(self, dtype, length):
        buffer = Buffer.empty(self.memory.device, dtype, length)
        buffer.poison()
        return buffer


def run(stage, *inputs):
    device = stage.toolkit.device
    plan = GuardedPlan(device)
    target = stage.apply(plan, upload(stage.boundary, plan, *inputs))
    plan.run(Stream(device))
    return target.read()


def assert_close(got, wanted, precision):
    assert got.shape == wanted.shape
    assert np.abs(got - wanted).max() <= TOLERANCES[precision] * np.abs(wanted).max()


def spans_of(frames, firsts, valids):
    none = np.zeros(0, int)
    return Spans(frames, np.array(firsts), np.array(valids), none, none, none)


@each_candidate("fbank")
def test_filterbank_with_a_last_block_short_whole_and_just_begun(
    device, models, reference, speech, candidate
):
    stage = candidate.stage(device, models)
    for frames in (1, 7, 8, 9):
        samples = speech[None, : 240 + 160 * frames]
        assert np.abs(run(stage, samples) - reference.run("fbank", samples)).max() < 2e-3


@pytest.mark.parametrize("design", ["sinc", "conv5", "linear", "dense"])
@each_candidate("dense")
def test_line_designs_at_the_edges_of_their_row_tiles(device, candidate, design):
    toolkit = Toolkit(device, candidate.tier, candidate.precision)
    design, rng = DESIGNS[candidate.tier][design], np.random.default_rng(0)
    taps, inputs = design.steps * 2 // design.planes, 16 * design.planes
    weights = rng.normal(size=(2 * design.tile_channels, inputs, taps))
    bias = rng.normal(size=len(weights))
    conv = Conv(toolkit, design, weights, bias)
    for rows in (design.tile_rows - 1, design.tile_rows, design.tile_rows + 1):
        plan, values = GuardedPlan(device), rng.normal(size=(rows, inputs))
        source = new_planes(plan, toolkit.dtype, rows, inputs)
        dtype = np.float32 if design.float_output else toolkit.dtype
        target = new_planes(plan, dtype, rows, len(weights))
        write_rows(source, rows, np.arange(rows), values)
        plan.add(conv.launch(source, target, rows))
        plan.run(Stream(device))

        windows = np.lib.stride_tricks.sliding_window_view(values, taps, axis=0)
        wanted = np.tensordot(windows, weights, ((1, 2), (1, 2))) + bias
        if design.finish == "LEAKY":
            wanted = np.maximum(wanted, 0.01 * wanted)
        assert_close(read_rows(target, rows)[: len(wanted)], wanted, candidate.precision)


@each_candidate("sincnet")
def test_sincnet_on_overlapping_quiet_windows_with_a_large_offset(
    device, models, reference, speech, candidate
):
    samples = 0.1 * speech[:176_000] + np.float32(0.25)
    windows = np.stack([samples[:160_000], samples[16_000:]]).astype(np.float64)
    wanted = reference.run("sincnet", windows - 0.25)
    got = run(candidate.stage(device, models), Batch((Stretch(samples),)))
    assert_close(got, wanted, candidate.precision)


def lstm_with_rounded_operands(layers, values, dtype):
    """ONNX's LSTM in FP64. The real weights magnify FP16 rounding, so that is modelled."""

    def rounded(x):
        return x.astype(dtype).astype(np.float64)

    for layer in layers:
        outputs = np.zeros((*values.shape[:2], 2, 128))
        for side, (inputs, recurrent, bias) in enumerate(zip(*layer, strict=True)):
            hidden = cell = np.zeros((len(values), 128))
            for t in range(values.shape[1])[:: -1 if side else 1]:
                gates = rounded(rounded(values[:, t]) @ rounded(inputs).T) + bias[:512] + bias[512:]
                i, o, f, c = np.split(gates + rounded(hidden) @ rounded(recurrent).T, 4, axis=1)
                cell = expit(f) * cell + expit(i) * np.tanh(c)
                outputs[:, t, side] = hidden = expit(o) * np.tanh(cell)
        values = outputs.reshape(*values.shape[:2], 256)
    return values


@each_candidate("lstm")
def test_lstm_with_a_last_tile_of_windows_short_whole_and_just_begun(
    device, models, reference, candidate
):
    stage, rng = candidate.stage(device, models), np.random.default_rng(1)
    values = rng.normal(0, 0.5, (33, 3, 60)).astype(np.float32)
    model = partial(lstm_with_rounded_operands, models.segmentation.weights.lstm, values)
    assert_close(model(np.float32), reference.run("lstm", values), "fp32")
    whole = run(stage, values)
    assert_close(whole, model(stage.toolkit.dtype), candidate.precision)
    for windows in (7, 8, 9, 17, 32):
        assert run(stage, values[:windows]).tobytes() == whole[:windows].tobytes()


@pytest.mark.gpu(resident_blocks=64)
@pytest.mark.parametrize(
    ("windows", "tile_rows", "launches"), [(8, 8, 1), (9, 16, 1), (17, 32, 1), (65, 32, 2)]
)
def test_cooperative_lstm_on_each_kind_of_schedule(
    device, models, reference, windows, tile_rows, launches
):
    (candidate,) = (c for c in CANDIDATES if (c.name, c.tier) == ("cooperative", "sm80"))
    stage = candidate.stage(device, models)
    schedule = stage.launcher.schedule(windows)
    assert (schedule.tile_rows, len(schedule.launches)) == (tile_rows, launches)
    values = np.random.default_rng(2).normal(0, 0.5, (windows, 3, 60)).astype(np.float32)
    assert_close(run(stage, values), reference.run("lstm", values), "fp32")


def test_lstm_rows_go_from_gate_order_iofc_to_unit_order_ifco():
    rows = np.arange(2 * 512.0).reshape(2, 512, 1)
    packed = pack_layer(LstmLayer(rows, rows, np.tile(rows[..., 0], 2)))
    assert packed.recurrent[1, 4 * 5 : 4 * 6, 0].tolist() == [517, 517 + 256, 517 + 384, 517 + 128]
    assert np.array_equal(packed.bias, 2 * packed.input[..., 0])


@each_candidate("resnet")
def test_resnet_on_images_whose_lengths_halve_oddly_and_evenly(
    device, models, reference, speech, candidate
):
    stage, fbank = candidate.stage(device, models), reference.run("fbank", speech[None, :16_000])[0]
    for spans in (spans_of(9, [0, 40, 70], [9, 0, 4]), spans_of(16, [20], [16])):
        wanted = reference.run("resnet", spans.features(fbank))
        assert_close(run(stage, fbank, spans), wanted, candidate.precision)


@pytest.mark.gpu("sm80,sm90", simulated=True)
def test_fp16_sums_are_for_geforce_and_stages_fit_the_card_with_the_same_bytes(
    models, reference, speech
):
    fbank, spans = reference.run("fbank", speech[None, :16_000])[0], spans_of(16, [20], [16])
    plain = next(c for c in CANDIDATES if (c.boundary, label(c)) == ("resnet", "mma (sm80, fp16)"))
    found, outputs = [], []
    for ordinal in range(2):
        with Device(ordinal) as device:
            stage, plan = plain.stage(device, models), GuardedPlan(device)
            stage.apply(plan, upload("resnet", plan, fbank, spans))
            sums_in_fp16 = {c.half_sums for c in offered(device, models)["resnet"][:1]}
            found.append((sums_in_fp16, plan.launches[-1].shared_bytes < 49 << 10))
            outputs.append(run(stage, fbank, spans).tobytes())
    assert found == [({True}, True), ({False}, False)]
    assert outputs[0] == outputs[1]


@pytest.mark.gpu("sm90", resident_blocks=1)
def test_persistent_blocks_go_round_their_rings_many_times(device, models, reference, speech):
    candidate = next(c for c in CANDIDATES if (c.boundary, c.tier) == ("resnet", "sm90a"))
    fbank, spans = reference.run("fbank", speech[None, :16_000])[0], spans_of(45, [0, 9], [45, 45])
    wanted = reference.run("resnet", spans.features(fbank))
    assert_close(run(candidate.stage(device, models), fbank, spans), wanted, "fp16")


@pytest.mark.gpu("sm90")
def test_first_use_sends_a_persistent_block_round_its_loop(models):
    """A kernel that is only right on a block's first tile must not pass."""
    dense = next(c for c in CANDIDATES if (c.boundary, c.tier) == ("dense", "sm90a"))
    shares = []

    def build(toolkit, models):
        def noting(plan, source, target):
            dense.build(toolkit, models)(plan, source, target)
            tile_rows = DESIGNS["sm90a"]["dense"].tile_rows
            shares.append(source.grid.rows / tile_rows / plan.launches[-3].grid[0])

        return noting

    cases = [qualifying_case(dense), "loud"]
    results = validate(models, [replace(dense, build=build)], cases, isolated=False)
    assert all(result.passed for result in results)
    assert shares[0] >= 3 > shares[-1]


@each_candidate("pool")
def test_pooling_of_no_frames_one_frame_and_all(device, models, reference, candidate):
    trunk = np.random.default_rng(3).random((1, 125, 10, 256), np.float32)
    masks = np.array([[np.arange(125) < count for count in (0, 1, 125)]], np.uint8)
    got = run(candidate.stage(device, models), trunk, masks)
    assert_close(got, reference.run("pool", trunk, masks), candidate.precision)


@pytest.mark.parametrize("frames", [1, 998, 7198])
@pytest.mark.parametrize("halvings", range(4))
def test_dividing_by_multiplying_is_exact_for_every_row_of_an_image_grid(frames, halvings):
    grid = ImageGrid(8, frames, halvings)
    pitch, image_lines, _, _, pitch_inverse, lines_inverse = grid.arguments["grid"].astype(np.int64)
    rows = np.arange(grid.rows + 512)
    lines = rows * pitch_inverse >> 32
    assert np.array_equal(lines, rows // pitch)
    assert np.array_equal(lines * lines_inverse >> 32, lines // image_lines)
