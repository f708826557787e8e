// The address space that kernels see. An address is never a host pointer: its high bits number
// the allocation, so a bounds check is one table look-up, and the host cannot dereference it.
#pragma once
#include "common.h"

struct Region {
    char* host = nullptr;
    u64 start = 0;
    u64 bytes = 0;

    bool holds(u64 address, u64 size) const {
        return size <= bytes && address - start <= bytes - size;
    }
    char* at(u64 address) const { return host + (address - start); }
};

constexpr int REGION_SHIFT = 37;
// Generic addresses reach shared memory and the kernel's parameters through these windows.
constexpr u64 SHARED_WINDOW = u64(1) << REGION_SHIFT;
constexpr u64 PARAM_WINDOW = u64(2) << REGION_SHIFT;

u64 allocate_region(int device, u64 bytes);  // poisoned
void free_region(u64 start);
Region find_region(int device, u64 address);  // empty if the device has none there
std::string describe_miss(const Region& region, u64 address, u64 size);
