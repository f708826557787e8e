"""A list of checked launches over one arena. Planning can fail on shapes; running cannot."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

from speakrs_py.cuda.buffers import Allocation, Arena
from speakrs_py.cuda.driver import Device, Resource, Stream
from speakrs_py.cuda.launch import Launch


class Together(NamedTuple):
    """Two launches that run at the same time, on two streams."""

    first: Launch
    second: Launch


Step = Launch | Together | Callable[[], None]  # the last runs on the host, after all before it


class Plan(Arena):
    def __init__(self, memory: Allocation) -> None:
        super().__init__(memory)
        self.steps: list[Step] = []
        self.launches: list[Launch] = []
        self._has_run = False
        self._graph: Resource | None = None
        self._side: Stream | None = None

    def add(self, step: Step) -> None:
        self.steps.append(step)
        if isinstance(step, Launch):
            self.launches.append(step)
        elif isinstance(step, Together):
            self.launches.extend(step)

    def run(self, stream: Stream) -> None:
        """Run to the end. A plan of ordinary launches that runs again becomes a CUDA graph."""
        for launch in self.launches:
            launch.check_allocated()
        device = stream.device
        ordinary = all(isinstance(step, Launch) and not step.cooperative for step in self.steps)
        if ordinary and self._has_run and not self._graph:
            self._graph = self._as_graph(device)
        self._has_run = True
        cooperative = any(launch.cooperative for launch in self.launches)
        with device.cooperating() if cooperative else nullcontext():
            if self._graph:
                device.call("cuGraphLaunch", self._graph.handle, stream.handle)
            else:
                self._enqueue(stream)
            stream.wait()

    def release(self) -> None:
        for resource in (self._graph, self._side):
            if resource:
                resource.release()
        self._graph = self._side = None

    def _enqueue(self, stream: Stream) -> None:
        for step in self.steps:
            if isinstance(step, Launch):
                step.enqueue(stream)
            elif isinstance(step, Together):
                self._side = self._side or Stream(stream.device)
                self._side.follow(stream)
                step.first.enqueue(stream)
                step.second.enqueue(self._side)
                stream.follow(self._side)
            else:
                stream.wait()
                step()

    def _as_graph(self, device: Device) -> Resource:
        """From nodes, since any thread that waits for the whole device ruins a stream's capture."""
        graph = device.call("cuGraphCreate", 0)
        try:
            last: list[Any] = []
            for launch in self.launches:
                last = [device.call("cuGraphAddKernelNode", graph, last, len(last), launch.node())]
            ready = device.call("cuGraphInstantiate", graph, 0)
        finally:
            device.call("cuGraphDestroy", graph)
        return Resource(device, ready, "cuGraphExecDestroy")
