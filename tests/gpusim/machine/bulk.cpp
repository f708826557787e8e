// mbarrier, and bulk copies with and without a tensor map. A load poisons its destination and
// lands when its mbarrier is waited on; a store reads its source when its group is waited for.
#include "bulk.h"

#include "warp.h"

namespace {

struct Mbarrier {
    static constexpr u64 VALID = 1;
    u64 tag : 2, phase : 1, expected : 20, pending : 20;
    s64 bytes : 21;

    void settle() {
        if (!pending && !bytes) phase ^= 1, pending = expected;
    }
};

// One lane's view of an instruction.
struct Thread {
    Warp& warp;
    const Op& op;
    int lane;

    u32 value(int arg) const { return warp.reg(op.arg[arg])[lane]; }
    u32 shared(int arg) const { return value(arg) + op.arg[arg + 1]; }
    u64 global(int arg) const { return warp.reg<u64>(op.arg[arg])[lane] + s32(op.arg[arg + 1]); }
    char* at(Space space, u64 address, u64 bytes, u32 alignment) const {
        return locate(warp, op, lane, space, address, bytes, alignment);
    }
    void check(bool condition, const char* cause) const {
        if (!condition) fault(warp, op, lane, ILLEGAL_INSTRUCTION, cause);
    }
    void tally(const char* space, u64 amount) const {
        if (Profile* profile = warp.block->profile) profile->add(op, space, amount, amount);
    }
    Mbarrier& mbarrier(u32 address, bool initialised = true) const {
        auto& barrier = *reinterpret_cast<Mbarrier*>(at(Space::shared, address, 8, 8));
        check(!initialised || barrier.tag == Mbarrier::VALID, "the mbarrier is not initialised");
        return barrier;
    }
};

template <void (*run)(Thread)>
void each_thread(Warp& warp, const Op& op, Mask lanes) {
    ACTIVE_LANES(lane, lanes) run({warp, op, int(lane)});
}

void initialise(Thread thread) {
    u32 count = thread.value(2);
    thread.check(count && count < 1 << 20, "an mbarrier counts 1 to 2^20 - 1 arrivals");
    thread.tally("mbarrier", count);
    thread.mbarrier(thread.shared(0), false) = {Mbarrier::VALID, 0, count, count, 0};
}

void invalidate(Thread thread) { thread.mbarrier(thread.shared(0)).tag = 0; }

void expect_bytes(Thread thread) { thread.mbarrier(thread.shared(0)).bytes += thread.value(2); }

template <bool EXPECTS_BYTES>
void arrive(Thread thread) {
    Mbarrier& barrier = thread.mbarrier(thread.shared(1));
    if (EXPECTS_BYTES) barrier.bytes += thread.value(3);
    u32 count = !EXPECTS_BYTES && thread.op.arg_count > 3 ? thread.value(3) : 1;
    thread.check(count <= barrier.pending, "more arrivals than the mbarrier expects");
    barrier.pending -= count;
    barrier.settle();
    thread.warp.block->events++;
}

// try_wait may suspend the thread. Here it always does, so a wait that cannot end is reported.
void try_wait(Thread thread) {
    u32 address = thread.shared(1), parity = thread.value(3) & 1;
    Mbarrier& barrier = thread.mbarrier(address);
    Block& block = *thread.warp.block;
    for (auto load = block.bulk_loads.begin();
         load != block.bulk_loads.end() && barrier.phase == parity && !barrier.pending;) {
        if (load->key != address) {
            ++load;
            continue;
        }
        load->run();
        load = block.bulk_loads.erase(load);
        block.events++;
    }
    thread.warp.stalled |= barrier.phase == parity;
    thread.warp.set_predicate(thread.op.arg[0], LANE_BIT[thread.lane], ALL_LANES);
}

// A copy is a list of stretches of shared memory. Bytes past `inside` are outside the tensor.
struct Piece {
    char *shared, *global;
    u32 bytes, inside;
};
using Pieces = std::vector<Piece>;

Pieces linear_pieces(Thread thread, u32 shared, u64 global, u32 bytes) {
    thread.check(bytes % 16 == 0, "a bulk copy moves a multiple of 16 bytes");
    thread.tally("bulk", bytes);
    return {{thread.at(Space::shared, shared, bytes, 16),
             thread.at(Space::global, global, bytes, 16), bytes, bytes}};
}

// The tensor map's address is at `map_arg`, and the box's column and row follow it.
Pieces box_pieces(Thread thread, u32 shared, int map_arg) {
    TensorMap map;
    memcpy(&map, thread.at(Space::generic, thread.global(map_arg), 128, 64), sizeof map);
    thread.check(map.tag == TensorMap::ENCODED, "this is not an encoded tensor map");
    s64 left = s32(thread.value(map_arg + 2)) * map.element_bytes,
        top = s32(thread.value(map_arg + 3));
    thread.check(left >= 0 && top >= 0 && left % 16 == 0,
                 "a box at a negative or unaligned place is not modelled");
    thread.at(Space::shared, shared, map.box_rows * map.box_row_bytes, 128);
    Pieces pieces;
    for (s64 row = top; row < top + map.box_rows; row++)
        for (s64 at = left; at < left + map.box_row_bytes; at += 16, shared += 16) {
            u32 inside = row < map.rows ? std::clamp<s64>(map.row_bytes - at, 0, 16) : 0;
            u64 address = map.address + row * map.stride_bytes + at;
            pieces.push_back({thread.at(Space::shared, swizzled(shared, map.span), 16, 16),
                              inside ? thread.at(Space::global, address, inside, 16) : nullptr, 16,
                              inside});
        }
    return pieces;
}

void start_load(Thread thread, Pieces pieces) {
    Block& block = *thread.warp.block;
    u32 address = thread.shared(thread.op.arg_count - 2);
    for (Piece& piece : pieces) {
        memset(piece.shared, POISON, piece.bytes);
        std::fill_n(&block.stored_at[(piece.shared - block.shared.host) / 16], piece.bytes / 16, 0);
    }
    auto land = [thread, address, pieces = std::move(pieces)] {
        Mbarrier& barrier = thread.mbarrier(address);
        for (const Piece& piece : pieces) {
            std::fill_n(std::copy_n(piece.global, piece.inside, piece.shared),
                        piece.bytes - piece.inside, 0);
            barrier.bytes -= piece.bytes;
        }
        thread.check(barrier.bytes >= 0, "the copy brings more bytes than its mbarrier expects");
        barrier.settle();
    };
    block.bulk_loads.push_back({address, std::move(land)});
}

void start_store(Thread thread, Pieces pieces) {
    for (Piece& piece : pieces)
        if (thread.warp.block->unfenced(piece.shared, piece.bytes))
            fault(thread.warp, thread.op, thread.lane, LAUNCH_FAILED, MISSING_PROXY_FENCE);
    thread.warp.bulk_stores[thread.lane].add([pieces = std::move(pieces)] {
        for (const Piece& piece : pieces) std::copy_n(piece.shared, piece.inside, piece.global);
    });
}

void load_linear(Thread t) {
    start_load(t, linear_pieces(t, t.shared(0), t.global(2), t.value(4)));
}
void store_linear(Thread t) {
    start_store(t, linear_pieces(t, t.shared(2), t.global(0), t.value(4)));
}
void load_box(Thread t) { start_load(t, box_pieces(t, t.shared(0), 2)); }
void store_box(Thread t) { start_store(t, box_pieces(t, t.shared(4), 0)); }
void commit_stores(Thread t) { t.warp.bulk_stores[t.lane].committed++; }
void wait_for_stores(Thread t) { t.warp.bulk_stores[t.lane].wait(t.op.arg[0]); }

}  // namespace

