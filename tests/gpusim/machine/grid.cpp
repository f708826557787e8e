// Runs a grid: blocks spread over the host's cores, warps taking turns in a seeded order.
#include <sched.h>

#include <atomic>
#include <mutex>
#include <numeric>
#include <optional>
#include <thread>

#include "warp.h"

namespace {

Dim3 unflatten(u64 index, const Dim3& size) {
    return {u32(index % size[0]), u32(index / size[0] % size[1]), u32(index / size[0] / size[1])};
}

// A block's storage and its schedule. It is reused for one block after another.
class Runner {
  public:
    Runner(const Launch& launch, Profile* profile, u64 workspace) : launch(launch) {
        const Kernel& kernel = *launch.kernel;
        u32 shared_bytes = kernel.static_shared_bytes + launch.dynamic_shared_bytes;
        block.launch = &launch;
        block.profile = profile;
        block.storage.resize(shared_bytes / sizeof(CacheLine) + 1);
        block.shared = {block.storage[0].bytes, SHARED_START, shared_bytes};
        if (kernel.target >= 90) block.stored_at.resize(shared_bytes / 16 + 1);
        block.warps.resize((volume(launch.block) + 31) / 32);
        block.local.resize(volume(launch.block) * LOCAL_BYTES, POISON);
        order.resize(block.warps.size());
        for (u32 i = 0; i < block.warps.size(); i++) prepare(block.warps[i], i, workspace);
    }

    void start(u64 number) {
        block.index = unflatten(number, launch.grid);
        block.live_warps = block.warps.size();
        block.barriers = {};
        block.proxy_fences++;
        memset(block.shared.host, POISON, block.shared.bytes);
        random = (launch.seed << 32) + number;
        std::iota(order.begin(), order.end(), 0);
        for (Warp& warp : block.warps) {
            u32 threads = volume(launch.block) - warp.index * 32;
            warp.alive = threads < 32 ? LANE_BIT[threads] - 1 : ALL_LANES;
            warp.paths = {{launch.kernel->ops.data(), warp.alive, false}};
            warp.barrier_round = -1;
            warp.copies.clear();
            for (int axis = 0; axis < 3; axis++)
                std::fill_n(special(warp, 6 + axis), 32, block.index[axis]);
        }
    }

    // Gives every warp a turn. False once the block has finished.
    bool step() {
        for (size_t i = order.size(); i > 1; i--) std::swap(order[i - 1], order[next_random() % i]);
        u64 events = block.events;
        bool moved = false;
        for (u32 index : order) moved |= block.warps[index].run();
        if (block.live_warps && !moved && events == block.events) report_deadlock();
        return block.live_warps;
    }

    [[noreturn]] void report_deadlock() const {
        std::string places;
        for (const Warp& warp : block.warps)
            for (const Warp::Path& path : warp.paths)
                places +=
                    format(" warp %u lanes %#x at line %u;", warp.index, path.lanes, path.op->line);
        auto stuck =
            std::find_if(block.warps.begin(), block.warps.end(), [](auto& w) { return w.alive; });
        fault(*stuck, *stuck->paths[0].op, first_lane(stuck->paths[0].lanes), LAUNCH_FAILED,
              "a barrier cannot complete:" + places);
    }

    Block block{};

  private:
    u32* special(Warp& warp, int index) {
        return warp.reg(launch.kernel->special_registers[index]);
    }

