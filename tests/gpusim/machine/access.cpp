// Loads, stores, atomics and cp.async, each checked for bounds and alignment.
#include "vectors.h"
#include "warp.h"

namespace {

Region region_of(const Warp& warp, Space space, u64 address) {
    const Launch& launch = *warp.block->launch;
    u64 window = space == Space::generic ? address >> REGION_SHIFT << REGION_SHIFT : 0;
    Region shared = warp.block->shared;
    if (space == Space::shared || window == SHARED_WINDOW)
        return {shared.host, shared.start + window, shared.bytes};
    if (space == Space::local) return {warp.block->local.data(), 0, warp.block->local.size()};
    if (space == Space::param || window == PARAM_WINDOW)
        return {const_cast<char*>(launch.parameters.data()), window,
                launch.kernel->parameter_bytes};
    return find_region(launch.device, address);
}

template <class Address>
void locate_lanes(const Warp& warp, const Op& op, Mask lanes, Space space, const u32* arg,
                  u32 bytes, Pointers& to) {
    const Address* base = warp.reg<Address>(arg[0]);
    Address offset = s32(arg[1]);
    Region region = region_of(warp, space, Address(base[first_lane(lanes)] + offset));
    Address shift = offset - region.start, highest = 0, low_bits = 0;
    EVERY_LANE(lane) {
        Address at = (base[lane] + shift) & -Address((lanes & LANE_BIT[lane]) != 0);
        highest = at > highest ? at : highest;
        low_bits |= at;
        to[lane] = region.host + at;
    }
    // Otherwise there is a fault to report, or the lanes are in different allocations.
    if (!region.holds(region.start + highest, bytes) || low_bits & (bytes - 1))
        ACTIVE_LANES(lane, lanes)
            to[lane] = locate(warp, op, lane, space, Address(base[lane] + offset), bytes, bytes);
    if (warp.block->profile && space != Space::param)
        warp.block->profile->count(op, region.host == warp.block->shared.host, region.host,
                                   to.data(), lanes, bytes);
}

Space space_of(const Op& op) { return Space(op.variant); }

// Deals 32 rows of N words out into N columns. Compilers do not find these shuffles themselves.
template <int N, int STRIDE = VECTORS>
[[gnu::always_inline]] inline void deal(const Words* rows, Words* columns) {
    if constexpr (N == 1) {
        for (int v = 0; v < VECTORS; v++) columns[v] = rows[v];
    } else {
        Words even[N * VECTORS / 2], odd[N * VECTORS / 2];
#pragma GCC unroll 16
        for (int i = 0; i < N * VECTORS / 2; i++) {
            even[i] = __builtin_shuffle(rows[2 * i], rows[2 * i + 1], 2 * LANES);
            odd[i] = __builtin_shuffle(rows[2 * i], rows[2 * i + 1], 2 * LANES + 1);
        }
        deal<N / 2, 2 * STRIDE>(even, columns);
        deal<N / 2, 2 * STRIDE>(odd, columns + STRIDE);
    }
}

template <class T, int N>
void load(Warp& warp, const Op& op, Mask lanes) {
    alignas(64) Pointers from;
    locate(warp, op, lanes, space_of(op), op.arg + N, N * sizeof(T), from);
    alignas(64) T rows[32 * N];
    alignas(64) Lane<T> columns[N][32];
    for (int lane = 0; lane < 32; lane++) memcpy(rows + lane * N, from[lane], N * sizeof(T));
    if constexpr (sizeof(T) == 4)
        deal<N>(reinterpret_cast<Words*>(rows), reinterpret_cast<Words*>(columns));
    else
        EVERY_LANE(lane)
            for (int i = 0; i < N; i++) columns[i][lane] = rows[lane * N + i];
    for (int i = 0; i < N; i++)
        assign(warp, op.arg[i], lanes, [&](int lane) { return columns[i][lane]; });
}

void note_stores(Block& block, const Pointers& to, Mask lanes) {
    if (!block.stored_at.empty() &&
        u64(to[first_lane(lanes)] - block.shared.host) < block.shared.bytes)
        ACTIVE_LANES(lane, lanes) block.note_store(to[lane]);
}

template <class T, int N>
void store(Warp& warp, const Op& op, Mask lanes) {
    Pointers to;
    locate(warp, op, lanes, space_of(op), op.arg, N * sizeof(T), to);
    const Lane<T>* columns[N];
    for (int i = 0; i < N; i++) columns[i] = warp.reg<Lane<T>>(op.arg[2 + i]);
    alignas(64) T rows[32 * N];
    EVERY_LANE(lane)
        for (int i = 0; i < N; i++) rows[lane * N + i] = columns[i][lane];
    ACTIVE_LANES(lane, lanes) memcpy(to[lane], rows + lane * N, N * sizeof(T));
    note_stores(*warp.block, to, lanes);
}

// Serves atom, which returns the old value, and red, which does not.
template <u32 (*combine)(u32, u32)>
void atomic(Warp& warp, const Op& op, Mask lanes) {
    const u32* arg = op.arg + op.arg_count - 3;
    Pointers at;
    locate(warp, op, lanes, space_of(op), arg, 4, at);
    ACTIVE_LANES(lane, lanes) {
        u32* word = reinterpret_cast<u32*>(at[lane]);
        u32 old = __atomic_load_n(word, __ATOMIC_RELAXED), value = warp.reg(arg[2])[lane];
        // A block that runs alone takes only its share from a counter.
        if (const Launch& launch = *warp.block->launch; launch.first_block_only)
            value *= volume(launch.grid);
        while (!__atomic_compare_exchange_n(word, &old, combine(old, value), true, __ATOMIC_SEQ_CST,
                                            __ATOMIC_RELAXED))
            continue;
        if (arg != op.arg) warp.reg(op.arg[0])[lane] = old;
    }
    warp.block->events++;
}
u32 sum(u32 a, u32 b) { return a + b; }
u32 either(u32 a, u32 b) { return a | b; }
u32 unsigned_max(u32 a, u32 b) { return std::max(a, b); }
u32 signed_max(u32 a, u32 b) { return std::max(s32(a), s32(b)); }
u32 replace(u32, u32 b) { return b; }

// The destination is poison from now until the wait: on a card, the data may land at any time.
void start_copy(Warp& warp, const Op& op, Mask lanes) {
    AsyncCopy& copy = warp.copies.emplace_back();
    u32 bytes = copy.bytes = op.arg[4];
    if (bytes != 16 && (op.variant || (bytes != 4 && bytes != 8)))
        fault(warp, op, first_lane(lanes), ILLEGAL_INSTRUCTION,
              "cp.async cannot copy this many bytes");
    copy.lanes = lanes;
    copy.group = warp.copy_groups;
    const u32* sizes = op.arg_count > 5 ? warp.reg(op.arg[5]) : nullptr;
    Mask whole = 0, partial = 0;
    EVERY_LANE(lane) {
        u32 size = copy.source_bytes[lane] = sizes ? sizes[lane] : bytes;
        whole |= size == bytes ? LANE_BIT[lane] : 0;
        partial |= size != bytes && size ? LANE_BIT[lane] : 0;
    }
    locate(warp, op, lanes, Space::shared, op.arg, bytes, copy.to);
    if (whole & lanes) locate(warp, op, whole & lanes, Space::global, op.arg + 2, bytes, copy.from);
    ACTIVE_LANES(lane, partial & lanes) {
        if (sizes[lane] > bytes)
            fault(warp, op, lane, ILLEGAL_INSTRUCTION, "src-size is larger than cp-size");
        u64 address = warp.reg<u64>(op.arg[2])[lane] + s32(op.arg[3]);
        copy.from[lane] = locate(warp, op, lane, Space::global, address, sizes[lane], bytes);
    }
    ACTIVE_LANES(lane, lanes)
        bytes == 16 ? memset(copy.to[lane], POISON, 16) : memset(copy.to[lane], POISON, bytes);
}

void commit_copies(Warp& warp, const Op&, Mask lanes) {
    EVERY_LANE(lane) warp.copy_groups[lane] += (lanes & LANE_BIT[lane]) != 0;
}

void land_copies(Warp& warp, Mask lanes, u32 allowed_groups) {
    for (AsyncCopy& copy : warp.copies) {
        Mask due = 0;
        EVERY_LANE(lane)
            due |= copy.group[lane] + allowed_groups < warp.copy_groups[lane] ? LANE_BIT[lane] : 0;
        due &= lanes & copy.lanes;
        if (!due) continue;
        copy.lanes &= ~due;
        ACTIVE_LANES(lane, due) {
            u32 size = copy.source_bytes[lane];
            if (size == 16) {
                memcpy(copy.to[lane], copy.from[lane], 16);
            } else {
                memset(copy.to[lane], 0, copy.bytes);
                if (size) memcpy(copy.to[lane], copy.from[lane], size);
            }
        }
        note_stores(*warp.block, copy.to, due);
    }
    auto landed = [](const AsyncCopy& copy) { return !copy.lanes; };
    warp.copies.erase(std::remove_if(warp.copies.begin(), warp.copies.end(), landed),
                      warp.copies.end());
}

constexpr std::pair<const char*, Space> SPACES[] = {{"", Space::generic},
                                                    {".global", Space::global},
                                                    {".shared", Space::shared},
                                                    {".param", Space::param},
                                                    {".local", Space::local}};

char address_letter(Space space) {
    return space == Space::generic || space == Space::global ? 'g' : 'a';
}

[[gnu::noinline]] void define_access(std::string type, int count, char letter, Handler load,
                                     Handler store) {
    if (count > 1) type = ".v" + std::to_string(count) + type;
    for (auto [name, space] : SPACES) {
        std::string written = std::string(count, toupper(letter)) + address_letter(space);
        define("ld" + (name + type), {written, load, Flow::plain, 75, u8(space)});
        define("ld.volatile" + (name + type), {written, load, Flow::poll, 75, u8(space)});
        if (space != Space::param)
            define("st" + (name + type), {address_letter(space) + std::string(count, letter), store,
                                          Flow::plain, 75, u8(space)});
    }
}

template <class T>
void define_accesses(std::initializer_list<const char*> types) {
    using Bits = std::make_unsigned_t<T>;
    char letter = sizeof(T) == 8 ? 'd' : 'w';
    for (const char* type : types) {
        define_access(type, 1, letter, load<T, 1>, store<Bits, 1>);
        define_access(type, 2, letter, load<T, 2>, store<Bits, 2>);
        if constexpr (sizeof(T) < 8) define_access(type, 4, letter, load<T, 4>, store<Bits, 4>);
    }
}

}  // namespace

