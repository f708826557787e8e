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

// A copy is a list of 16-byte pieces of shared memory. Bytes past `inside` are outside the tensor.
struct Piece {
  char *shared, *global;
  u32 inside;
};
using Pieces = std::vector<Piece>;

Pieces linear_pieces(Thread thread, u32 shared, u64 global, u32 bytes) {
  thread.check(bytes % 16 == 0, "a bulk copy moves a multiple of 16 bytes");
  char* near = thread.at(Space::shared, shared, bytes, 16);
  char* far = thread.at(Space::global, global, bytes, 16);
  Pieces pieces;
  for (u32 done = 0; done < bytes; done += 16) pieces.push_back({near + done, far + done, 16});
  return pieces;
}

// The tensor map's address is at `map_arg`, and the box's coordinates follow it.
Pieces box_pieces(Thread thread, u32 shared, int map_arg) {
  TensorMap map;
  memcpy(&map, thread.at(Space::generic, thread.global(map_arg), 128, 64), sizeof map);
  thread.check(map.tag == TensorMap::ENCODED, "this is not an encoded tensor map");
  thread.check(map.rank == thread.op.variant, "the tensor map has another rank");
  s64 corner[5], counts[5], rows = 1;
  for (int d = 0; d < map.rank; d++) {
    corner[d] = s32(thread.value(map_arg + 2 + d));
    counts[d] = (map.box[d] + map.step[d] - 1) / map.step[d];
    if (d) rows *= counts[d];
  }
  s64 row_bytes = map.box[0] * map.element_bytes, first = corner[0] * map.element_bytes;
  s64 row_end = s64(map.size[0]) * map.element_bytes;
  thread.check(first % 16 == 0, "a box must start at a multiple of 16 bytes in its innermost dimension");
  thread.check(map.span == 16 || row_bytes == map.span, "a box narrower than its swizzle is not modelled");
  thread.at(Space::shared, shared, round_up(rows * row_bytes, map.span), 128);

  Pieces pieces;
  pieces.reserve(rows * row_bytes / 16);
  for (s64 row = 0; row < rows; row++) {
    u64 address = map.address;
    bool inside = true;
    for (s64 d = 1, rest = row; d < map.rank; rest /= counts[d++]) {
      s64 index = corner[d] + rest % counts[d] * map.step[d];
      inside &= index >= 0 && index < map.size[d];
      address += index * map.stride_bytes[d];
    }
    s64 low = std::max<s64>(first, 0), high = inside ? std::min(first + row_bytes, row_end) : 0;
    char* far = low < high ? thread.at(Space::global, address + low, high - low, 16) : nullptr;
    for (s64 at = first; at < first + row_bytes; at += 16, shared += 16) {
      u32 bytes = at < low ? 0 : std::clamp<s64>(high - at, 0, 16);
      char* near = thread.warp.block->shared.at(swizzled(shared, map.span));
      pieces.push_back({near, bytes ? far + (at - low) : nullptr, bytes});
    }
  }
  return pieces;
}

void start_load(Thread thread, Pieces pieces) {
  Block& block = *thread.warp.block;
  u32 address = thread.shared(thread.op.arg_count - 2);
  for (Piece& piece : pieces) {
    memset(piece.shared, POISON, 16);
    block.stored_at[(piece.shared - block.shared.host) / 16] = 0;
  }
  block.bulk_loads.push_back({address, [thread, address, pieces = std::move(pieces)] {
    for (const Piece& piece : pieces) {
      if (piece.inside == 16) {
        memcpy(piece.shared, piece.global, 16);
      } else {
        memset(piece.shared, 0, 16);
        std::copy_n(piece.global, piece.inside, piece.shared);
      }
    }
    Mbarrier& barrier = thread.mbarrier(address);
    barrier.bytes -= 16 * pieces.size();
    thread.check(barrier.bytes >= 0, "the copy brings more bytes than its mbarrier expects");
    barrier.settle();
  }});
}

void start_store(Thread thread, Pieces pieces) {
  for (Piece& piece : pieces)
    if (thread.warp.block->unfenced(piece.shared))
      fault(thread.warp, thread.op, thread.lane, LAUNCH_FAILED, MISSING_PROXY_FENCE);
  thread.warp.bulk_stores[thread.lane].add([pieces = std::move(pieces)] {
    for (const Piece& piece : pieces) std::copy_n(piece.shared, piece.inside, piece.global);
  });
}

void load_linear(Thread t) { start_load(t, linear_pieces(t, t.shared(0), t.global(2), t.value(4))); }
void store_linear(Thread t) { start_store(t, linear_pieces(t, t.shared(2), t.global(0), t.value(4))); }
void load_box(Thread t) { start_load(t, box_pieces(t, t.shared(0), 2)); }
void store_box(Thread t) {
  for (int d = 0; d < t.op.variant; d++)
    t.check(s32(t.value(2 + d)) >= 0, "a stored box cannot start at a negative coordinate");
  start_store(t, box_pieces(t, t.shared(2 + t.op.variant), 0));
}
void commit_stores(Thread t) { t.warp.bulk_stores[t.lane].committed++; }
void wait_for_stores(Thread t) { t.warp.bulk_stores[t.lane].wait(t.op.arg[0]); }

}  // namespace

void define_bulk_copies() {
  define("mbarrier.init.shared.b64", {"aw", each_thread<initialise>, Flow::plain, 80});
  define("mbarrier.inval.shared.b64", {"a", each_thread<invalidate>, Flow::plain, 80});
  define("mbarrier.expect_tx.shared.b64", {"aw", each_thread<expect_bytes>, Flow::plain, 90});
  define("mbarrier.arrive.shared.b64", {"Da", each_thread<arrive<false>>, Flow::signal, 80});
  define("mbarrier.arrive.shared.b64", {"Daw", each_thread<arrive<false>>, Flow::signal, 90});
  define("mbarrier.arrive.expect_tx.shared.b64", {"Daw", each_thread<arrive<true>>, Flow::signal, 90});
  for (const char* operands : {"Paw", "Paww"})  // the last is a time limit
    define("mbarrier.try_wait.parity.shared.b64", {operands, each_thread<try_wait>, Flow::stall, 90});

  for (u8 rank = 0; rank <= 5; rank++) {
    std::string name = rank ? format("cp.async.bulk.tensor.%dd", rank) : "cp.async.bulk", box(rank, 'w');
    for (std::string to : {".shared", ".shared::cluster"})
      define(name + to + ".global.mbarrier::complete_tx::bytes",
             rank ? Form{"ag" + box + "a", each_thread<load_box>, Flow::plain, 90, rank}
                  : Form{"agwa", each_thread<load_linear>, Flow::plain, 90});
    define(name + ".global.shared.bulk_group",
           rank ? Form{"g" + box + "a", each_thread<store_box>, Flow::plain, 90, rank}
                : Form{"gaw", each_thread<store_linear>, Flow::plain, 90});
  }
  define("cp.async.bulk.commit_group", {"", each_thread<commit_stores>, Flow::plain, 90});
  for (const char* name : {"cp.async.bulk.wait_group", "cp.async.bulk.wait_group.read"})
    define(name, {"i", each_thread<wait_for_stores>, Flow::plain, 90});
}
