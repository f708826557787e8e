// cuTensorMapEncodeTiled, as far as Triton's kernels need it: they qualify mbarrier and bulk
// copies.
#include "../machine/bulk.h"
#include "driver.h"

EXPORT cuTensorMapEncodeTiled(void* encoded, u32 type, u32 rank, u64 address, const s64* sizes,
                              const s64* strides, const u32* box, const u32* steps, u32 interleave,
                              u32 swizzle, u32, u32 fill) {
    constexpr u32 FLOAT16 = 6;  // CUtensorMapDataType
    return in_context(__func__, [&](Device& device) {
        require(device.card.capability >= 90, NOT_SUPPORTED,
                "tensor maps need compute capability 9.0");
        require(type == FLOAT16 && rank == 2 && steps[0] == 1 && steps[1] == 1 && !interleave &&
                    !fill && swizzle <= 3 && box[0] * 2 == 16u << swizzle,
                NOT_SUPPORTED,
                "only dense FP16 matrices, in boxes as wide as their swizzle, are modelled");
        require(address % 16 == 0 && strides[0] % 16 == 0, INVALID_VALUE,
                "rows must be aligned to 16 bytes");
        require(box[1] && box[1] <= 256, INVALID_VALUE, "a box has 1 to 256 rows");
        TensorMap map{TensorMap::ENCODED, 16u << swizzle, address,    2,     sizes[0] * 2,
                      sizes[1],           strides[0],     box[0] * 2, box[1]};
        memcpy(memset(encoded, 0, 128), &map, sizeof map);
    });
}
