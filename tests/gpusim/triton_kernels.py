"""Matrix products as Triton compiles them. They are right on real chips, and need none to build."""

import warnings

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource
from triton.experimental.gluon.language.nvidia import hopper


@triton.jit
def masked(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), c.dtype.element_ty)
    for start in range(0, k, BK):
        inner = start + tl.arange(0, BK)
        left = tl.load(a + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k), 0)
        right = tl.load(b + inner[:, None] * n + columns, (columns < n) & (inner[:, None] < k), 0)
        total = tl.dot(left, right, total, input_precision="ieee", out_dtype=total.dtype)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def by_tensor_maps(a, b, c, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        total = tl.dot(a.load([row, start]), b.load([start, column]), total)
    c.store([row, column], total.to(tl.float16))


@gluon.constexpr_function
def shared_layout(swizzle, transposed):
    """With no swizzle: planes of 64 rows of 8 values each, as our own kernels have them."""
    if swizzle:
        return gl.NVMMASharedLayout(swizzle, 16, transposed=transposed)
    bases = [[0, 1], [0, 2], [0, 4], *([1 << i, 0] for i in range(6)), [0, 8], [0, 16], [0, 32]]
    return gl.SharedLinearLayout([basis[::-1] if transposed else basis for basis in bases])


@gluon.jit
def one_tile(a, b, c, SWIZZLE: gl.constexpr, K_MAJOR: gl.constexpr, A_IN_REGISTERS: gl.constexpr):
    """64 x 64 x 64 by wgmma, with the layout in shared memory spelled out."""
    plain: gl.constexpr = gl.BlockedLayout([1, 1], [4, 8], [4, 1], [1, 0])
    sums: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    rows = gl.arange(0, 64, gl.SliceLayout(1, plain))[:, None]
    at = rows * 64 + gl.arange(0, 64, gl.SliceLayout(0, plain))[None, :]
    if A_IN_REGISTERS:
        left = gl.convert_layout(gl.load(a + at), gl.DotOperandLayout(0, sums, 2))
    else:
        a_layout: gl.constexpr = shared_layout(SWIZZLE, not K_MAJOR)
        left = gl.allocate_shared_memory(gl.float16, [64, 64], a_layout, gl.load(a + at))
    b_layout: gl.constexpr = shared_layout(SWIZZLE, K_MAJOR)
    right = gl.allocate_shared_memory(gl.float16, [64, 64], b_layout, gl.load(b + at))
    hopper.fence_async_shared()
    total = hopper.warpgroup_mma(left, right, gl.zeros([64, 64], gl.float32, sums))
    gl.store(c + at, gl.convert_layout(total, plain))


def build(kernel, capability, types, ptx_version=82, **constants):
    """Returns PTX and its bytes of dynamic shared memory. Triton caches its own output."""
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    aligned = {(i,): [["tt.divisibility", 16]] for i, t in enumerate(types) if "desc" not in t}
    source = (GluonASTSource if kernel.is_gluon() else ASTSource)(
        kernel, signature, constants, aligned
    )
    options = {"num_warps": 4, "num_stages": 3, "ptx_version": ptx_version}
    with warnings.catch_warnings(action="ignore"):
        compiled = triton.compile(source, GPUTarget("cuda", capability, 32), options)
    return compiled.asm["ptx"], compiled.metadata.shared
