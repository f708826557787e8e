// Changes the element type of planes, where a boundary in one precision meets one in the other.
// Grid (rows / 256, channels / 8), one thread for 8 channels of a row.
#include "planes.cuh"

template <class From, class To>
DEVICE void convert(const From* from, To* to, int stride) {
    const int row = blockIdx.x * ROW_THREADS + threadIdx.x;
    if (row >= stride) return;
    float values[8];
    load_octet(values, from, stride, row, blockIdx.y);
    store_octet(to, stride, row, blockIdx.y, values);
}

extern "C" __global__ void to_fp16(const float* from, half* to, int stride) {
    convert(from, to, stride);
}

extern "C" __global__ void to_fp32(const half* from, float* to, int stride) {
    convert(from, to, stride);
}

// From 8 bits, whose step is `scale`. A thread takes half a unit.
extern "C" __global__ void from_int8(const uint2* from, half* to, int stride, float scale) {
    const int row = blockIdx.x * ROW_THREADS + threadIdx.x, octet = blockIdx.y;
    if (row >= stride) return;
    const uint2 bytes = from[(octet / 2 * stride + row) * 2 + octet % 2];
    float values[8];
#pragma unroll
    for (int i = 0; i < 8; ++i)
        values[i] = (whole_byte(i < 4 ? bytes.x : bytes.y, i % 4) - WHOLE) * scale;
    store_octet(to, stride, row, octet, values);
}
