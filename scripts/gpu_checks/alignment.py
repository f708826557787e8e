"""What wgmma loses when an operand starts off a 128-byte line, as most taps do."""

import timeit
from collections.abc import Iterator

import numpy as np

from speakrs_py.cuda.buffers import Buffer
from speakrs_py.cuda.driver import Device, Stream
from speakrs_py.cuda.kernels import Module
from speakrs_py.cuda.launch import Holding, Launch

# Columns, and the operand that taps shift: the pixels are wgmma's rows in conv_wgmma.cu, and its
# columns in block_wgmma.cu.
SHAPES = ((64, "left"), (128, "left"), (40, "right"), (80, "right"))
_THREADS, _PRODUCTS = 256, 8
_PTX = """.version 8.2
.target sm_90a
.address_size 64
.visible .entry products(.param .u64 out, .param .u32 shift, .param .u32 rounds) {{
.reg .pred %p; .reg .b32 %r<4>; .reg .b64 %d<3>; .reg .f32 %f<{count}>;
.shared .align 128 .b8 operands[8320];
ld.param.u32 %r1, [shift]; ld.param.u32 %r2, [rounds]; mov.u32 %r3, 0;
mov.u32 %r0, operands; shr.u32 %r0, %r0, 4; or.b32 %r0, %r0, 0x1000000; add.u32 %r1, %r0, %r1;
mov.b64 %d0, {{%r0, 8}}; mov.b64 %d1, {{%r1, 8}};
{zeros}
again: wgmma.fence.sync.aligned;
{products}
wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
sub.u32 %r2, %r2, 1; setp.ne.u32 %p, %r2, 0; @%p bra again;
ld.param.u64 %d2, [out]; st.global.f32 [%d2], %f0; ret;
}}"""


def ptx(columns: int, shifted: str) -> str:
    """Two warpgroups multiply whatever shared memory holds, `shift` units past a line."""
    sums = [f"%f{i}" for i in range(columns // 2)]
    operands = "%d1, %d0, 1, 1, 1, 0, 0"
    if shifted == "right":
        operands = "{%r3, %r3, %r3, %r3}, %d1, 1, 1, 1, 0"
    name = f"wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.f16.f16"
    return _PTX.format(
        count=len(sums),
        zeros=" ".join(f"mov.f32 {register}, 0f00000000;" for register in sums),
        products=f"{name} {{{', '.join(sums)}}}, {operands};\n" * _PRODUCTS,
    )


def timings(device: Device, rounds: int) -> Iterator[dict]:
    stream, out = Stream(device), Holding(Buffer.empty(device, np.float32, 1), np.float32, 1)

    def product_s(module: Module, shift: int) -> float:
        arguments = {"out": out, "shift": shift, "rounds": rounds}
        launch = Launch(module.kernel("products"), (1,), _THREADS, arguments)
        times_s = timeit.repeat(lambda: (launch.enqueue(stream), stream.wait()), repeat=4, number=1)
        return min(times_s) / (rounds * _PRODUCTS * _THREADS // 128)

    for columns, shifted in SHAPES if "sm90a" in device.tiers else ():
        module = Module(device, ptx(columns, shifted), "the probe")
        times_s = {"aligned_s": product_s(module, 0), "unaligned_s": product_s(module, 1)}
        yield {"columns": columns, "shifted": shifted, **times_s}
