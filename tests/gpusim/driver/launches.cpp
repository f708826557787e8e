// Modules, functions, occupancy and launches.
#include <fcntl.h>
#include <unistd.h>

#include "driver.h"

namespace {

constexpr int DEFAULT_SHARED_BYTES = 48 << 10;

// Driver 12.2 reads PTX 8.2, and 11.8 reads 7.8. CUDA 12.6 brought no new version, and 13.0
// reads 9.0.
int newest_ptx_version() {
    int driver = driver_version();
    return (driver / 1000 - 4) * 10 + driver % 1000 / 10 - (driver >= 12060 && driver < 13000);
}

void* load_module(Device& device, const char* text) {
    auto kernels =
        parse_ptx(text, device.card.capability, newest_ptx_version(), !option("LENIENT").empty());
    for (auto& kernel : kernels)
        require(kernel->static_shared_bytes <= DEFAULT_SHARED_BYTES, INVALID_PTX,
                "static shared memory passes 48 KB");
    Module module;
    for (auto& kernel : kernels)
        module[kernel->name] =
            device.functions.add({kernel, DEFAULT_SHARED_BYTES - int(kernel->static_shared_bytes)});
    return device.modules.add(module);
}

// Registers are left out: only ptxas knows how many a kernel takes.
u64 blocks_per_multiprocessor(const Card& card, const Function& function, u64 threads,
                              u64 dynamic_shared_bytes) {
    require(threads, INVALID_VALUE, "a block cannot be empty");
    if (threads > function.kernel->max_threads ||
        dynamic_shared_bytes > u64(function.max_dynamic_shared_bytes))
        return 0;
    u64 reserved = card.capability >= 80 ? 1024 : 0;
    u64 shared =
        round_up(function.kernel->static_shared_bytes + dynamic_shared_bytes + reserved, 128);
    return std::min({u64(card.blocks_per_multiprocessor),
                     card.threads_per_multiprocessor / round_up(threads, 32),
                     card.shared_per_multiprocessor / std::max<u64>(shared, 1)});
}

void check_limits(const Card& card, const Function& function, const Launch& launch) {
    const Kernel& kernel = *function.kernel;
    auto refuse = [&](Result code, std::string cause) {
        throw Error{code, kernel.name + ": " + cause};
    };
    if (!kernel.refusal.empty()) refuse(NOT_SUPPORTED, kernel.refusal);
    auto [x, y, z] = launch.grid;
    u64 threads = volume(launch.block);
    if (!volume(launch.grid) || x > INT32_MAX || y > 65535 || z > 65535)
        refuse(INVALID_VALUE, format("grid (%u, %u, %u) is outside the limits", x, y, z));
    if (!threads || threads > kernel.max_threads || launch.block[2] > 64 ||
        (kernel.required_threads && threads != kernel.required_threads))
        refuse(INVALID_VALUE, format("a block of %lu threads does not suit a kernel of %u", threads,
                                     kernel.max_threads));
    if (launch.dynamic_shared_bytes > u32(function.max_dynamic_shared_bytes))
        refuse(
            INVALID_VALUE,
            format("%u bytes of dynamic shared memory pass the %d that cuFuncSetAttribute allows",
                   launch.dynamic_shared_bytes, function.max_dynamic_shared_bytes));
    u64 resident = card.multiprocessors *
                   blocks_per_multiprocessor(card, function, threads, launch.dynamic_shared_bytes);
    if (launch.cooperative && volume(launch.grid) > resident)
        refuse(COOPERATIVE_LAUNCH_TOO_LARGE,
               format("%lu blocks, but %lu can be resident", volume(launch.grid), resident));
}

// One write of one line, so that processes can share the file.
void append_profile(const std::string& path, const Launch& launch, const Profile& profile) {
    std::string line = format(R"({"kernel": "%s", "grid": [%u, %u, %u], "threads": %lu, "lines": )",
                              launch.kernel->name.c_str(), launch.grid[0], launch.grid[1],
                              launch.grid[2], volume(launch.block)) +
                       profile.json_lines() + ", \"runs\": " + profile.json_runs(*launch.kernel) +
                       "}\n";
    int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0644);
    bool written = write(file, line.data(), line.size()) == ssize_t(line.size());
    close(file);
    require(written, LAUNCH_FAILED, "the profile cannot be written");
}

void run_launch(Device& device, const Launch& launch) {
    if (device.injects("FAIL_LAUNCH", ++device.launches))
        throw Error{ILLEGAL_ADDRESS,
                    format("kernel %s: injected fault", launch.kernel->name.c_str())};
    std::string path = option("PROFILE");
    Profile profile;
    run_grid(launch, path.empty() ? nullptr : &profile);
    if (!path.empty()) append_profile(path, launch, profile);
}

// Checks a launch, and copies its parameters.
std::function<void()> prepare(Device& device, void* handle, Dim3 grid, Dim3 block, u32 shared_bytes,
                              void** values, void** extra, bool cooperative) {
    require(!extra, NOT_SUPPORTED, "parameters in `extra` are not modelled");
    const Function& function = device.functions.get(handle);
    const Kernel& kernel = *function.kernel;
    Launch launch{function.kernel,
                  grid,
                  block,
                  shared_bytes,
                  std::vector<char>(kernel.parameter_bytes),
                  cooperative,
                  device.number,
                  number_option("SEED"),
                  !option("FIRST_BLOCK").empty()};
    check_limits(device.card, function, launch);
    require(values || kernel.parameters.empty(), INVALID_VALUE,
            "the kernel's parameters are missing");
    for (auto [offset, bytes] : kernel.parameters)
        memcpy(&launch.parameters[offset], *values++, bytes);
    return [&device, launch] { run_launch(device, launch); };
}