void define_bulk_copies() {
    define("mbarrier.init.shared.b64", {"aw", each_thread<initialise>, Flow::plain, 80});
    define("mbarrier.inval.shared.b64", {"a", each_thread<invalidate>, Flow::plain, 80});
    define("mbarrier.expect_tx.shared.b64", {"aw", each_thread<expect_bytes>, Flow::plain, 90});
    define("mbarrier.arrive.shared.b64", {"Da", each_thread<arrive<false>>, Flow::signal, 80});
    define("mbarrier.arrive.shared.b64", {"Daw", each_thread<arrive<false>>, Flow::signal, 90});
    define("mbarrier.arrive.expect_tx.shared.b64",
           {"Daw", each_thread<arrive<true>>, Flow::signal, 90});
    for (const char* operands : {"Paw", "Paww"})  // the last is a time limit
        define("mbarrier.try_wait.parity.shared.b64",
               {operands, each_thread<try_wait>, Flow::stall, 90});

    for (std::string to : {".shared", ".shared::cluster"}) {
        std::string way = to + ".global.mbarrier::complete_tx::bytes";
        define("cp.async.bulk" + way, {"agwa", each_thread<load_linear>, Flow::plain, 90});
        define("cp.async.bulk.tensor.2d" + way, {"agwwa", each_thread<load_box>, Flow::plain, 90});
    }
    define("cp.async.bulk.global.shared.bulk_group",
           {"gaw", each_thread<store_linear>, Flow::plain, 90});
    define("cp.async.bulk.tensor.2d.global.shared.bulk_group",
           {"gwwa", each_thread<store_box>, Flow::plain, 90});
    define("cp.async.bulk.commit_group", {"", each_thread<commit_stores>, Flow::plain, 90});
    for (const char* name : {"cp.async.bulk.wait_group", "cp.async.bulk.wait_group.read"})
        define(name, {"i", each_thread<wait_for_stores>, Flow::plain, 90});
}
