// The driver's state. Each device has one context, its primary one, and one lock.
#pragma once
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <utility>

#include "../machine/warp.h"

#define EXPORT extern "C" [[gnu::visibility("default")]] Result

struct Card {
    const char *kind, *name;
    int capability, multiprocessors, threads_per_multiprocessor, blocks_per_multiprocessor;
    int shared_per_multiprocessor, shared_per_block, l2_bytes;
    u64 memory_bytes;
};

// The options of scripts/gpusim, which come in GPUSIM_* variables.
std::string option(const char* name);
u64 number_option(const char* name, u64 fallback = 0);
int driver_version();

// A node in the graph of enqueued work. It runs only when something waits for it.
struct Task {
    std::function<void()> work;
    std::vector<std::shared_ptr<Task>> after;
    bool done = false;
    bool queried = false;
};

using TaskPointer = std::shared_ptr<Task>;
struct Stream;

struct Capture {
    Stream* origin;
    std::thread::id thread;
    size_t tasks = 0;
    bool invalidated = false;
};

// A place in a stream: its end, or where an event was recorded.
struct Position {
    std::shared_ptr<Task> task;
    std::shared_ptr<Capture> capture;
};

struct Stream : Position {
    bool blocking = false;  // ordered with the default stream
    std::shared_ptr<Task> before_capture;
};
struct Event : Position {};
struct Graph {
    std::map<void*, TaskPointer> nodes;
    TaskPointer end = std::make_shared<Task>();  // after them all
};
struct GraphExec : std::vector<std::function<void()>> {};

struct Function {
    std::shared_ptr<const Kernel> kernel;
    int max_dynamic_shared_bytes;
};
struct Module : std::map<std::string, void*> {};

// Handles are numbers that are never used twice, so a stale or foreign one is always refused.
void* new_handle();

template <class T>
struct Handles : std::map<void*, T> {
    void* add(T object) { return this->emplace(new_handle(), std::move(object)).first->first; }
    T& get(void* handle) {
        auto found = this->find(handle);
        require(found != this->end(), INVALID_HANDLE,
                "the handle is destroyed, or belongs to another context");
        return found->second;
    }
    void remove(void* handle) { get(handle), this->erase(handle); }
};

struct Context {
    std::set<u64> allocations;
    u64 used_bytes = 0;
    Handles<Module> modules;
    Handles<Function> functions;
    Handles<Stream> streams;
    Handles<Event> events;
    Handles<Graph> graphs;
    Handles<GraphExec> graph_execs;
    Stream default_stream;
    std::vector<std::shared_ptr<Task>> orphans;  // the unfinished ends of destroyed streams
};

struct Device : Context {
    Card card;
    int number;  // among all the cards, visible or not
    std::mutex mutex;
    int retained = 0;
    Result fault = SUCCESS;  // lasts as long as the process
    u64 launches = 0, allocation_calls = 0;

    Stream& stream(void* handle);
    void enqueue(Stream& stream, std::function<void()> work);
    void finish(const std::shared_ptr<Task>& task);
    void finish_all();
    // Fails if this thread is capturing: a call that allocates or waits cannot be replayed.
    void forbid_in_capture();
    // Whether the option (CARD:N) makes the count'th call of its kind fail.
    bool injects(const char* option_name, u64 count) const;
};

const std::vector<Device*>& visible_devices();  // fails before cuInit, and after a fork
Device& current_device();

// Runs the body of a driver call, and turns an Error into its result code.
Result guarded(const char* call, const std::function<void()>& body);
// The same, holding the lock of the current context, which must be healthy.
Result in_context(const char* call, const std::function<void(Device&)>& body);
