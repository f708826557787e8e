// Activations and reductions. NaN passes through all of them: that is how the host learns of an
// FP16 overflow. Sums have one order, whatever the batch.
#pragma once
#include <cuda_fp16.h>

#include "ptx.cuh"

constexpr unsigned ALL_LANES = 0xFFFFFFFF;
constexpr float NORM_EPSILON = 1e-5f;

DEVICE float larger(float a, float b) {
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    return (a > b) | (a != a) ? a : b;
#endif
}

DEVICE float relu(float x) { return larger(x, 0.0f); }

DEVICE unsigned relu_as_halves(float2 pair) {
    unsigned halves;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.relu.f16x2.f32 %0, %1, %2;" : "=r"(halves) : "f"(pair.y), "f"(pair.x));
#else
    const half2 rounded = __floats2half2_rn(relu(pair.x), relu(pair.y));
    memcpy(&halves, &rounded, sizeof halves);
#endif
    return halves;
}

DEVICE float leaky_relu(float x) { return x < 0.0f ? 0.01f * x : x; }

DEVICE float sigmoid(float x) { return quick_reciprocal(1.0f + quick_exp2(-1.44269504f * x)); }

DEVICE float quick_tanh(float x) { return 2.0f * sigmoid(2.0f * x) - 1.0f; }

// Gates are [i, f, c, o]. Updates the cell and returns the output.
DEVICE float lstm_cell(float4 gates, float& cell) {
    cell = sigmoid(gates.y) * cell + sigmoid(gates.x) * quick_tanh(gates.z);
    return sigmoid(gates.w) * quick_tanh(cell);
}

DEVICE float warp_sum(float value) {
#pragma unroll
    for (int apart = 16; apart; apart /= 2) value += __shfl_xor_sync(ALL_LANES, value, apart);
    return value;
}

// Replaces each of a thread's values by its sum over the block.
template <int THREADS, int N>
DEVICE void block_sums(float (&values)[N]) {
    __shared__ float of_warp[N][THREADS / 32];
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < N; ++i) {
        const float sum = warp_sum(values[i]);
        if (lane == 0) of_warp[i][threadIdx.x / 32] = sum;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = warp_sum(lane < THREADS / 32 ? of_warp[i][lane] : 0.0f);
    __syncthreads();
}
