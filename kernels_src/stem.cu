// A speaker model's first convolution, 3x3 from one channel, with ReLU.
//   features [images, frames, 80] f32  ->  image planes, 32 channels
// One thread a pixel: with 9 terms a sum, the stores cost more than the arithmetic.
#include "maths.cuh"
#include "planes.cuh"

// By value, as constant memory. Taps are [time, mel].
struct Stem {
    float weight[STEM_CHANNELS][9], bias[STEM_CHANNELS];
};

// In 8 bits the features are cut to few enough steps that every sum is exact.
DEVICE float feature(float x) {
    if (sizeof(Real) > 1) return x;
    constexpr float LIMIT = FEATURE_LIMIT, MAGIC = WHOLE * FEATURE_STEP;
    return __fadd_rn(fminf(fmaxf(x, -LIMIT), LIMIT), MAGIC) - MAGIC;
}

// The ReLU of as many sums as fill a word.
DEVICE unsigned relu_word(const float (&sums)[1]) { return __float_as_uint(relu(sums[0])); }

DEVICE unsigned relu_word(const float (&sums)[2]) { return relu_as_halves({sums[0], sums[1]}); }

DEVICE unsigned relu_word(const float (&sums)[4]) {
    const float bytes[4] = {saturated(sums[0]), saturated(sums[1]), saturated(sums[2]),
                            saturated(sums[3])};
    return low_bytes(bytes);
}

extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    stem(const float* features, uint4* output, int stride, int rows, int parities,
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
        x[tap] = feature(x[tap]);
    }
#pragma unroll
    for (int plane = 0; plane < STEM_CHANNELS / UNIT<Real>; ++plane) {
        unsigned words[4];
#pragma unroll
        for (int word = 0; word < 4; ++word) {
            float sums[UNIT<Real> / 4];
#pragma unroll
            for (int i = 0; i < UNIT<Real> / 4; ++i) {
                const int c = (4 * plane + word) * UNIT<Real> / 4 + i;
                sums[i] = layer.bias[c];
#pragma unroll
                for (int tap = 0; tap < 9; ++tap) sums[i] += x[tap] * layer.weight[c][tap];
            }
            words[word] = relu_word(sums) & -pixel.real;
        }
        output[(plane / 2 * 2 * parities + plane % 2) * stride + to] =
            make_uint4(words[0], words[1], words[2], words[3]);
    }
}
