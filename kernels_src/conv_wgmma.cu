// Convolutions and dense layers on Hopper's wgmma.
//   input planes, packed weights  ->  output planes; see conv.cuh
// Persistent: block b takes tiles b, b + grid, ... One thread of the last warp feeds a ring of
// stages through the copy engine, running ahead into the next tile. Each warpgroup before it owns
// 64 x ROW_TILES consecutive rows by all the tile's channels.
#include "conv_wgmma.cuh"

template <class D>
DEVICE void convolve(const ConvArguments<D>& a) {
    extern __shared__ __align__(128) uint4 stages[];
    __shared__ Ring<D::STAGES> ring;
    constexpr int MULTIPLYING_WARPS = D::THREADS / 32 - 1;
    if (threadIdx.x == 0) ring.init(1, MULTIPLYING_WARPS), fence_async_proxy();
    __syncthreads();

    const int warp = warp_number();
    const int tiles = (a.rows + D::TILE_ROWS - 1) / D::TILE_ROWS * a.channel_tiles;
    unsigned turn = 0;
    if (warp == MULTIPLYING_WARPS) {
        if (threadIdx.x % 32) return;
        for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
            const uint4* rows = a.input + (tile / a.channel_tiles * D::TILE_ROWS - D::BEFORE);
            const uint4* weights = a.weights + tile % a.channel_tiles * a.chunks * D::WEIGHT_UNITS;
#pragma unroll 1
            for (int chunk = 0; chunk < a.chunks; ++chunk, ++turn) {
                uint4* stage = stages + turn % D::STAGES * D::STAGE_UNITS;
                ring.wait_until_free(turn);
                ring.full(turn).arrive_expecting(16 * D::STAGE_UNITS);
#pragma unroll
                for (int plane = 0; plane < D::PLANES; ++plane, rows += a.input_stride)
                    bulk_copy(stage + plane * D::STAGE_ROWS, rows, D::STAGE_ROWS, ring.full(turn));
                bulk_copy(stage + D::INPUT_UNITS, weights + chunk * D::WEIGHT_UNITS,
                          D::WEIGHT_UNITS, ring.full(turn));
            }
        }
        return;
    }

    const int group_row = warp / 4 * 64 * D::ROW_TILES;
    for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        TileSums<D, 64> sums(tile / a.channel_tiles * D::TILE_ROWS + group_row + warp % 4 * 16,
                             tile % a.channel_tiles * D::TILE_CHANNELS, a);
#pragma unroll 1
        for (int chunk = 0; chunk < a.chunks; ++chunk, ++turn) {
            const uint4* stage = stages + turn % D::STAGES * D::STAGE_UNITS;
            const uint4 *rows = stage + group_row, *weights = stage + D::INPUT_UNITS;
            ring.wait_until_full(turn);
            multiply<0, sums.MAIN_STEPS>(sums.main, rows, weights, a.grid.pitch);
            if constexpr (HAS_SHORTCUT<D>)
                multiply<sums.MAIN_STEPS, D::STEPS>(sums.shortcut, rows, weights, a.grid.pitch);
            ring.free(turn);
        }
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