struct KernelNode {  // the start of CUDA_KERNEL_NODE_PARAMS
    void* function;
    Dim3 grid, block;
    u32 shared_bytes;
    void **values, **extra;
};

}  // namespace

EXPORT cuModuleLoadDataEx(void** handle, const char* text, unsigned count, int* options,
                          void** values) {
    constexpr int ERROR_LOG = 5, ERROR_LOG_BYTES = 6;  // CUjit_option
    return in_context(__func__, [&](Device& device) {
        try {
            *handle = load_module(device, text);
        } catch (Error& error) {
            size_t log = std::find(options, options + count, ERROR_LOG) - options;
            size_t size = std::find(options, options + count, ERROR_LOG_BYTES) - options;
            if (log == count || size == count) throw;
            snprintf(static_cast<char*>(values[log]), u32(uintptr_t(values[size])), "%s",
                     error.cause.c_str());
            throw Error{error.code};
        }
    });
}

EXPORT cuModuleLoadData(void** handle, const char* text) {
    return in_context(__func__, [&](Device& device) { *handle = load_module(device, text); });
}

EXPORT cuModuleUnload(void* handle) {
    return in_context(__func__, [&](Device& device) {
        for (auto& [name, function] : device.modules.get(handle)) device.functions.remove(function);
        device.modules.remove(handle);
    });
}

EXPORT cuModuleGetFunction(void** function, void* handle, const char* name) {
    return in_context(__func__, [&](Device& device) {
        Module& module = device.modules.get(handle);
        require(module.count(name), NOT_FOUND);
        *function = module[name];
    });
}

EXPORT cuFuncGetAttribute(int* value, int which, void* handle) {
    return in_context(__func__, [&](Device& device) {
        const Function& function = device.functions.get(handle);
        switch (which) {  // CUfunction_attribute
            case 0: *value = function.kernel->max_threads; break;
            case 1: *value = function.kernel->static_shared_bytes; break;
            case 8: *value = function.max_dynamic_shared_bytes; break;
            default: throw Error{NOT_SUPPORTED, format("attribute %d is not modelled", which)};
        }
    });
}

EXPORT cuFuncSetAttribute(void* handle, int which, int value) {
    constexpr int MAX_DYNAMIC_SHARED = 8, PREFERRED_CARVEOUT = 9;
    return in_context(__func__, [&](Device& device) {
        Function& function = device.functions.get(handle);
        if (which == PREFERRED_CARVEOUT) return;
        require(which == MAX_DYNAMIC_SHARED, INVALID_VALUE, "this attribute is not modelled");
        require(value >= 0 && value + function.kernel->static_shared_bytes <=
                                  u32(device.card.shared_per_block),
                INVALID_VALUE, "the card has less shared memory than that");
        function.max_dynamic_shared_bytes = value;
    });
}

EXPORT cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, void* handle, int threads,
                                                   size_t shared_bytes) {
    return in_context(__func__, [&](Device& device) {
        *blocks = blocks_per_multiprocessor(device.card, device.functions.get(handle), threads,
                                            shared_bytes);
    });
}

EXPORT cuLaunchKernel(void* handle, u32 grid_x, u32 grid_y, u32 grid_z, u32 x, u32 y, u32 z,
                      u32 shared_bytes, void* stream, void** values, void** extra) {
    return in_context(__func__, [&](Device& device) {
        device.enqueue(device.stream(stream),
                       prepare(device, handle, {grid_x, grid_y, grid_z}, {x, y, z}, shared_bytes,
                               values, extra, false));
    });
}

EXPORT cuLaunchCooperativeKernel(void* handle, u32 grid_x, u32 grid_y, u32 grid_z, u32 x, u32 y,
                                 u32 z, u32 shared_bytes, void* stream, void** values) {
    return in_context(__func__, [&](Device& device) {
        device.enqueue(device.stream(stream),
                       prepare(device, handle, {grid_x, grid_y, grid_z}, {x, y, z}, shared_bytes,
                               values, nullptr, true));
    });
}

EXPORT cuGraphAddKernelNode_v2(void** node, void* graph_handle, void** after, size_t count,
                               const KernelNode* k) {
    return in_context(__func__, [&](Device& device) {
        Graph& graph = device.graphs.get(graph_handle);
        auto task = std::make_shared<Task>();
        task->work = prepare(device, k->function, k->grid, k->block, k->shared_bytes, k->values,
                             k->extra, false);
        for (size_t i = 0; i < count; i++) {
            require(graph.nodes.count(after[i]), INVALID_VALUE, "a dependency is not in the graph");
            task->after.push_back(graph.nodes[after[i]]);
        }
        graph.nodes[*node = new_handle()] = task;
        graph.end->after.insert(graph.end->after.begin(), task);
    });
}

EXPORT cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, void* handle, int threads,
                                                            size_t shared_bytes, unsigned) {
    return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, handle, threads, shared_bytes);
}
