"""Kernels with one planted fault each, beside the same kernel without it."""

import json
import subprocess

import numpy as np
import pytest
from gpusim.host import (
    Buffer,
    CudaError,
    command,
    cu,
    launch,
    load,
    open_device,
    request,
    run,
    simulate,
    simulated,
)
from gpusim.planted import BODY_LINE, GRID_SYNC, INCREMENT, kernel

X = np.arange(128, dtype=np.int32)


def output(body, x=X, target="sm_80", threads=128, **shape):
    return run(kernel(body, target), x, np.zeros_like(x), threads=threads, **shape)[1]


@simulated()
def test_an_out_of_bounds_write_names_its_place_and_poisons_the_context():
    np.testing.assert_array_equal(output(INCREMENT, grid=2, threads=64), X + 1)
    place = rf"kernel kernel, PTX line {BODY_LINE}, block \(1, 0, 0\), thread 63"
    with pytest.raises(CudaError, match=f"ILLEGAL_ADDRESS.*{place}.*4 bytes at offset 512 of 512"):
        output(INCREMENT.replace("[%y]", "[%y+4]"), grid=2, threads=64)
    with pytest.raises(CudaError, match="ILLEGAL_ADDRESS"):
        cu.MemAlloc(4)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("ld.global.u32 %r1, [%x+-4];", "ILLEGAL_ADDRESS.*thread 0.*offset -4 of"),
        ("ld.global.v2.u32 {%r1, %r2}, [%x];", "MISALIGNED_ADDRESS.*not a multiple of 8"),
        ("st.shared.u32 [%mine+3588], %t;", "thread 127: shared memory out of bounds"),
        ("shr.u32 %r1, %t, 6; bar.sync %r1;", "a barrier cannot complete"),
        ("setp.lt.u32 %p0, %t, 7; @%p0 bar.sync 0;", "a barrier cannot complete"),
        ("setp.eq.u32 %p0, %t, 70; @%p0 trap;", "LAUNCH_FAILED.*thread 70: trap"),
        (GRID_SYNC, "trap"),  # in a launch that is not cooperative
    ],
)
def test_a_fault_is_reported(body, cause):
    with pytest.raises(CudaError, match=cause):
        simulate("", output, body)


@simulated()
def test_a_missing_barrier_changes_the_result():
    reverse = """ld.global.u32 %r1, [%x]; st.shared.u32 [%mine], %r1; bar.sync 0;
        mad.lo.s32 %r2, %t, -4, %tile; ld.shared.u32 %r1, [%r2+508]; st.global.u32 [%y], %r1;"""
    np.testing.assert_array_equal(output(reverse), X[::-1])
    assert (output(reverse.replace("bar.sync 0;", "")) == -1).sum() == 64


@simulated()
def test_an_asynchronous_copy_lands_only_when_its_group_is_waited_for():
    copy = """st.shared.u32 [%mine], 7; cp.async.ca.shared.global [%mine], [%x], 4;
        cp.async.commit_group; cp.async.wait_group 0;
        ld.shared.u32 %r1, [%mine]; st.global.u32 [%y], %r1;"""
    np.testing.assert_array_equal(output(copy), X)
    np.testing.assert_array_equal(output(copy.replace("], 4;", "], 4, 1;"), X + 256), X)
    for old, new in [
        ("cp.async.wait_group 0;", ""),
        ("p 0", "p 1"),
        ("cp.async.commit_group;", ""),
    ]:
        assert (output(copy.replace(old, new)) == -1).all()


