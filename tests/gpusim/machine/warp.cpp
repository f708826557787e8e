// The interpreter's loop. Lanes that diverge form paths; the path at the lowest address runs
// first, and paths that meet are merged.
#include "warp.h"

namespace {

using Path = Warp::Path;

void add_path(Warp& warp, const Op* op, Mask lanes, bool parked = false) {
    if (!lanes) return;
    auto at = warp.paths.begin();
    while (at != warp.paths.end() && at->op < op) ++at;
    if (at != warp.paths.end() && at->op == op) *at = {op, at->lanes | lanes, parked};
    else warp.paths.insert(at, {op, lanes, parked});
}

// The lanes that must be present before `running` may run the instruction.
Mask companions(const Warp& warp, const Op& op, Mask running) {
    if (op.flow == Flow::aligned) return ALL_LANES;
    if (op.flow == Flow::barrier) return warp.alive;
    if (op.flow != Flow::members) return 0;
    const u32* members = warp.reg(op.arg[op.arg_count - 1]);
    Mask named = 0;
    EVERY_LANE(lane) named |= running & LANE_BIT[lane] ? members[lane] : 0;
    return named & warp.alive;
}

enum class Outcome { stuck, moved, gave_way };

// Runs one path until it splits, waits, exits or reaches the path at `stop`.
Outcome follow(Warp& warp, const Op* start, Mask lanes, const Op* stop) {
    const Op* ops = warp.block->launch->kernel->ops.data();
    Outcome outcome = Outcome::stuck;
    Profile* profile = warp.block->profile;
    u32* runs = profile && !profile->runs.empty() ? profile->runs[warp.index].data() : nullptr;
    for (const Op* op = start;; outcome = Outcome::moved) {
        if (op == stop) return add_path(warp, op, lanes), outcome;
        Mask running = lanes & (warp.predicate(op->guard) ^ op->guard_flip);
        if (runs) runs[op - ops]++;
        if (!running) {
            op++;
        } else if (op->flow == Flow::plain || (op->flow == Flow::aligned && running == ALL_LANES)) {
            op->run(warp, *op, running);
            op++;
        } else if (op->flow == Flow::branch) {
            if (running != lanes || !warp.paths.empty()) {
                add_path(warp, ops + op->arg[0], running);
                add_path(warp, op + 1, lanes & ~running);
                return Outcome::moved;
            }
            op = ops + op->arg[0];
        } else if (op->flow == Flow::exit) {
            op->run(warp, *op, running);
            add_path(warp, op + 1, lanes & ~running);
            return Outcome::moved;
        } else {
            warp.stalled = companions(warp, *op, running) & ~running;
            if (!warp.stalled) op->run(warp, *op, running);
            if (warp.stalled && runs) runs[op - ops]--;
            if (warp.stalled) return add_path(warp, op, lanes, true), outcome;
            if (op->flow == Flow::poll) return add_path(warp, op + 1, lanes, true), Outcome::moved;
            if (op->flow == Flow::signal) return add_path(warp, op + 1, lanes), Outcome::gave_way;
            op++;
        }
    }
}

}  // namespace

bool Warp::run() {
    for (Path& path : paths) path.parked = false;
    for (bool moved = false;;) {
        auto next =
            std::find_if(paths.begin(), paths.end(), [](Path& path) { return !path.parked; });
        if (next == paths.end()) return moved;
        Path path = *next;
        next = paths.erase(next);
        Outcome outcome =
            follow(*this, path.op, path.lanes, next == paths.end() ? nullptr : next->op);
        if (outcome == Outcome::gave_way) return true;
        moved |= outcome == Outcome::moved;
    }
}

void fault(const Warp& warp, const Op& op, int lane, Result code, const std::string& cause) {
    const Block& block = *warp.block;
    throw Error{code,
                format("kernel %s, PTX line %u, block (%u, %u, %u), thread %u: %s",
                       block.launch->kernel->name.c_str(), op.line, block.index[0], block.index[1],
                       block.index[2], warp.index * 32 + lane, cause.c_str())};
}
