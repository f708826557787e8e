// One LSTM layer's recurrence on tensor cores, with the recurrent matrix in registers.
//   gates planes f16 and bias f32, 1024 channels: direction x 512 + unit x 4 + [i, f, c, o]
//   recurrent [2, 512, 128] f16, rows in that order  ->  output planes f16, 256 channels
// Row time x step_rows + window. Grid (windows / 8, 2 directions), 512 threads: blocks share
// nothing. The matrix is mma's left operand and 8 windows are its columns, so that lane l of warp w
// ends with all four gates of unit 8w + l / 4 for windows l % 4 and l % 4 + 4.
// The bias is added here: rounded with the gates, it would make the same error at every step.
#include "maths.cuh"
#include "planes.cuh"

constexpr float LOG2_E = 1.44269504f;
// Gates come three steps ahead: a step is shorter than a trip to device memory.
constexpr int GATE_SLOTS = 4;

// 2^x, kept small enough that three of them multiply without overflow. NaN passes.
DEVICE float decay(float x) {
#if __CUDA_ARCH__ >= 800
    asm("min.NaN.f32 %0, %0, 0f42200000;" : "+f"(x));
    return quick_exp2(x);
#else
    return quick_exp2(x > 40.0f ? 40.0f : x);
#endif
}

// As lstm_cell, from each gate's e^-x, or e^-2x for c. The special-function units bound a step, so
// the fractions share their reciprocals.
DEVICE float cell_from_decays(const float (&e)[4], float& cell) {
    const float forget = 1.0f + e[1], rest = (1.0f + e[0]) * (1.0f + e[2]);
    cell = (cell * rest + (1.0f - e[2]) * forget) * quick_reciprocal(forget * rest);
    const float own = decay(-2.0f * LOG2_E * cell);
    return (1.0f - own) * quick_reciprocal((1.0f + e[3]) * (1.0f + own));
}

extern "C" __global__ void __launch_bounds__(4 * HIDDEN, 1)
    lstm(const uint4* gates, const float* bias, const unsigned* recurrent, unsigned* output,
         int stride, int step_rows, int length) {
    __shared__ uint4 hidden[2][HIDDEN / 8 * LSTM_BLOCK_WINDOWS];  // [plane, window], in turn
    __shared__ uint4 waiting[GATE_SLOTS][4 * HIDDEN];             // [plane, window], in turn
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, backward = blockIdx.y;
    const int unit = backward * HIDDEN + threadIdx.x / 4, pair = lane % 4;

    unsigned weights[2][HIDDEN / 16][4];
#pragma unroll
    for (int gate = 0; gate < 4; ++gate) {
#pragma unroll
        for (int k = 0; k < HIDDEN / 8; ++k)
            weights[gate / 2][k / 2][k % 2 * 2 + gate % 2] =
                recurrent[(unit * 4 + gate) * (HIDDEN / 2) + 4 * k + pair];
    }

    const int first_row = backward * (length - 1) * step_rows + blockIdx.x * LSTM_BLOCK_WINDOWS;
    const int advance = backward ? -step_rows : step_rows;
    // Odd planes wait with their windows' halves exchanged, which keeps readers in different banks.
    const int plane = threadIdx.x / 8, exchange = plane % 2 * 4;
    gates += (backward * HIDDEN / 2 + plane) * stride + first_row + (lane % 8 ^ exchange);
    output += 4ll * (unit / 8 * stride + first_row) + lane;
    reinterpret_cast<unsigned*>(hidden[0])[threadIdx.x] = 0;
    // Columns 2p and 2p + 1 are windows p and p + 4.
    const int column_unit = lane / 8 * 8 + lane % 8 / 2 + lane % 2 * 4;
    float cells[2] = {}, scales[4], shifts[4];
#pragma unroll
    for (int gate = 0; gate < 4; ++gate) {
        scales[gate] = gate == 2 ? -2.0f * LOG2_E : -LOG2_E;
        shifts[gate] = scales[gate] * bias[4 * unit + gate];
    }
#pragma unroll
    for (int step = 0; step < GATE_SLOTS - 1; ++step, gates += advance) {
        if (step < length) copy_16_bytes(&waiting[step][threadIdx.x], gates);
        commit_copies();
    }
    wait_for_older_copies<GATE_SLOTS - 2>();
    __syncthreads();

#pragma unroll GATE_SLOTS
    for (unsigned step = 0; step < length; ++step, gates += advance, output += 4 * advance) {
        uint4* slot = &waiting[(step + GATE_SLOTS - 1) % GATE_SLOTS][threadIdx.x];
        const bool more = step + GATE_SLOTS - 1 < length;
#if __CUDA_ARCH__ >= 800
        if (more) copy_16_bytes(slot, gates);
#else
        uint4 ahead;
        if (more) ahead = *gates;
#endif
        float sums[2][4];
#pragma unroll
        for (int j = 0; j < 2; ++j) {
            const uint4* both = &waiting[step % GATE_SLOTS][8 * plane + pair + (4 * j ^ exchange)];
            const uint2 mine = reinterpret_cast<const uint2*>(both)[unit % 2];
#pragma unroll
            for (int i = 0; i < 2; ++i) {
                const float2 two = load_pair(reinterpret_cast<const half*>(&mine) + 2 * i);
                sums[i][j] = two.x, sums[i][2 + j] = two.y;
            }
        }
#pragma unroll
        for (int k = 0; k < HIDDEN / 16; k += 2) {
            unsigned h[4];
            load_matrices(h, hidden[step % 2] + 16 * k + column_unit);
#pragma unroll
            for (int i = 0; i < 4; ++i)
                mma_16x8x16(sums[i % 2], weights[i % 2][k + i / 2], h[i / 2 * 2], h[i / 2 * 2 + 1]);
        }
        uint4* next = hidden[1 - step % 2];
#pragma unroll
        for (int j = 0; j < 2; ++j) {
            float decays[4];
#pragma unroll
            for (int gate = 0; gate < 4; ++gate)
                decays[gate] = decay(sums[gate / 2][gate % 2 * 2 + j] * scales[gate] + shifts[gate]);
            reinterpret_cast<half*>(next + warp * LSTM_BLOCK_WINDOWS + pair + 4 * j)[lane / 4] =
                __float2half(cell_from_decays(decays, cells[j]));
        }
#if __CUDA_ARCH__ < 800
        *slot = ahead;
#endif
        commit_copies();
        wait_for_older_copies<GATE_SLOTS - 2>();
        __syncthreads();
        *output = reinterpret_cast<unsigned*>(next)[threadIdx.x];
    }
}
