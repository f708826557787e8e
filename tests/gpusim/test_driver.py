"""The stand-in driver: its cards and their limits, streams, graphs and injected failures."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpusim.host import TESTS, Buffer, CudaError, cu, launch, load, open_device, simulate, simulated
from gpusim.planted import BODY_LINE, INCREMENT, kernel

ZEROS = np.zeros(32, np.int32)
NON_BLOCKING = THREAD_LOCAL = 1


def fails(cause):
    return pytest.raises(CudaError, match=cause)


def attribute(name, ordinal=0):
    which = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return cu.DeviceGetAttribute(which, ordinal)


class Counter(Buffer):
    """Zeros on the current device, to which a kernel adds one."""

    def __init__(self):
        super().__init__(ZEROS)
        self.function = load(kernel(INCREMENT, "sm_75"))

    def add(self, stream=0):
        launch(self.function, [self, self], stream=stream)

    @property
    def value(self):
        return self.read()[0]


@simulated("--gpu sm75,sm80,sm90 --driver 12.2")
def test_each_card_loads_the_shipped_ptx_that_it_can_run_and_no_other():
    for ordinal, tiers in enumerate([["sm75"], ["sm75", "sm80"], ["sm75", "sm80", "sm90a"]]):
        open_device(ordinal)
        for tier in ("sm75", "sm80", "sm90a"):
            modules = [
                path.read_bytes() + b"\0" for path in (TESTS.parent / "ptx" / tier).iterdir()
            ]
            assert modules
            for text in modules:
                if tier in tiers:
                    cu.ModuleUnload(cu.ModuleLoadData(text))
                else:
                    with fails("is too new"):
                        cu.ModuleLoadData(text)


@simulated("--driver 12.2")
def test_what_is_not_modelled_is_refused():
    open_device()
    with fails(f"INVALID_PTX.*line {BODY_LINE}: sad.u32 with 4 operands is not modelled"):
        load(kernel("sad.u32 %r1, %r1, %r1, %r1;"))
    with fails("INVALID_PTX.*needs target sm_80"):
        load(kernel("cp.async.commit_group;", "sm_75"))
    with fails("UNSUPPORTED_PTX_VERSION"):
        load(kernel("", version="8.3"))
    with fails("NOT_FOUND"):
        load(kernel(""), "another")
    for cut in range(0, len(kernel(INCREMENT)) - 1, 7):
        with fails("INVALID_PTX|NOT_FOUND"):
            load(kernel(INCREMENT)[:cut])
    with pytest.raises(Exception, match=r"cuMemAllocManaged.* not found"):
        cu.MemAllocManaged(8, 1)

    log, option = bytearray(200), cu.CUjit_option
    options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    with fails("INVALID_PTX $"):
        cu.ModuleLoadDataEx(kernel("pmevent 1;").encode() + b"\0", 2, options, [log, len(log)])
    assert b"pmevent" in log


@simulated("--lenient")
def test_a_lenient_driver_refuses_what_is_not_modelled_only_at_its_launch():
    open_device()
    function = load(kernel("sad.u32 %r1, %t, %t, %t;"))
    with fails("NOT_SUPPORTED.*sad.u32 with 4 operands"):
        launch(function, [Buffer(ZEROS)] * 2)


@simulated("--driver 12.0")
def test_an_older_driver_refuses_newer_ptx():
    open_device()
    assert cu.DriverGetVersion() == 12000
    load(kernel("", version="8.0"))
    with fails("UNSUPPORTED_PTX_VERSION"):
        load(kernel(""))


@simulated("--gpu sm75,sm80,sm90")
def test_launches_past_a_cards_limits_are_refused():
    opt_in = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    for ordinal, kilobytes in enumerate([64, 99, 227]):
        open_device(ordinal)
        assert attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN", ordinal) == kilobytes << 10
        most = (kilobytes - 4) << 10  # beside the kernel's static 4 KB
        function = load(kernel(f"st.shared.u32 [dynamic+{most - 4}], %t;", "sm_75"))
        args = [Buffer(ZEROS)] * 2
        for shape in ({"threads": 1025}, {"grid": (1, 65536)}, {"grid": 0}, {"shared": 45 << 10}):
            with fails("INVALID_VALUE"):
                launch(function, args, **shape)
        with fails("INVALID_VALUE"):
            cu.FuncSetAttribute(function, opt_in, most + 1)
        cu.FuncSetAttribute(function, opt_in, most)
        assert cu.OccupancyMaxActiveBlocksPerMultiprocessor(function, 32, most) == 1
        launch(function, args, shared=most)
        cu.CtxSynchronize()


@simulated("--resident-blocks 31")
def test_a_cooperative_grid_must_be_resident():
    open_device()
    function, args = load(kernel("")), [Buffer(ZEROS)] * 2
    each = cu.OccupancyMaxActiveBlocksPerMultiprocessor(function, 32, 0)
    assert each * attribute("MULTIPROCESSOR_COUNT") == 31
    launch(function, args, grid=31, cooperative=True)
    with fails("COOPERATIVE_LAUNCH_TOO_LARGE"):
        launch(function, args, grid=32, cooperative=True)


@simulated("--memory 1M --fail-alloc 3")
def test_memory_is_counted_exactly_and_runs_out():
    open_device()
    first, second = cu.MemAlloc(1), cu.MemAlloc(1 << 19)
    assert cu.MemGetInfo() == [(1 << 19) - 512, 1 << 20]
    for size in (1, 1 << 19):  # injected, then real
        with fails("OUT_OF_MEMORY"):
            cu.MemAlloc(size)
    cu.MemFree(first)
    cu.MemFree(cu.MemAlloc(1 << 19))
    with fails("out of bounds"):
        cu.MemsetD8Async(second, 0, (1 << 19) + 1, 0)
    cu.DevicePrimaryCtxRelease(0)
    open_device()
    assert cu.MemGetInfo() == [1 << 20, 1 << 20]


@simulated()
def test_work_runs_only_when_something_waits_for_it():
    open_device()
    counter, event = Counter(), cu.EventCreate(0)
    first, second = cu.StreamCreate(NON_BLOCKING), cu.StreamCreateWithPriority(NON_BLOCKING, -1)
    counter.add(first)
    cu.EventRecord(event, first)
    counter.add(first)
    cu.StreamSynchronize(second)
    assert counter.value == 0
    cu.StreamWaitEvent(second, event, 0)
    cu.StreamSynchronize(second)
    assert counter.value == 1
    with fails("NOT_READY"):
        cu.StreamQuery(first)
    cu.StreamQuery(first)
    assert counter.value == 2
    counter.add(cu.StreamCreate(0))  # the default stream waits for a blocking one
    assert counter.value == 3
    counter.add(first)
    cu.StreamDestroy(first)
    cu.CtxSynchronize()
    assert counter.value == 4


@simulated()
def test_pinned_memory_is_read_when_the_copy_runs_and_pageable_memory_at_once():
    open_device()
    counter, stream = Counter(), cu.StreamCreate(NON_BLOCKING)
    pinned = np.ctypeslib.as_array((ctypes.c_int32 * 1).from_address(cu.MemHostAlloc(4, 0)))
    for host, expected in [(pinned, 2), (ZEROS.copy(), 1)]:
        host[0] = 1
        cu.MemcpyHtoDAsync(counter.address, host, 4, stream)
        host[0] = 2
        cu.StreamSynchronize(stream)
        assert counter.value == expected
    cu.MemcpyDtoHAsync(pinned, counter.address, 4, stream)
    assert pinned[0] == 2
    cu.StreamSynchronize(stream)
    assert pinned[0] == 1


@simulated()
def test_a_captured_graph_replays_and_a_broken_capture_fails():
    open_device()
    counter, event = Counter(), cu.EventCreate(0)
    main, side = cu.StreamCreate(NON_BLOCKING), cu.StreamCreate(NON_BLOCKING)

    def begin_and_fork():
        cu.StreamBeginCapture(main, cu.CUstreamCaptureMode(THREAD_LOCAL))
        counter.add(main)
        cu.EventRecord(event, main)
        cu.StreamWaitEvent(side, event, 0)
        counter.add(side)

    begin_and_fork()
    with fails("UNJOINED"):
        cu.StreamEndCapture(main)
    begin_and_fork()
    with fails("CAPTURE_UNSUPPORTED"):
        cu.MemAlloc(4)
    with fails("CAPTURE_INVALIDATED"):
        cu.StreamEndCapture(main)

    begin_and_fork()
    ThreadPoolExecutor().submit(lambda: (open_device(), cu.MemAlloc(4))).result()
    cu.EventRecord(event, side)
    cu.StreamWaitEvent(main, event, 0)
    graph = cu.StreamEndCapture(main)
    executable = cu.GraphInstantiate(graph, 0)
    cu.GraphDestroy(graph)
    for _ in range(3):
        cu.GraphLaunch(executable, side)
    cu.StreamSynchronize(side)
    assert counter.value == 6
    cu.GraphExecDestroy(executable)
    with fails("INVALID_HANDLE"):
        cu.GraphLaunch(executable, side)


@simulated()
def test_a_graphs_nodes_are_checked_as_launches_and_ordered_only_by_their_edges():
    open_device()
    increment = load(kernel(INCREMENT))

    def add(graph, after, *buffers, threads=32):
        node, addresses = cu.CUDA_KERNEL_NODE_PARAMS(), np.uint64([b.address for b in buffers])
        pointers = addresses.ctypes.data + np.uint64([0, 8])
        node.func, node.kernelParams, node.blockDimX = increment, pointers.ctypes.data, threads
        node.gridDimX = node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1
        return cu.GraphAddKernelNode(graph, after, len(after), node)

    for linked, expected in ((True, 2), (False, 1)):
        graph, (x, y, z) = cu.GraphCreate(0), (Buffer(ZEROS) for _ in range(3))
        first = add(graph, [], x, y)
        add(graph, [first] * linked, y, z)
        cu.GraphLaunch(cu.GraphInstantiate(graph, 0), 0)
        assert (z.read() == expected).all()
    with fails("2048 threads"):
        add(graph, [], x, y, threads=2048)
    with fails("not in the graph"):
        add(cu.GraphCreate(0), [first], x, y)


@simulated("--gpu sm80,sm75")
def test_threads_share_the_cards():
    def count(ordinal):
        open_device(ordinal)
        counter, stream = Counter(), cu.StreamCreate(NON_BLOCKING)
        for _ in range(50):
            counter.add(stream)
            cu.StreamSynchronize(stream)
        return counter.value

    assert list(ThreadPoolExecutor(4).map(count, [0, 1, 0, 1])) == [50] * 4


@simulated("--gpu sm90,sm80,sm75")
def test_visible_devices_are_renumbered_and_keep_their_memory_apart():
    os.environ["CUDA_VISIBLE_DEVICES"] = "2,0,-1,1"
    open_device(0)
    assert [attribute("COMPUTE_CAPABILITY_MAJOR", i) for i in range(cu.DeviceGetCount())] == [7, 9]
    assert cu.DeviceGetUuid(0).bytes != cu.DeviceGetUuid(1).bytes
    counter = Counter()
    open_device(1)
    with fails("INVALID_HANDLE"):
        counter.add()
    with fails("not in an allocation of this device"):
        counter.read()


def launches_that_succeed():
    counts = []
    for ordinal in (1, 0):
        open_device(ordinal)
        counter = Counter()
        counts.append(0)
        try:
            while counts[-1] < 5:
                counter.add()
                counts[-1] = counter.value
        except CudaError as error:
            assert "ILLEGAL_ADDRESS" in str(error)
    return counts


def test_an_injected_fault_hits_one_card_and_with_a_marker_one_process(tmp_path):
    options = "--gpu sm80,sm80 --fail-launch 1:3"
    once = f"{options} --once {tmp_path / 'fired'}"
    runs = [simulate(given, launches_that_succeed) for given in (once, once, options)]
    assert runs == [[2, 5], [5, 5], [2, 5]]


@simulated()
def test_cuda_cannot_be_used_after_a_fork():
    open_device()
    if not (child := os.fork()):
        os._exit(cu.cuMemAlloc(4)[0] == cu.cuInit(0)[0] == cu.CUresult.CUDA_ERROR_NOT_INITIALIZED)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
    cu.MemAlloc(4)


def first_card():
    open_device()
    return attribute("COMPUTE_CAPABILITY_MAJOR"), cu.DeviceTotalMem(0) >> 20


@simulated("--gpu sm90 --memory 1M")
def test_a_nested_run_inherits_no_option():
    assert first_card() == (9, 1)
    assert simulate("--gpu sm75", first_card) == (7, 15 << 10)
