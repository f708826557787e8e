// One direction of one LSTM layer in FP32, over cooperating blocks.
//   gates planes f32, bias and recurrent [2, 512, 128] f32, as in lstm.cu  ->  output planes f32
// Grid (32 groups, tiles of windows), 128 threads, all resident: the grid meets after each step.
// A block owns 16 gate rows, which are 4 units and one output plane; a warp owns one unit. Lane l
// sums quarter l / 8 of the hidden state for window l % 8, and then for every eighth of the tile.
#include <cooperative_groups.h>

#include "maths.cuh"
#include "sizes.cuh"

DEVICE float4 plus(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }

extern "C" __global__ void __launch_bounds__(COOPERATIVE_THREADS)
    lstm_cooperative(const float4* gates, const float4* bias, const float* recurrent,
                     float4* output, int stride, int step_rows, int length, int windows, int tile_rows,
                     int first_tile, int backward) {
    constexpr int QUARTER = HIDDEN / 4;
    __shared__ float4 weights[4][QUARTER][4];  // [warp, k, quarter] of [i, f, c, o]
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, quarter = lane / 8;
    const int plane = backward * GROUPS + blockIdx.x, unit = 4 * plane + warp;
    for (int k = lane; k < HIDDEN; k += 32) {
        const float* column = recurrent + unit * 4 * HIDDEN + k;
        weights[warp][k % QUARTER][k / QUARTER] =
            make_float4(column[0], column[HIDDEN], column[2 * HIDDEN], column[3 * HIDDEN]);
    }
    __syncwarp();

    const int first_window = (first_tile + blockIdx.y) * tile_rows;
    const int advance = backward ? -step_rows : step_rows;
    const float4* hidden = output + (backward * GROUPS + quarter * QUARTER / 4) * stride;
    const float4 my_bias = bias[unit];
    float cell = 0.0f;  // of window first_window + lane
    for (int step = 0; step < length; ++step) {
        const int first_row = (backward ? length - 1 - step : step) * step_rows + first_window;
        float4 mine = {};
#pragma unroll 1
        for (int eighth = 0; step > 0 && 8 * eighth < min(tile_rows, windows - first_window);
             ++eighth) {
            float sums[4] = {};
#pragma unroll
            for (int k = 0; k < QUARTER; k += 4) {
                // Other blocks wrote this, so it must not come from L1.
                const float4 h = __ldcg(
                    hidden + (k / 4 * stride + first_row - advance + 8 * eighth + lane % 8));
                const float values[4] = {h.x, h.y, h.z, h.w};
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    const float4 w = weights[warp][k + i][quarter];
                    sums[0] += w.x * values[i], sums[1] += w.y * values[i];
                    sums[2] += w.z * values[i], sums[3] += w.w * values[i];
                }
            }
#pragma unroll
            for (int i = 0; i < 8; ++i)
                sums[i / 2] += __shfl_xor_sync(ALL_LANES, sums[i / 2], 8 << i % 2);
            if (quarter == eighth) mine = make_float4(sums[0], sums[1], sums[2], sums[3]);
        }
        if (lane < tile_rows && first_window + lane < windows) {
            const float4 x = gates[unit * stride + first_row + lane];
            reinterpret_cast<float*>(output + (plane * stride + first_row + lane))[warp] =
                lstm_cell(plus(plus(x, my_bias), mine), cell);
        }
        cooperative_groups::this_grid().sync();
    }
}
