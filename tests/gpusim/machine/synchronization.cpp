// Control flow, barriers, fences, and the instructions by which the lanes of a warp talk.
#include <atomic>

#include "warp.h"

namespace {

void nothing(Warp&, const Op&, Mask) {}

void exit_lanes(Warp& warp, const Op& op, Mask lanes) {
    warp.alive &= ~lanes;
    if (warp.alive) return;
    Block& block = *warp.block;
    block.events++;
    block.live_warps--;
    for (int lane = 0; lane < 32; lane++)
        if (!warp.bulk_stores[lane].pending.empty())
            fault(warp, op, lane, LAUNCH_FAILED,
                  "the thread exits without waiting for its bulk stores");
    if (!warp.matrix_products.pending.empty())
        fault(warp, op, first_lane(lanes), LAUNCH_FAILED,
              "the warp exits without waiting for its wgmma");
    if (!block.live_warps && !block.bulk_loads.empty())
        fault(warp, op, first_lane(lanes), LAUNCH_FAILED,
              "the block exits without waiting for its bulk loads");
}

// A warp counts as 32 threads. With no count given, warps that have exited are not awaited.
template <bool WAITS>
void barrier(Warp& warp, const Op& op, Mask lanes) {
    Block& block = *warp.block;
    int lane = first_lane(lanes);
    u32 id = warp.reg(op.arg[0])[lane];
    u32 expected = op.arg_count > 1 ? warp.reg(op.arg[1])[lane] : 32 * block.live_warps;
    if (id >= block.barriers.size() || !expected || expected % 32)
        fault(warp, op, lane, ILLEGAL_INSTRUCTION,
              format("there is no barrier %u of %u threads", id, expected));
    Block::Barrier& state = block.barriers[id];
    if (warp.barrier_round < 0) {
        warp.barrier_round = state.round;
        state.arrived += 32;
        block.events++;
    }
    if (warp.barrier_round == state.round && state.arrived >= expected)
        state = {0, state.round + 1};
    warp.stalled = WAITS && warp.barrier_round == state.round;
    if (!warp.stalled) warp.barrier_round = -1;
}

enum Shuffle { up, down, butterfly, indexed };

// Reading a lane that takes no part gives poison.
template <Shuffle MODE>
void shuffle(Warp& warp, const Op& op, Mask lanes) {
    const u32* arg = op.arg + op.arg_count - 4;
    const s32 *value = warp.reg<s32>(arg[0]), *b = warp.reg<s32>(arg[1]),
              *c = warp.reg<s32>(arg[2]);
    s32 offered[32];
    EVERY_LANE(lane) offered[lane] = lanes & LANE_BIT[lane] ? value[lane] : -1;
    s32 source[32];
    Mask in_range = 0;
    EVERY_LANE(lane) {
        s32 by = b[lane] & 31, segment = c[lane] >> 8 & 31,
            bound = (lane & segment) | (c[lane] & 31 & ~segment);
        s32 from = MODE == up          ? lane - by
                   : MODE == down      ? lane + by
                   : MODE == butterfly ? lane ^ by
                                       : (lane & segment) | (by & ~segment);
        bool valid = MODE == up ? from >= bound : from <= bound;
        in_range |= LANE_BIT[lane] & -Mask(valid);
        source[lane] = valid ? from : lane;
    }
    assign(warp, op.arg[0], lanes, [&](int lane) { return offered[source[lane]]; });
    if (op.arg_count == 6) warp.set_predicate(op.arg[1], lanes, in_range);
}

enum Vote { all, any, ballot };

template <Vote MODE>
void vote(Warp& warp, const Op& op, Mask lanes) {
    Mask votes = warp.predicate(op.arg[1]) & lanes;
    const u32* members = warp.reg(op.arg[2]);
    assign(warp, op.arg[0], lanes, [&](int lane) {
        if constexpr (MODE == ballot) return votes & members[lane];
        else
            return MODE == any ? (votes & members[lane]) != 0
                               : (~votes & lanes & members[lane]) == 0;
    });
}

void elect(Warp& warp, const Op& op, Mask lanes) {
    assign(warp, op.arg[0], lanes, [&](int) { return first_lane(lanes); });
    warp.set_predicate(op.arg[1], lanes, LANE_BIT[first_lane(lanes)]);
}

void set_register_limit(Warp& warp, const Op& op, Mask) {
    if (op.arg[0] < 24 || op.arg[0] > 256 || op.arg[0] % 8)
        fault(warp, op, 0, ILLEGAL_INSTRUCTION, "setmaxnreg takes a multiple of 8 from 24 to 256");
}

}  // namespace

void define_synchronization() {
    define("bra", {"l", nullptr, Flow::branch});
    define("ret", {"", exit_lanes, Flow::exit});
    define("exit", {"", exit_lanes, Flow::exit});
    define("trap", {"", [](Warp& warp, const Op& op, Mask lanes) {
                        fault(warp, op, first_lane(lanes), LAUNCH_FAILED, "trap");
                    }});

    for (std::string name : {"bar", "barrier"}) {
        define(name, {"w", barrier<true>, Flow::barrier});
        define(name, {"ww", barrier<true>, Flow::barrier});
        define(name + ".arrive", {"ww", barrier<false>, Flow::barrier});
    }
    define("bar.warp", {"w", nothing, Flow::members});
    for (const char* name : {"membar", "fence"})
        define(name, {"", [](Warp&, const Op&, Mask) {
                          std::atomic_thread_fence(std::memory_order_seq_cst);
                      }});
    for (const char* name : {"fence.proxy.async", "fence.proxy.async.shared"})
        define(name, {"", [](Warp& warp, const Op&, Mask) { warp.block->proxy_fences++; },
                      Flow::plain, 90});
    define("fence.mbarrier_init.cluster", {"", nothing, Flow::plain, 90});

    for (const char* operands : {"Wwwww", "WPwwww"}) {
        define("shfl.up.b32", {operands, shuffle<up>, Flow::members});
        define("shfl.down.b32", {operands, shuffle<down>, Flow::members});
        define("shfl.bfly.b32", {operands, shuffle<butterfly>, Flow::members});
        define("shfl.idx.b32", {operands, shuffle<indexed>, Flow::members});
    }
    define("vote.all.pred", {"Ppw", vote<all>, Flow::members});
    define("vote.any.pred", {"Ppw", vote<any>, Flow::members});
    define("vote.ballot.b32", {"Wpw", vote<ballot>, Flow::members});
    define("elect", {"WPw", elect, Flow::members, 90});
    for (const char* name : {"setmaxnreg.inc.u32", "setmaxnreg.dec.u32"})
        define(name, {"i", set_register_limit, Flow::aligned, SM_90A});
}
