// What the driver, bulk copies and wgmma agree on.
#pragma once
#include "common.h"

// The simulator's contents of a CUtensorMap, which is always of two dimensions.
struct TensorMap {
    static constexpr u32 ENCODED = 0x70616d74;
    u32 tag;
    u32 span;  // the swizzle's width in bytes, 16 for none
    u64 address;
    s64 element_bytes, row_bytes, rows, stride_bytes, box_row_bytes, box_rows;
};
static_assert(sizeof(TensorMap) <= 128);

// Swizzling permutes the 16-byte pieces of a span, by bits 7 and up of the shared address itself.
inline u32 swizzled(u32 address, u32 span) { return address ^ (address >> 3 & (span - 16)); }

constexpr char MISSING_PROXY_FENCE[] =
    "an asynchronous read of shared memory follows an ordinary store with no fence.proxy.async";