@simulated()
def test_blocks_see_each_others_writes_only_after_a_grid_sync():
    swap = f"""st.global.u32 [%x], %b; {GRID_SYNC}
        mad.wide.s32 %x, %b, -256, %x; ld.global.u32 %r1, [%x+384]; st.global.u32 [%y], %r1;"""
    shape = {"x": X + 9, "grid": 4, "threads": 32, "cooperative": True}
    np.testing.assert_array_equal(output(swap, **shape), 3 - X // 32)
    assert (output(swap.replace(GRID_SYNC, ""), **shape) != 3 - X // 32).sum() == 64
    with pytest.raises(CudaError, match="a barrier cannot complete"):
        output("setp.eq.u32 %p0, %b, 2; @%p0 ret;" + swap, **shape)


@simulated("--gpu sm90")
def test_bulk_copies_move_data_only_when_waited_for():
    through_shared = """setmaxnreg.dec.sync.aligned.u32 40; setp.ne.u32 %p0, %t, 0; @%p0 ret;
        mbarrier.init.shared.b64 [%tile+512], 1;
        mbarrier.arrive.expect_tx.shared.b64 _, [%tile+512], 512;
        cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes
            [%tile], [%x], 512, [%tile+512];
        cp.async.bulk.global.shared::cta.bulk_group [%y], [%tile], 512; cp.async.bulk.commit_group;
        FIRST SECOND"""
    landed = "mbarrier.try_wait.parity.shared.b64 %p1, [%tile+512], 0;"
    stored = "cp.async.bulk.wait_group 0;"

    def waiting(first, second):
        body = through_shared.replace("FIRST", first).replace("SECOND", second)
        return output(body, target="sm_90a")

    np.testing.assert_array_equal(waiting(landed, stored), X)
    assert (waiting(stored, landed) == -1).all()
    with pytest.raises(CudaError, match="without waiting for its bulk loads"):
        waiting(stored, "")


@simulated()
def test_fresh_memory_is_poison():
    open_device()
    for size in (64, 9 << 20):
        values = np.zeros(size // 4, np.float32)
        cu.MemcpyDtoH(values, cu.MemAlloc(size), size)
        assert np.isnan(values).all() and np.isnan(values.view(np.float16)).all()


@simulated()
def test_freed_memory_cannot_be_used():
    open_device()
    freed = Buffer(X)
    cu.MemFree(freed.address)
    launch(load(kernel(INCREMENT)), [freed, Buffer(X)])
    with pytest.raises(CudaError, match="not in an allocation"):
        cu.CtxSynchronize()


def order_of_arrival():
    count = "mov.u64 %d1, %x; sub.u64 %d1, %d1, %d0; atom.global.add.u32 %r1, [%d1], 1;"
    return output(count + "st.global.u32 [%y], %r1;", np.zeros(512, np.int32), threads=512).tolist()


def test_the_seed_decides_the_order_of_warps():
    first, again, other = (simulate(f"--seed {seed}", order_of_arrival) for seed in (1, 1, 2))
    assert first == again != other
    assert sorted(first) == sorted(other) == list(range(512))


def hang():
    open_device()
    launch(load(kernel("again: bra again;")), [Buffer(X)] * 2)
    print(flush=True)
    cu.CtxSynchronize()


def test_a_kernel_that_never_ends_hangs_until_it_is_killed():
    with subprocess.Popen(command(""), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        try:
            child.stdin.write(request(hang))
            child.stdin.flush()
            assert child.stdout.readline() == b"\n"
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.3)
        finally:
            child.kill()


def test_the_profile_counts_bank_conflicts_and_sectors(tmp_path):
    body = """ld.shared.u32 %r1, [%mine]; ld.shared.u32 %r1, [%tile];
        mad.lo.u32 %r2, %t, 128, %tile; ld.shared.u32 %r1, [%r2];
        mad.lo.u32 %r2, %t, 32, %tile; ld.shared.v4.u32 {%r1, %r3, %r4, %r5}, [%r2];
        ld.global.u32 %r1, [%x];
        mad.wide.u32 %y, %t, 12, %y; st.global.u32 [%y], %r1;"""
    simulate(f"--profile {tmp_path / 'counts'}", output, body, threads=32)
    record = json.loads((tmp_path / "counts").read_text())
    assert (record["kernel"], record["grid"], record["threads"]) == ("kernel", [1, 1, 1], 32)
    assert [tuple(line.values()) for line in record["lines"]] == [
        (BODY_LINE, "shared", 2, 2, 2),
        (BODY_LINE + 1, "shared", 1, 32, 1),
        (BODY_LINE + 2, "shared", 1, 8, 4),
        (BODY_LINE + 3, "global", 1, 4, 4),
        (BODY_LINE + 4, "global", 1, 16, 4),
    ]


def test_the_first_block_alone_counts_each_warps_lines_and_takes_its_share(tmp_path):
    body = """sub.u64 %d1, %y, %d0; setp.ne.u32 %p0, %t, 0; @%p0 bra done;
        take: atom.global.add.u32 %r1, [%d1], 1; setp.lt.u32 %p1, %r1, 40; @%p1 bra take;
        done: bar.sync 0;"""
    options = f"--first-block --profile {tmp_path / 'counts'}"
    simulate(options, run, kernel(body), *np.zeros((2, 256), np.int32), grid=4, threads=64)
    runs = json.loads((tmp_path / "counts").read_text())["runs"]
    assert runs[-4:-1] == [[BODY_LINE, 1, 1], [BODY_LINE + 1, 11, 0], [BODY_LINE + 2, 1, 1]]
