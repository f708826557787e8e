#include "memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <mutex>

namespace {

constexpr u32 FIRST_SLOT = 3, SLOTS = 1 << 16;
// Room to recognise a negative index, and no more alignment than the real allocator gives.
constexpr u64 START_IN_SLOT = (u64(1) << 32) + 512;
constexpr u64 CHUNK_BYTES = 4 << 20;

struct Slot {
    std::atomic<int> owner;  // the device plus one, or 0 while free
    char* host;
    u64 bytes;
} slots[SLOTS];

// Large allocations map one poisoned chunk many times, copy-on-write, and cost only what is used.
char* poisoned_memory(u64 bytes) {
    if (bytes < CHUNK_BYTES) {
        u64 padded = round_up(bytes, 64);
        return static_cast<char*>(memset(aligned_alloc(64, padded), POISON, padded));
    }
    static int chunk = [] {
        int file = memfd_create("gpusim-poison", MFD_CLOEXEC);
        std::string poison(CHUNK_BYTES, char(POISON));
        require(write(file, poison.data(), CHUNK_BYTES) == CHUNK_BYTES, OUT_OF_MEMORY, "no memfd");
        return file;
    }();
    auto map = [](char* at, u64 size, int flags, int file) {
        void* host =
            mmap(at, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE | flags, file, 0);
        require(host != MAP_FAILED, OUT_OF_MEMORY, "the host is out of memory");
        return static_cast<char*>(host);
    };
    char* host = map(nullptr, round_up(bytes, CHUNK_BYTES), MAP_ANONYMOUS, -1);
    for (u64 done = 0; done < bytes; done += CHUNK_BYTES)
        map(host + done, CHUNK_BYTES, MAP_FIXED, chunk);
    return host;
}

}  // namespace

// Slots are taken in rotation, so a freed address stays invalid for a long time.
u64 allocate_region(int device, u64 bytes) {
    static std::mutex mutex;
    static u32 next = 0;
    std::lock_guard lock(mutex);
    for (u32 tried = 0; tried < SLOTS; tried++) {
        u64 index = FIRST_SLOT + next++ % (SLOTS - FIRST_SLOT);
        Slot& slot = slots[index];
        if (slot.owner) continue;
        slot.host = poisoned_memory(bytes);
        slot.bytes = bytes;
        slot.owner = device + 1;
        return (index << REGION_SHIFT) + START_IN_SLOT;
    }
    throw Error{OUT_OF_MEMORY, "too many allocations"};
}

void free_region(u64 start) {
    Slot& slot = slots[start >> REGION_SHIFT];
    if (slot.bytes < CHUNK_BYTES) free(slot.host);
    else munmap(slot.host, round_up(slot.bytes, CHUNK_BYTES));
    slot.owner = 0;
}

Region find_region(int device, u64 address) {
    u64 index = address >> REGION_SHIFT;
    if (index >= SLOTS || slots[index].owner != device + 1) return {};
    return {slots[index].host, (index << REGION_SHIFT) + START_IN_SLOT, slots[index].bytes};
}

std::string describe_miss(const Region& region, u64 address, u64 size) {
    if (!region.host)
        return format("out of bounds: %#lx is not in an allocation of this device", address);
    return format("out of bounds: %lu bytes at offset %ld of %lu", size,
                  s64(address - region.start), region.bytes);
}
