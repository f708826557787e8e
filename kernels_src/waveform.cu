// What the sinc convolution needs of the samples. Both kernels first take off `levels` [seconds],
// each stretch's DC offset: the waveform norm would remove it anyway, and it costs precision.
#include "maths.cuh"
#include "planes.cuh"

// Rows of 10 samples, so that stride 10 with 251 taps is stride 1 with 26.
//   waveform [rows x 10] f32  ->  planes [rows, 16 floats or 32 halves]
// Halves are [high, low, high], to meet filters that are [high, high, low]. One thread a row.
extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    wave_rows(const float* waveform, const float* levels, Real* planes, int stride, int rows) {
    const int row = blockIdx.x * ROW_THREADS + threadIdx.x;
    if (row >= rows) return;
    const float level = levels[row / (SAMPLE_RATE / SINC_STRIDE)];
    float values[sizeof(Real) == 2 ? 4 : 2][8] = {};
    const auto put = [&](int channel, float value) { values[channel / 8][channel % 8] = value; };
#pragma unroll
    for (int i = 0; i < SINC_STRIDE; ++i) {
        const float2 pair = load_pair(waveform + row * SINC_STRIDE + i / 2 * 2);
        const float sample = ((i % 2 ? pair.y : pair.x) - level) * SINC_GAIN;
        put(i, sample);
        if constexpr (sizeof(Real) == 2) {
            put(SINC_STRIDE + i, sample - __half2float(__float2half(sample)));
            put(2 * SINC_STRIDE + i, sample);
        }
    }
#pragma unroll
    for (int octet = 0; octet < sizeof values / 32; ++octet)
        store_octet(planes, stride, row, octet, values[octet]);
}

// Each window's waveform norm, as the scale and shift to apply after the convolution.
//   waveform, starts [windows] in seconds  ->  norms [windows, 2] f32
// One block a window.
extern "C" __global__ void __launch_bounds__(NORM_THREADS)
    wave_norms(const float* waveform, const float* levels, const int* starts, float2* norms,
               float weight, float bias) {
    const int start = starts[blockIdx.x];
    const float4* samples = reinterpret_cast<const float4*>(waveform + start * SAMPLE_RATE);
    const float level = levels[start];
    const auto average = [&](auto of) {
        float sum[1] = {};
#pragma unroll 4
        for (int i = threadIdx.x; i < WINDOW_SAMPLES / 4; i += NORM_THREADS) {
            const float4 x = samples[i];
            sum[0] += (of(x.x - level) + of(x.y - level)) + (of(x.z - level) + of(x.w - level));
        }
        block_sums<NORM_THREADS>(sum);
        return sum[0] / WINDOW_SAMPLES;
    };
    const float mean = average([](float x) { return x; });
    const float variance = average([&](float x) { return (x - mean) * (x - mean); });
    const float scale = weight / sqrtf(variance + NORM_EPSILON);
    if (threadIdx.x == 0)
        norms[blockIdx.x] = make_float2(scale / (SINC_GAIN * SINC_GAIN), bias - scale * mean);
}
