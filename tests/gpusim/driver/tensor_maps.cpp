// cuTensorMapEncodeTiled, with the checks that the driver's manual lists.
#include "../machine/bulk.h"
#include "driver.h"

EXPORT cuTensorMapEncodeTiled(void* encoded, u32 type, u32 rank, u64 address, const u64* sizes, const u64* strides,
                              const u32* box, const u32* steps, u32 interleave, u32 swizzle, u32 l2_promotion,
                              u32 fill) {
  constexpr u8 ELEMENT_BYTES[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4};  // by CUtensorMapDataType
  return in_context(__func__, [&](Device& device) {
    auto check = [](bool condition, const char* cause) { require(condition, INVALID_VALUE, cause); };
    require(device.card.capability >= 90, NOT_SUPPORTED, "tensor maps need compute capability 9.0");
    require(!interleave && !fill && type < sizeof ELEMENT_BYTES, NOT_SUPPORTED,
            "interleaving, NaN fill and TF32 are not modelled");
    check(uintptr_t(encoded) % 64 == 0, "the tensor map must be aligned to 64 bytes");
    check(rank >= 1 && rank <= 5, "the rank must be 1 to 5");
    check(address && address % 16 == 0, "the tensor must be aligned to 16 bytes");
    check(swizzle <= 3 && l2_promotion <= 3, "unknown swizzle or L2 promotion");
    TensorMap map{TensorMap::ENCODED, u8(rank), ELEMENT_BYTES[type], u8(16 << swizzle), address};
    for (u32 d = 0; d < rank; d++) {
      check(sizes[d] && sizes[d] <= UINT32_MAX, "a dimension must be 1 to 2^32 - 1");
      check(box[d] && box[d] <= 256, "a box dimension must be 1 to 256");
      check(steps[d] && steps[d] <= 8, "an element stride must be 1 to 8");
      map.size[d] = sizes[d];
      map.box[d] = box[d];
      map.step[d] = d ? steps[d] : 1;  // the hardware has no stride in dimension 0
      if (!d) continue;
      check(strides[d - 1] % 16 == 0 && strides[d - 1] >> 40 == 0, "a stride must be a multiple of 16 below 2^40");
      map.stride_bytes[d] = strides[d - 1];
    }
    u32 row_bytes = box[0] * map.element_bytes;
    check(row_bytes % 16 == 0, "the box's innermost dimension must be a multiple of 16 bytes");
    check(!swizzle || row_bytes <= map.span, "the box's innermost dimension must fit the swizzle");
    memcpy(memset(encoded, 0, 128), &map, sizeof map);
  });
}
