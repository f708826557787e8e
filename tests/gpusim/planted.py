"""Small kernels, written in PTX so that a test can plant exactly one fault."""

FRAME = """.version {version}
.target {target}
.address_size 64
.extern .shared .align 16 .b8 dynamic[];
.visible .entry kernel(.param .u64 first, .param .u64 second) {{
.reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<9>, %t, %b, %tile, %mine; .reg .b64 %d<4>, %x, %y;
.shared .align 128 .b8 tile[4096];
mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %tile, tile; mad.lo.u32 %mine, %t, 4, %tile;
mov.u32 %r0, %ntid.x; mad.lo.u32 %r0, %b, %r0, %t; mul.wide.u32 %d0, %r0, 4;
ld.param.u64 %x, [first]; add.u64 %x, %x, %d0; ld.param.u64 %y, [second]; add.u64 %y, %y, %d0;
{body}
}}"""
BODY_LINE = FRAME.splitlines().index("{body}") + 1


def kernel(body, target="sm_80", version="8.2"):
    """%x and %y point at this thread's word of two arrays, and %mine at its word of %tile.

    %t is the thread's number in its block, and %b the block's.
    """
    return FRAME.format(body=body, target=target, version=version)


# y = x + 1
INCREMENT = "ld.global.u32 %r1, [%x]; add.u32 %r1, %r1, 1; st.global.u32 [%y], %r1;"

# What NVRTC 12.2 makes of cooperative groups' grid.sync(), for a grid and blocks of one dimension.
GRID_SYNC = """{
mov.u32 %r2, %envreg2; mov.u32 %r3, %envreg1; mov.b64 %d1, {%r2, %r3};
setp.eq.s64 %p0, %d1, 0; @%p0 trap;
barrier.sync 0; setp.ne.u32 %p0, %t, 0; @%p0 bra arrived;
mov.u32 %r2, %nctaid.x; sub.s32 %r2, -2147483647, %r2; setp.eq.u32 %p0, %b, 0;
selp.b32 %r2, %r2, 1, %p0; atom.add.release.gpu.u32 %r2, [%d1+4], %r2;
spin: ld.acquire.gpu.u32 %r3, [%d1+4]; xor.b32 %r3, %r3, %r2; setp.gt.s32 %p0, %r3, -1;
@%p0 bra spin;
arrived: barrier.sync 0; }"""
