"""The simulator against kernels that share none of our readings of the PTX manual."""

import re

import numpy as np
import pytest
from gpusim.host import Buffer, CudaError, cu, launch, load, open_device, run, simulate

SCRATCH = [np.uint64(0)] * 2  # Triton appends two pointers that these kernels do not use
M, N, K = 80, 112, 208  # none is a multiple of the tile
TILE = {"BM": 64, "BN": 64, "BK": 32}


@pytest.fixture(scope="module")
def kernels():
    return pytest.importorskip("gpusim.triton_kernels")


def factors(m=M, n=N, k=K, dtype=np.float16):
    """Small integers, so that every sum is exact in any order."""
    random = np.random.default_rng(0)
    a, b = random.integers(-3, 4, (m, k)), random.integers(-3, 4, (k, n))
    return a.astype(dtype), b.astype(dtype), a @ b


def build_masked(kernels, capability, element="fp16", sums="fp32"):
    types = [f"*{element}", f"*{element}", f"*{sums}", "i32", "i32", "i32"]
    return kernels.build(kernels.masked, capability, types, **TILE)


def run_masked(gpu, ptx, shared, a, b, sums=np.float32):
    args = a, b, np.zeros((M, N), sums), *np.int32([M, N, K]), *SCRATCH
    shape = {"grid": (2, 2), "threads": 128, "shared": shared}
    return simulate(f"--gpu {gpu}", run, ptx, *args, name="masked", **shape)[2]


@pytest.mark.parametrize(
    ("capability", "element", "instructions"),
    [
        (75, "fp32", ["fma.rn.f32", "ld.shared"]),
        (80, "fp16", ["mma.sync.aligned.m16n8k16", "x4.shared", "x4.trans", "cp.async.cg"]),
        (90, "fp16", ["wgmma.mma_async", "wgmma.wait_group.sync.aligned 1", "fence.proxy.async"]),
    ],
)
def test_a_matrix_product_matches_numpy(kernels, capability, element, instructions):
    ptx, shared = build_masked(kernels, capability, element)
    assert all(instruction in ptx for instruction in instructions)
    a, b, product = factors(dtype=element.replace("fp", "float"))
    np.testing.assert_array_equal(run_masked(f"sm{capability}", ptx, shared, a, b), product)