char* locate(const Warp& warp, const Op& op, int lane, Space space, u64 address, u64 bytes,
             u32 alignment) {
    Region region = region_of(warp, space, address);
    if (region.holds(address, bytes) && address % alignment == 0) return region.at(address);
    std::string where = region.host == warp.block->shared.host ? "shared memory " : "";
    if (!region.holds(address, bytes))
        fault(warp, op, lane, ILLEGAL_ADDRESS, where + describe_miss(region, address, bytes));
    fault(warp, op, lane, MISALIGNED_ADDRESS,
          where + format("address %#lx is not a multiple of %u", address, alignment));
}

void locate(const Warp& warp, const Op& op, Mask lanes, Space space, const u32* arg, u32 bytes,
            Pointers& to) {
    (address_letter(space) == 'a' ? locate_lanes<u32> : locate_lanes<u64>)(warp, op, lanes, space,
                                                                           arg, bytes, to);
}

void define_loads_and_stores() {
    define_accesses<u8>({".u8", ".b8"});
    define_accesses<s8>({".s8"});
    define_accesses<u16>({".u16", ".b16"});
    define_accesses<s16>({".s16"});
    define_accesses<u32>({".u32", ".s32", ".b32", ".f32"});
    define_accesses<u64>({".u64", ".s64", ".b64"});

    const std::pair<std::string, Handler> atomics[] = {
        {".add.u32", atomic<sum>},        {".add.s32", atomic<sum>},
        {".or.b32", atomic<either>},      {".max.u32", atomic<unsigned_max>},
        {".max.s32", atomic<signed_max>}, {".exch.b32", atomic<replace>}};
    for (auto& [operation, run] : atomics)
        for (auto [name, space] : SPACES) {
            if (space == Space::param || space == Space::local) continue;
            define("atom" + (name + operation),
                   {{'W', address_letter(space), 'w'}, run, Flow::plain, 75, u8(space)});
            define("red" + (name + operation),
                   {{address_letter(space), 'w'}, run, Flow::plain, 75, u8(space)});
        }

    for (const char* operands : {"agi", "agiw"}) {
        define("cp.async.shared.global", {operands, start_copy, Flow::plain, 80});
        define("cp.async.cg.shared.global", {operands, start_copy, Flow::plain, 80, 1});
    }
    define("prefetch.global.L2", {"g", [](Warp&, const Op&, Mask) {}});
    define("cp.async.commit_group", {"", commit_copies, Flow::plain, 80});
    auto wait_group = [](Warp& warp, const Op& op, Mask lanes) {
        land_copies(warp, lanes, op.arg[0]);
    };
    auto wait_all = [](Warp& warp, const Op& op, Mask lanes) {
        commit_copies(warp, op, lanes);
        land_copies(warp, lanes, 0);
    };
    define("cp.async.wait_group", {"i", wait_group, Flow::plain, 80});
    define("cp.async.wait_all", {"", wait_all, Flow::plain, 80});
}
