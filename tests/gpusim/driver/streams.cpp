// Streams, events and graphs. Waiting runs the awaited work and what it depends on, and no more,
// so a missing wait leaves its data unwritten.
#include "driver.h"

namespace {

// The unfinished tasks that `last` depends on, and itself, in an order in which they may run.
// Where a stream waits for an event, the stream's own earlier work goes first or last by the seed.
std::vector<TaskPointer> schedule(const TaskPointer& last) {
    bool reversed = number_option("SEED") % 2;
    std::vector<TaskPointer> order;
    std::set<Task*> seen;
    std::vector<std::pair<TaskPointer, size_t>> stack;
    auto visit = [&](TaskPointer task) {
        if (task && !task->done && seen.insert(task.get()).second) stack.push_back({task, 0});
    };
    for (visit(last); !stack.empty();) {
        auto& [task, next] = stack.back();
        size_t count = task->after.size();
        if (next < count) {
            size_t index = next++;
            visit(task->after[reversed ? count - 1 - index : index]);
        } else {
            order.push_back(task);
            stack.pop_back();
        }
    }
    return order;
}

// Nodes that do not depend on each other run in an order that the seed picks.
GraphExec instantiate(const Graph& graph) {
    GraphExec works;
    for (const TaskPointer& task : schedule(graph.end))
        if (task->work) works.push_back(task->work);
    return works;
}

void append(Stream& stream, std::function<void()> work, std::vector<TaskPointer> after) {
    after.push_back(stream.task);
    stream.task = std::make_shared<Task>(Task{std::move(work), std::move(after)});
}

[[noreturn]] void invalidate(Capture& capture, const char* cause) {
    capture.invalidated = true;
    throw Error{STREAM_CAPTURE_UNSUPPORTED, cause};
}

void wait_for(Device& device, const Position& position) {
    device.forbid_in_capture();
    if (position.capture) invalidate(*position.capture, "captured work cannot be waited for");
    device.finish(position.task);
}

// Unfinished work is not ready when first asked about, and runs when asked again.
void query(Device& device, const Position& position) {
    bool first =
        position.task && !position.task->done && !std::exchange(position.task->queried, true);
    wait_for(device, first ? Position{nullptr, position.capture} : position);
    require(!first, NOT_READY);
}

}  // namespace

Stream& Device::stream(void* handle) {
    return uintptr_t(handle) <= 1 ? default_stream : streams.get(handle);  // 1 is CU_STREAM_LEGACY
}

void Device::enqueue(Stream& stream, std::function<void()> work) {
    std::vector<TaskPointer> after;
    if (stream.capture) {
        require(!stream.capture->invalidated, STREAM_CAPTURE_INVALIDATED);
        stream.capture->tasks++;
    } else if (stream.blocking) {
        after.push_back(default_stream.task);
    } else if (&stream == &default_stream) {
        for (auto& [handle, other] : streams) {
            if (other.blocking && other.capture)
                invalidate(*other.capture, "the default stream waits for a capture");
            if (other.blocking) after.push_back(other.task);
        }
    }
    append(stream, std::move(work), std::move(after));
}

void Device::finish(const TaskPointer& last) {
    for (const TaskPointer& task : schedule(last)) {
        try {
            if (task->work && !fault) task->work();
        } catch (const Error& error) {
            fault = error.code;
            fprintf(stderr, "gpusim: fault on card %d: %s\n", number, error.cause.c_str());
        }
        *task = {nullptr, {}, true};
    }
    require(!fault, fault);
}

void Device::finish_all() {
    Stream all;
    orphans.push_back(default_stream.task);
    for (auto& [handle, stream] : streams)
        orphans.push_back(stream.capture ? stream.before_capture : stream.task);
    append(all, nullptr, std::exchange(orphans, {}));
    finish(all.task);
}

void Device::forbid_in_capture() {
    for (auto& [handle, stream] : streams)
        if (stream.capture && stream.capture->thread == std::this_thread::get_id())
            invalidate(*stream.capture, "this thread is capturing a graph");
}

EXPORT cuCtxSynchronize() {
    return in_context(__func__, [&](Device& device) {
        for (auto& [handle, stream] : device.streams)
            if (stream.capture)
                invalidate(*stream.capture, "a stream of this context is being captured");
        device.finish_all();
    });
}

EXPORT cuCtxGetStreamPriorityRange(int* least, int* greatest) {
    return in_context(__func__, [&](Device&) { *least = 0, *greatest = -5; });
}

EXPORT cuStreamCreateWithPriority(void** handle, unsigned flags, int) {
    return in_context(__func__, [&](Device& device) {
        require(flags <= 1, INVALID_VALUE, "unknown flags");
        *handle = device.streams.add({{}, flags == 0});
    });
}

EXPORT cuStreamCreate(void** handle, unsigned flags) {
    return cuStreamCreateWithPriority(handle, flags, 0);
}

EXPORT cuStreamDestroy_v2(void* handle) {
    return in_context(__func__, [&](Device& device) {
        Stream& stream = device.streams.get(handle);
        if (stream.capture) invalidate(*stream.capture, "the stream is being captured");
        if (stream.task && !stream.task->done) device.orphans.push_back(stream.task);
        device.streams.remove(handle);
    });
}

