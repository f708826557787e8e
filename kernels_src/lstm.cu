// One LSTM layer's recurrence on tensor cores, with the recurrent matrix in registers.
//   gates planes f32, 1024 channels: direction x 512 + unit x 4 + [i, f, c, o]
//   recurrent [2, 512, 128] f16, rows in that order  ->  output planes f16, 256 channels
// Row time x step_rows + window. Grid (windows / 8, 2 directions), 512 threads: blocks share
// nothing. The matrix is mma's left operand and 8 windows are its columns, so that lane l of warp w
// ends with all four gates of unit 8w + l / 4 for windows l % 4 and l % 4 + 4.
#include "maths.cuh"
#include "planes.cuh"

extern "C" __global__ void __launch_bounds__(4 * HIDDEN, 1)
    lstm(const float4* gates, const unsigned* recurrent, unsigned* output, int gates_stride,
         int output_stride, int step_rows, int length) {
    __shared__ uint4 hidden[2][HIDDEN / 8 * LSTM_BLOCK_WINDOWS];  // [plane, window], in turn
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
    gates += unit * gates_stride + first_row + pair;
    output += 4ll * (unit / 8 * output_stride + first_row) + lane;
    reinterpret_cast<unsigned*>(hidden[0])[threadIdx.x] = 0;
    // Columns 2p and 2p + 1 are windows p and p + 4, so that four lanes load whole sectors.
    const int column_unit = lane / 8 * 8 + lane % 8 / 2 + lane % 2 * 4;
    float cells[2] = {};
    // Gates are loaded two steps ahead: a step is shorter than a trip to device memory.
    float4 ahead[2][2];
    const auto load = [&](int step, float4(&to)[2]) {
        if (step < length) to[0] = gates[0], to[1] = gates[4];
        gates += advance;
    };
    load(0, ahead[0]), load(1, ahead[1]);
    __syncthreads();

#pragma unroll 1
    for (int even = 0; even < length; even += 2) {
#pragma unroll
        for (int odd = 0; odd < 2; ++odd) {
            if (even + odd == length) return;
            const float4 left = ahead[odd][0], right = ahead[odd][1];
            float sums[2][4] = {{left.x, right.x, left.y, right.y},
                                {left.z, right.z, left.w, right.w}};
            load(even + odd + 2, ahead[odd]);
#pragma unroll
            for (int k = 0; k < HIDDEN / 16; k += 2) {
                unsigned h[4];
                load_matrices(h, hidden[odd] + 16 * k + column_unit);
#pragma unroll
                for (int i = 0; i < 4; ++i)
                    mma_16x8x16(sums[i % 2], weights[i % 2][k + i / 2], h[i / 2 * 2],
                                h[i / 2 * 2 + 1]);
            }
            uint4* next = hidden[1 - odd];
#pragma unroll
            for (int j = 0; j < 2; ++j) {
                const float4 mine =
                    make_float4(sums[0][j], sums[0][2 + j], sums[1][j], sums[1][2 + j]);
                reinterpret_cast<half*>(next + warp * LSTM_BLOCK_WINDOWS + pair + 4 * j)[lane / 4] =
                    __float2half(lstm_cell(mine, cells[j]));
            }
            __syncthreads();
            *output = reinterpret_cast<unsigned*>(next)[threadIdx.x];
            output += 4 * advance;
        }
    }
}