    void prepare(Warp& warp, u32 index, u64 workspace) {
        const Kernel& kernel = *launch.kernel;
        warp.block = &block;
        warp.index = index;
        warp.storage.resize(kernel.register_bytes / sizeof(CacheLine) + 1);
        warp.registers =
            static_cast<char*>(memset(warp.storage.data(), POISON, kernel.register_bytes));
        for (auto [reg, kind, value] : kernel.constants) {
            if (kind == 'p') warp.predicate(reg) = value ? ALL_LANES : 0;
            if (kind == 'w') std::fill_n(warp.reg<u32>(reg), 32, value);
            if (kind == 'd') std::fill_n(warp.reg<u64>(reg), 32, value);
        }
        for (u32 lane = 0; lane < 32; lane++) {
            Dim3 thread = unflatten(index * 32 + lane, launch.block), size = launch.block,
                 grid = launch.grid;
            u32 values[SPECIAL_REGISTERS.size()] = {thread[0],
                                                    thread[1],
                                                    thread[2],
                                                    size[0],
                                                    size[1],
                                                    size[2],
                                                    0,
                                                    0,
                                                    0,
                                                    grid[0],
                                                    grid[1],
                                                    grid[2],
                                                    lane,
                                                    u32(workspace >> 32),
                                                    u32(workspace),
                                                    (index * 32 + lane) * LOCAL_BYTES,
                                                    SHARED_START + kernel.static_shared_bytes};
            for (size_t i = 0; i < SPECIAL_REGISTERS.size(); i++)
                special(warp, i)[lane] = values[i];
        }
    }

    u32 next_random() {  // SplitMix64
        u64 mixed = random += 0x9e3779b97f4a7c15;
        mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
        return (mixed ^ mixed >> 27) * 0x94d049bb133111eb >> 32;
    }

    const Launch& launch;
    std::vector<u32> order;
    u64 random = 0;
};

// The block that runs in the given place. The factor is a prime, so every block runs once.
u64 scrambled(u64 place, const Launch& launch) {
    return (place * 2654435761 + launch.seed) % volume(launch.grid);
}

// All blocks are resident, and take turns on one core. grid.sync() counts in the workspace.
void run_cooperative(const Launch& launch, Profile* profile) {
    constexpr u32 IDLE_ROUNDS_LIMIT = 20000;
    u64 workspace = allocate_region(launch.device, 8);
    std::shared_ptr<void> release(nullptr, [&](void*) { free_region(workspace); });
    memset(find_region(launch.device, workspace).host, 0, 8);
    std::vector<std::unique_ptr<Runner>> runners;
    for (u64 place = 0; place < volume(launch.grid); place++) {
        runners.push_back(std::make_unique<Runner>(launch, profile, workspace));
        runners.back()->start(scrambled(place, launch));
    }
    for (u32 idle_rounds = 0; !runners.empty(); idle_rounds++) {
        if (idle_rounds > IDLE_ROUNDS_LIMIT) runners[0]->report_deadlock();
        for (auto& runner : runners) {
            // A block goes as far as it can, so one that lacks a grid.sync() gets ahead of the
            // others.
            for (u64 events = -1; runner && events != runner->block.events;) {
                events = runner->block.events;
                if (!runner->step()) runner.reset();
                if (!runner || events != runner->block.events) idle_rounds = 0;
            }
        }
        runners.erase(std::remove(runners.begin(), runners.end(), nullptr), runners.end());
    }
}

u64 host_cores() {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores);
}

void run_first_block(const Launch& launch, Profile* profile) {
    Runner runner(launch, profile, 0);
    if (profile)
        profile->runs.assign(runner.block.warps.size(),
                             std::vector<u32>(launch.kernel->ops.size()));
    runner.start(0);
    while (runner.step()) continue;
}

}  // namespace

void run_grid(const Launch& launch, Profile* profile) {
    if (launch.cooperative) return run_cooperative(launch, profile);
    if (launch.first_block_only) return run_first_block(launch, profile);
    u64 blocks = volume(launch.grid);
    std::atomic<u64> next_place = 0;
    std::mutex mutex;
    std::optional<Error> first_fault;
    auto work = [&] {
        try {
            Runner runner(launch, profile, 0);
            for (u64 place; (place = next_place++) < blocks;) {
                runner.start(scrambled(place, launch));
                while (runner.step()) continue;
            }
        } catch (const Error& error) {
            next_place = blocks;
            std::lock_guard lock(mutex);
            if (!first_fault) first_fault = error;
        }
    };
    std::vector<std::thread> helpers(std::min(blocks, host_cores()) - 1);
    for (std::thread& helper : helpers) helper = std::thread(work);
    work();
    for (std::thread& helper : helpers) helper.join();
    if (first_fault) throw *first_fault;
}
