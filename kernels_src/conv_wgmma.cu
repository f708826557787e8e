// Convolutions and dense layers on Hopper's wgmma.
//   input planes, packed weights  ->  output planes; see conv.cuh
// Persistent: a block has one tile of channels, and an even share of the rows in strips of 64, so
// that all finish together. One thread of the last warp feeds a ring of stages through the copy
// engine, running ahead into the next tile. Each warpgroup before it owns ROW_TILES strips.
// Where the ring has a stage for each chunk, the weights are loaded once and stay.
#include "conv_wgmma.cuh"

// Starts adding a chunk to the first `strips` of a warpgroup's sums. `a` and `b` are descriptors.
template <class D>
DEVICE void multiply(TileSums<D, 64>& sums, int strips, unsigned a, unsigned b, int pitch) {
#pragma unroll
    for (int m = 0; m < D::ROW_TILES; ++m) {
        if (m < strips) {
            wgmma_fence();
#pragma unroll
            for (int step = 0; step < D::STEPS; ++step)
                wgmma((step < sums.MAIN_STEPS ? sums.main : sums.shortcut).values[m],
                      a + (step_offset<D>(step, pitch) + 64 * m), b + step * 2 * D::TILE_CHANNELS);
        }
    }
    wgmma_commit();
}

template <class D>
DEVICE void pin(TileSums<D, 64>& sums) {
    pin(sums.main.values);
    if constexpr (HAS_SHORTCUT<D>) pin(sums.shortcut.values);
}

template <class D>
DEVICE void convolve(ConvArguments<D> a) {
    extern __shared__ __align__(128) uint4 memory[];
    const auto stages = reinterpret_cast<uint4(*)[D::STAGE_UNITS]>(memory);
    __shared__ Ring<D::STAGES> ring;
    constexpr int MULTIPLYING_WARPS = D::THREADS / 32 - 1;
    if (threadIdx.x == 0) ring.init(1, MULTIPLYING_WARPS), fence_async_proxy();
    __syncthreads();

    const int warp = warp_number(), channel_tile = blockIdx.x % a.channel_tiles;
    const int part = blockIdx.x / a.channel_tiles, parts = gridDim.x / a.channel_tiles;
    const int strips = (a.rows + 63) / 64, first_row = 64 * share_start(strips, part, parts);
    a.rows = min(a.rows, 64 * share_start(strips, part + 1, parts));
    const bool resident = a.chunks <= D::STAGES;
    unsigned turn = 0;
    const auto weights_stage = [&](int chunk) { return resident ? chunk : turn % D::STAGES; };

    if (warp == MULTIPLYING_WARPS) {
        if (threadIdx.x % 32) return;
        for (int row = first_row; row < a.rows; row += D::TILE_ROWS) {
            const uint4* rows = a.input + (row - D::BEFORE);
            const bool with_weights = !resident || row == first_row;
#pragma unroll 1
            for (int chunk = 0; chunk < a.chunks; ++chunk, ++turn) {
                ring.wait_until_free(turn);
                Barrier& full = ring.full(turn);
                full.arrive_expecting(16 * (with_weights ? D::STAGE_UNITS : D::INPUT_UNITS));
#pragma unroll
                for (int plane = 0; plane < D::PLANES; ++plane, rows += a.input_stride)
                    bulk_copy(stages[turn % D::STAGES] + plane * D::STAGE_ROWS, rows, D::STAGE_ROWS,
                              full);
                if (with_weights)
                    bulk_copy(stages[weights_stage(chunk)] + D::INPUT_UNITS,
                              a.weights + (channel_tile * a.chunks + chunk) * D::WEIGHT_UNITS,
                              D::WEIGHT_UNITS, full);
            }
        }
        return;
    }

    const int group_row = warp / 4 * 64 * D::ROW_TILES;
    const unsigned rows = matrix_descriptor(memory + group_row, D::STAGE_ROWS);
    const unsigned weights = matrix_descriptor(memory + D::INPUT_UNITS, D::TILE_CHANNELS);
    for (int row = first_row; row < a.rows; row += D::TILE_ROWS) {
        TileSums<D, 64> sums(row + group_row + warp % 4 * 16, channel_tile * D::TILE_CHANNELS, a);
        const int mine = (a.rows - row - group_row + 63) >> 6;
        pin(sums);
        // A chunk's products start before those of the last have ended, so the cores never drain.
#pragma unroll 1
        for (int chunk = 0; chunk < a.chunks; ++chunk, ++turn) {
            ring.wait_until_full(turn);
            multiply(sums, mine, rows + turn % D::STAGES * D::STAGE_UNITS,
                     weights + weights_stage(chunk) * D::STAGE_UNITS, a.grid.pitch);
            wgmma_wait<1>();
            if (chunk) ring.free(turn - 1);
        }
        wgmma_wait<0>();
        pin(sums);
        ring.free(turn - 1);
        sums.store(a);
    }
}

#include "designs.cuh"
#define CONV_KERNEL(name, D)                                                   \
    extern "C" __global__ void __launch_bounds__(D::THREADS, D::BLOCKS_PER_SM) \
        name(const ConvArguments<D> arguments) {                               \
        convolve(arguments);                                                   \
    }
FOR_EACH_DESIGN(CONV_KERNEL)
