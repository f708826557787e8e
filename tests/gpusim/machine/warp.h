// The state of a running launch. A warp runs as one: each register is a vector of 32 lanes.
#pragma once
#include <functional>
#include <type_traits>

#include "memory.h"
#include "profile.h"
#include "program.h"

constexpr Mask ALL_LANES = ~0u;
using Dim3 = std::array<u32, 3>;
inline u64 volume(const Dim3& size) { return u64(size[0]) * size[1] * size[2]; }

struct Launch {
    std::shared_ptr<const Kernel> kernel;
    Dim3 grid, block;
    u32 dynamic_shared_bytes;
    std::vector<char> parameters;
    bool cooperative;
    int device;
    u64 seed;
    bool first_block_only;
};

// Runs every block, and throws the first fault. `profile` may be null.
void run_grid(const Launch& launch, Profile* profile);

struct alignas(64) CacheLine {
    char bytes[64];
};

using Pointers = std::array<char*, 32>;

// One cp.async of a warp. Each lane counts its own groups.
struct AsyncCopy {
    Pointers to, from;
    std::array<u32, 32> source_bytes, group;
    u32 bytes;
    Mask lanes;
};

// Work that happens only when something waits for it.
struct Deferred {
    u32 key;  // its group, or the mbarrier that it signals
    std::function<void()> run;
};

struct Groups {
    std::vector<Deferred> pending;
    u32 committed = 0;

    void add(std::function<void()> work) { pending.push_back({committed, std::move(work)}); }
    void wait(u32 allowed) {
        auto next = pending.begin();
        for (; next != pending.end() && next->key + allowed < committed; ++next) next->run();
        pending.erase(pending.begin(), next);
    }
};

struct Block;

struct Warp {
    // Lanes that are at the same instruction.
    struct Path {
        const Op* op;
        Mask lanes;
        bool parked;
    };

    char* registers;
    Block* block;
    u32 index;
    Mask alive;
    bool stalled;       // set by an instruction that must be tried again
    s64 barrier_round;  // of the barrier that it waits at, or -1
    std::vector<Path> paths;
    std::vector<AsyncCopy> copies;
    std::array<u32, 32> copy_groups;
    Groups matrix_products;
    std::array<Groups, 32> bulk_stores;
    std::vector<CacheLine> storage;

    template <class T = u32>
    T* reg(u32 offset) const {
        return static_cast<T*>(__builtin_assume_aligned(registers + offset, 64));
    }
    Mask& predicate(u32 offset) const { return *reinterpret_cast<Mask*>(registers + offset); }
    void set_predicate(u32 offset, Mask lanes, Mask value) const {
        predicate(offset) = (predicate(offset) & ~lanes) | (value & lanes);
    }
    // Runs until every lane has exited or is waiting. False if it could do nothing.
    bool run();
};

struct Block {
    struct Barrier {
        u32 arrived = 0, round = 0;
    };

    const Launch* launch;
    Profile* profile;
    Dim3 index;
    std::vector<Warp> warps;
    u32 live_warps;
    u64 events;  // arrivals, atomics and exits: what a waiting warp may be waiting for
    Region shared;
    std::vector<char> local;
    std::array<Barrier, 16> barriers;
    std::vector<Deferred> bulk_loads;
    // For each 16 bytes of shared memory, `proxy_fences` at its last ordinary store. Empty below
    // sm_90.
    std::vector<u32> stored_at;
    u32 proxy_fences;
    std::vector<CacheLine> storage;

    void note_store(const char* to) { stored_at[(to - shared.host) / 16] = proxy_fences; }
    bool unfenced(const char* from, u32 bytes) const {
        const u32* stamps = &stored_at[(from - shared.host) / 16];
        u32 found = 0;
        for (u32 i = 0; i < bytes / 16; i++) found |= stamps[i] == proxy_fences;
        return found;
    }
};

[[noreturn]] void fault(const Warp& warp, const Op& op, int lane, Result code,
                        const std::string& cause);

// Checks one access and returns where it is on the host.
char* locate(const Warp& warp, const Op& op, int lane, Space space, u64 address, u64 bytes,
             u32 alignment);
// The same for each lane of the address operand at `arg`. Idle lanes get a readable pointer.
void locate(const Warp& warp, const Op& op, Mask lanes, Space space, const u32* arg, u32 bytes,
            Pointers& to);

constexpr std::array<Mask, 32> LANE_BIT = [] {
    std::array<Mask, 32> bits{};
    for (int lane = 0; lane < 32; lane++) bits[lane] = 1u << lane;
    return bits;
}();

inline int first_lane(Mask lanes) { return __builtin_ctz(lanes); }

// A loop that the compiler vectorises: no lane reads what another lane writes.
#define EVERY_LANE(lane) _Pragma("GCC ivdep") for (int lane = 0; lane < 32; lane++)
#define ACTIVE_LANES(lane, lanes) \
    for (Mask rest = lanes, lane; rest && (lane = first_lane(rest), true); rest &= rest - 1)

// How a register holds a T. Values of 8 and 16 bits take a 32-bit lane.
template <class T>
using Lane = std::conditional_t<std::is_floating_point_v<T>, T,
                                std::conditional_t<sizeof(T) == 8, u64, u32>>;

template <class Bits>
[[gnu::noinline]] void blend(Bits* to, const Bits* from, Mask lanes) {
    EVERY_LANE(lane) to[lane] = lanes & LANE_BIT[lane] ? from[lane] : to[lane];
}

// Sets the active lanes of a register or a predicate to value(lane).
template <class Value>
[[gnu::always_inline]] inline void assign(Warp& warp, u32 offset, Mask lanes, Value value) {
    using T = decltype(value(0));
    if constexpr (std::is_same_v<T, bool>) {
        Mask result = 0;
        EVERY_LANE(lane) result |= LANE_BIT[lane] & -Mask(value(lane));
        warp.set_predicate(offset, lanes, result);
    } else {
        using Bits = std::conditional_t<sizeof(T) == 8, u64, u32>;
        alignas(64) Lane<T> partial[32];
        Lane<T>* to = lanes == ALL_LANES ? warp.reg<Lane<T>>(offset) : partial;
        EVERY_LANE(lane) to[lane] = value(lane);
        if (lanes != ALL_LANES)
            blend(warp.reg<Bits>(offset), reinterpret_cast<Bits*>(partial), lanes);
    }
}
