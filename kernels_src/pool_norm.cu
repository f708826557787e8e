// Max-pool 3, instance norm and leaky ReLU.
//   input planes f32, 3 x length rows a window  ->  output planes, length rows a window
// Grid (2 x windows, channels / 8). A block keeps 4 channels of a window in registers, so it reads
// them once; the block beside it writes the rest of the same FP16 units, while they are in L2.
// After the sinc convolution, windows overlap in the input, and each applies its own waveform
// norm and the absolute value first.
#include "maths.cuh"
#include "planes.cuh"

struct PoolNormArguments {
    const float4* input;
    const float *weight, *bias;
    Real* output;
    // For the sinc convolution, or else null.
    const int* starts;  // in seconds
    const float2* wave_norms;
    const float4* filter_sums;
    int input_stride, input_window_rows, output_stride, output_window_rows, output_step_rows,
        length;
};

extern "C" __global__ void __launch_bounds__(NORM_THREADS, 1) pool_norm(const PoolNormArguments a) {
    constexpr int STEPS = (SINC_FRAMES + NORM_THREADS - 1) / NORM_THREADS;
    const int window = blockIdx.x / 2, plane = 2 * blockIdx.y + blockIdx.x % 2;
    const bool sinc = a.starts;
    const int first_row =
        sinc ? a.starts[window] * (SAMPLE_RATE / SINC_STRIDE) : window * a.input_window_rows;
    const float4* rows = a.input + (plane * a.input_stride + first_row);
    const float2 wave_norm = sinc ? a.wave_norms[window] : float2{};
    const float4 filter_sums = sinc ? a.filter_sums[plane] : float4{};

    const auto largest = [&](float x, float y, float z, float filter_sum) {
        const auto of = [&](float v) {
            return sinc ? fabsf(fmaf(v, wave_norm.x, filter_sum * wave_norm.y)) : v;
        };
        return larger(larger(of(x), of(y)), of(z));
    };
    const auto pool = [&](int t) {
        const float4 x = rows[3 * t], y = rows[3 * t + 1], z = rows[3 * t + 2], s = filter_sums;
        return make_float4(largest(x.x, y.x, z.x, s.x), largest(x.y, y.y, z.y, s.y),
                           largest(x.z, y.z, z.z, s.z), largest(x.w, y.w, z.w, s.w));
    };
    const auto time = [](int step) { return static_cast<int>(step * NORM_THREADS + threadIdx.x); };

    // The statistics are of the distance from the first value, so constant input has none.
    const float4 first = pool(0);
    float pooled[STEPS][4], sums[4] = {}, squares[4] = {};
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
        // Threads past the end take the first value again: with no branch, all loads are in flight.
        const float4 value = pool(time(step) < a.length ? time(step) : 0);
        pooled[step][0] = value.x - first.x, pooled[step][1] = value.y - first.y;
        pooled[step][2] = value.z - first.z, pooled[step][3] = value.w - first.w;
#pragma unroll
        for (int c = 0; c < 4; ++c) sums[c] += pooled[step][c];
    }
    block_sums<NORM_THREADS>(sums);
    const float share = 1.0f / a.length;
#pragma unroll
    for (int i = 0; i < 4 * STEPS; ++i) {
        float& value = pooled[i / 4][i % 4];
        value = time(i / 4) < a.length ? value - sums[i % 4] * share : 0.0f;
        squares[i % 4] += value * value;
    }
    block_sums<NORM_THREADS>(squares);

    float scale[4], bias[4];
#pragma unroll
    for (int c = 0; c < 4; ++c) {
        scale[c] = a.weight[4 * plane + c] * rsqrtf(squares[c] * share + NORM_EPSILON);
        bias[c] = a.bias[4 * plane + c];
    }
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
        if (time(step) >= a.length) break;
        const auto out = [&](int c) { return leaky_relu(pooled[step][c] * scale[c] + bias[c]); };
        const int row = window * a.output_window_rows + time(step) * a.output_step_rows;
        store_quad(element(a.output, a.output_stride, row, 4 * plane),
                   make_float4(out(0), out(1), out(2), out(3)));
    }
}
