// A speaker model's first convolution, 3x3 from one channel, with ReLU.
//   features [images, frames, 80] f32  ->  image planes, 32 channels
// One thread a pixel: with 9 terms a sum, the stores cost more than the arithmetic.
#include "maths.cuh"
#include "planes.cuh"

// By value, as constant memory. Taps are [time, mel].
struct Stem {
    float weight[STEM_CHANNELS][9], bias[STEM_CHANNELS];
};

extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    stem(const float* features, Real* output, int stride, int rows, int parities,
         const ImageGrid grid, const Stem layer) {
    const int row = blockIdx.x * ROW_THREADS + threadIdx.x;
    if (row >= rows) return;
    const Pixel pixel(grid, row);
    const int to = parities > 1 ? pixel.split(grid, parities, stride) : row;
    float x[9];
#pragma unroll
    for (int tap = 0; tap < 9; ++tap) {
        const unsigned time = pixel.time + tap / 3 - 1, mel = pixel.column + tap % 3 - 2;
        const bool inside = pixel.real && time < grid.real_lines && mel < MELS;
        x[tap] = inside ? features[(pixel.image * grid.real_lines + time) * MELS + mel] : 0.0f;
    }
#pragma unroll
    for (int octet = 0; octet < STEM_CHANNELS / 8; ++octet) {
        float sums[8];
#pragma unroll
        for (int c = 0; c < 8; ++c) {
            float sum = layer.bias[8 * octet + c];
#pragma unroll
            for (int tap = 0; tap < 9; ++tap) sum += x[tap] * layer.weight[8 * octet + c][tap];
            sums[c] = pixel.real ? relu(sum) : 0.0f;
        }
        const int pair = 8 * octet / (2 * UNIT<Real>);
        store_octet(output, stride, to + pair * (parities - 1) * 2 * stride, octet, sums);
    }
}
