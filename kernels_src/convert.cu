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