def in_smaller_steps(ptx, shape):
    """Each mma as two for the halves of K, and for m8 as two more for the halves of M."""

    def halves(vector):
        return vector[: len(vector) // 2], vector[len(vector) // 2 :]

    def split(match):
        d, a, b, c = (re.findall(r"[%\w]+", vector) for vector in match.groups()[1:])
        steps = list(zip((d, d), halves(a), halves(b), (c, d), strict=True))
        if shape.startswith("m8"):
            steps = [
                (halves(d)[i], [a[i]], b, halves(c)[i]) for d, a, b, c in steps for i in (0, 1)
            ]
        operands = (", ".join("{" + ", ".join(vector) + "}" for vector in step) for step in steps)
        return " ".join(f"mma.sync.aligned.{shape}{match[1]} {o};" for o in operands)

    ptx, count = re.subn(r"mma\.sync\.aligned\.\w+(\S+)" + r"\s*\{(.*?)\},?" * 4 + ";", split, ptx)
    assert count
    return ptx


@pytest.mark.parametrize("sums", ["fp32", "fp16"])
def test_products_of_halves_match_numpy_in_both_shapes(kernels, sums):
    ptx, shared = build_masked(kernels, 80, sums=sums)
    assert f"m16n8k16.row.col.f{sums[2:]}.f16.f16" in ptx
    a, b, product = factors()
    for text in (ptx, in_smaller_steps(ptx, "m16n8k8")):
        found = run_masked("sm80", text, shared, a, b, sums.replace("fp", "float"))
        np.testing.assert_array_equal(found, product)


@pytest.mark.parametrize(
    ("shape", "signs"), [(None, "ss"), (None, "uu"), ("m16n8k16", "su"), ("m8n8k16", "us")]
)
def test_products_of_bytes_match_numpy_in_every_shape(kernels, shape, signs):
    ptx, shared = build_masked(kernels, 80, "i8", "i32")
    assert "m16n8k32.row.col.satfinite.s32.s8.s8" in ptx
    # No sum here comes near 2^31, where the two would differ.
    ptx = ptx.replace(".satfinite.s32.s8.s8", ".s32.{}8.{}8".format(*signs))
    random, types = np.random.default_rng(0), {"s": np.int8, "u": np.uint8}
    a, b = (random.integers(0, 256, size, np.uint8) for size in ((M, K), (K, N)))
    product = a.view(types[signs[0]]).astype(int) @ b.view(types[signs[1]])
    ptx = in_smaller_steps(ptx, shape) if shape else ptx
    np.testing.assert_array_equal(run_masked("sm80", ptx, shared, a, b, np.int32), product)


@pytest.mark.parametrize("wait", [r"cp.async.wait_group\s+\d+;", r"bar.sync\s+0;"])
def test_a_missing_wait_spoils_the_product(kernels, wait):
    ptx, shared = build_masked(kernels, 80)
    a, b, product = factors()
    assert (run_masked("sm80", re.sub(wait, "", ptx), shared, a, b) != product).mean() > 0.5


def test_a_missing_proxy_fence_is_a_fault(kernels):
    ptx, shared = build_masked(kernels, 90)
    with pytest.raises(CudaError, match=r"no fence\.proxy\.async"):
        run_masked("sm90", re.sub(r"fence.proxy\S+;", "", ptx), shared, *factors()[:2])


@pytest.mark.parametrize(
    ("swizzle", "k_major", "a_in_registers"),
    [(width, k_major, False) for width in (0, 32, 64, 128) for k_major in (True, False)]
    + [(128, True, True)],
)
def test_wgmma_reads_every_layout(kernels, swizzle, k_major, a_in_registers):
    layout = {"SWIZZLE": swizzle, "K_MAJOR": k_major, "A_IN_REGISTERS": a_in_registers}
    ptx, shared = kernels.build(kernels.one_tile, 90, ["*fp16", "*fp16", "*fp32"], **layout)
    a_operand = r"\{.*\}" if a_in_registers else r"%rd\d+"
    assert re.search(rf"wgmma.mma_async.*\}}, {a_operand}, %rd\d+, .*{int(not k_major)};", ptx)
    a, b, product = factors(64, 64, 64)
    args = a, b, np.zeros((64, 64), np.float32), *SCRATCH
    result = simulate("--gpu sm90", run, ptx, *args, name="one_tile", threads=128, shared=shared)
    np.testing.assert_array_equal(result[2], product)


def tensor_map_arguments(buffer, box):
    (rows, columns), row_bytes = buffer.like.shape, buffer.like.strides[0]
    encoded = cu.TensorMapEncodeTiled(
        cu.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
        2,
        buffer.address,
        [cu.cuuint64_t(columns), cu.cuuint64_t(rows)],
        [cu.cuuint64_t(row_bytes)],
        [cu.cuuint32_t(size) for size in reversed(box)],
        [cu.cuuint32_t(1)] * 2,
        cu.CUtensorMapInterleave(0),
        cu.CUtensorMapSwizzle({32: 2, 64: 3}[box[1]]),
        cu.CUtensorMapL2promotion(0),
        cu.CUtensorMapFloatOOBfill(0),
    )
    return [encoded, *np.int32([rows, columns]), *np.int64([columns, 1])]


def run_by_tensor_maps(ptx, shared, a, b):
    open_device()
    c = Buffer(np.zeros((M, N), np.float16))
    args = tensor_map_arguments(Buffer(a), (64, 32)) + tensor_map_arguments(Buffer(b), (32, 64))
    args += [*tensor_map_arguments(c, (64, 64)), np.int32(K), *SCRATCH]
    launch(load(ptx, "by_tensor_maps"), args, grid=(2, 2), threads=128, shared=shared)
    return c.read()


@pytest.fixture(scope="module")
def multiply_by_tensor_maps(kernels):
    types = [f"tensordesc<fp16[{box}]>" for box in ("64,32", "32,64", "64,64")] + ["i32"]
    ptx, shared = kernels.build(kernels.by_tensor_maps, 90, types, ptx_version=86, **TILE)
    assert all(name in ptx for name in ("bulk.tensor.2d", "try_wait.parity", "stmatrix", "elect"))

    def multiply(old="", new=""):
        edited = re.sub(old, new, ptx)
        options = "--gpu sm90 --driver 12.8"
        return simulate(options, run_by_tensor_maps, edited, shared, *factors()[:2])

    return multiply


def test_a_pipeline_of_tensor_copies_and_mbarriers_matches_numpy(multiply_by_tensor_maps):
    np.testing.assert_array_equal(multiply_by_tensor_maps(), factors()[2])


def test_refilling_a_stage_that_wgmma_still_reads_spoils_the_product(multiply_by_tensor_maps):
    spoiled = multiply_by_tensor_maps("wait_group.sync.aligned 1", "wait_group.sync.aligned 2")
    assert (spoiled != factors()[2]).mean() > 0.5


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (r"\], 8192;", "], 8208;", "a barrier cannot complete"),
        (r"mbarrier.try_wait.*;", "mov.pred complete, 1;", "more arrivals than the mbarrier"),
        (r"cp.async.bulk.wait_group.*;", "", "without waiting for its bulk stores"),
        (r"wgmma.wait_group.sync.aligned 0;", "", "without waiting for its wgmma"),
    ],
)
def test_a_broken_pipeline_is_a_fault(multiply_by_tensor_maps, old, new, cause):
    with pytest.raises(CudaError, match=cause):
        multiply_by_tensor_maps(old, new)
