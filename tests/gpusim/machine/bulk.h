// What the driver, bulk copies and wgmma agree on.
#pragma once
#include "common.h"

// The simulator's contents of a CUtensorMap. Dimension 0 is the innermost.
struct TensorMap {
  static constexpr u32 ENCODED = 0x70616d74;
  u32 tag;
  u8 rank, element_bytes, span;  // span: the swizzle's width in bytes, 16 for none
  u64 address;
  u64 stride_bytes[5];
  u32 size[5], box[5], step[5];
};
static_assert(sizeof(TensorMap) <= 128);

// Swizzling permutes the 16-byte pieces of a span, by bits 7 and up of the shared address itself.
inline u32 swizzled(u32 address, u32 span) { return address ^ (address >> 3 & (span - 16)); }

constexpr char MISSING_PROXY_FENCE[] =
    "an asynchronous read of shared memory follows an ordinary store with no fence.proxy.async";