EXPORT cuStreamSynchronize(void* handle) {
    return in_context(__func__, [&](Device& device) {
        Stream& stream = device.stream(handle);
        if (&stream == &device.default_stream) device.enqueue(stream, nullptr);
        wait_for(device, stream);
    });
}

EXPORT cuStreamQuery(void* handle) {
    return in_context(__func__, [&](Device& device) { query(device, device.stream(handle)); });
}

// Waiting for an event that was recorded in a capture brings the stream into that capture.
EXPORT cuStreamWaitEvent(void* handle, void* event_handle, unsigned) {
    return in_context(__func__, [&](Device& device) {
        Stream& stream = device.stream(handle);
        const Event& event = device.events.get(event_handle);
        if (!event.task) return;
        if (event.capture && !stream.capture) {
            require(event.capture->origin, INVALID_VALUE,
                    "the event was recorded in a capture that has ended");
            stream.capture = event.capture;
            stream.before_capture = std::exchange(stream.task, nullptr);
        }
        if (stream.capture != event.capture) {
            stream.capture->invalidated = true;
            throw Error{STREAM_CAPTURE_ISOLATION, "the event was recorded outside this capture"};
        }
        append(stream, nullptr, {event.task});
    });
}

EXPORT cuEventCreate(void** handle, unsigned) {
    return in_context(__func__, [&](Device& device) { *handle = device.events.add({}); });
}

EXPORT cuEventRecord(void* handle, void* stream_handle) {
    return in_context(__func__, [&](Device& device) {
        Event& event = device.events.get(handle);
        Stream& stream = device.stream(stream_handle);
        if (stream.capture) append(stream, nullptr, {});
        else device.enqueue(stream, nullptr);
        event = {stream};
    });
}

EXPORT cuEventSynchronize(void* handle) {
    return in_context(__func__,
                      [&](Device& device) { wait_for(device, device.events.get(handle)); });
}

EXPORT cuEventQuery(void* handle) {
    return in_context(__func__, [&](Device& device) { query(device, device.events.get(handle)); });
}

EXPORT cuEventDestroy_v2(void* handle) {
    return in_context(__func__, [&](Device& device) { device.events.remove(handle); });
}

EXPORT cuStreamBeginCapture_v2(void* handle, int mode) {
    return in_context(__func__, [&](Device& device) {
        require(mode == 1, NOT_SUPPORTED, "only thread-local capture is modelled");
        Stream& stream = device.stream(handle);
        require(&stream != &device.default_stream, STREAM_CAPTURE_UNSUPPORTED,
                "the default stream cannot be captured");
        require(!stream.capture, ILLEGAL_STATE, "the stream is already being captured");
        stream.capture = std::make_shared<Capture>(Capture{&stream, std::this_thread::get_id()});
        stream.before_capture = std::exchange(stream.task, nullptr);
    });
}

EXPORT cuStreamEndCapture(void* handle, void** graph_handle) {
    return in_context(__func__, [&](Device& device) {
        *graph_handle = nullptr;
        Stream& origin = device.stream(handle);
        auto capture = origin.capture;
        require(capture && capture->origin == &origin, ILLEGAL_STATE,
                "no capture began on this stream");
        require(capture->thread == std::this_thread::get_id(), STREAM_CAPTURE_WRONG_THREAD);
        Graph graph;
        graph.end->after = {origin.task};
        for (auto& [other, stream] : device.streams)
            if (stream.capture == capture) stream = {{stream.before_capture}, stream.blocking};
        capture->origin = nullptr;
        require(!capture->invalidated, STREAM_CAPTURE_INVALIDATED);
        require(instantiate(graph).size() == capture->tasks, STREAM_CAPTURE_UNJOINED,
                "a stream has not rejoined the capture");
        *graph_handle = device.graphs.add(graph);
    });
}

EXPORT cuGraphCreate(void** handle, unsigned flags) {
    return in_context(__func__, [&](Device& device) {
        require(!flags, INVALID_VALUE, "unknown flags");
        *handle = device.graphs.add({});
    });
}

EXPORT cuGraphInstantiateWithFlags(void** handle, void* graph, unsigned long long) {
    return in_context(__func__, [&](Device& device) {
        *handle = device.graph_execs.add(instantiate(device.graphs.get(graph)));
    });
}

EXPORT cuGraphLaunch(void* handle, void* stream_handle) {
    return in_context(__func__, [&](Device& device) {
        Stream& stream = device.stream(stream_handle);
        if (stream.capture)
            invalidate(*stream.capture, "a graph cannot be launched into a capture");
        for (auto& work : device.graph_execs.get(handle)) device.enqueue(stream, work);
    });
}

EXPORT cuGraphDestroy(void* handle) {
    return in_context(__func__, [&](Device& device) { device.graphs.remove(handle); });
}

EXPORT cuGraphExecDestroy(void* handle) {
    return in_context(__func__, [&](Device& device) { device.graph_execs.remove(handle); });
}
