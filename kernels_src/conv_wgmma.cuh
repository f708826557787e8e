// What the Hopper convolutions share: a ring of stages, and a stage's products on wgmma.
#pragma once
#include "conv.cuh"
#include "hopper.cuh"

// Turn t uses slot t % SLOTS. A writer waits until it is free, and readers until it is full.
template <int SLOTS>
struct Ring {
    Barrier fulls[SLOTS], frees[SLOTS];

    DEVICE void init(int writers, int readers) {
#pragma unroll
        for (int slot = 0; slot < SLOTS; ++slot)
            fulls[slot].init(writers), frees[slot].init(readers);
    }
    DEVICE Barrier& full(unsigned turn) { return fulls[turn % SLOTS]; }
    DEVICE void wait_until_full(unsigned turn) { full(turn).wait(turn / SLOTS); }
    DEVICE void wait_until_free(unsigned turn) { frees[turn % SLOTS].wait(turn / SLOTS - 1); }
    // Each reading warp frees the slot once.
    DEVICE void free(unsigned turn) {
        __syncwarp();
        if (threadIdx.x % 32 == 0) frees[turn % SLOTS].arrive();
    }
};

// The warp's number, in a form that the compiler knows to be the same in all its lanes.
DEVICE int warp_number() { return __shfl_sync(ALL_LANES, threadIdx.x / 32, 0); }

template <class D>
DEVICE void pin(Sums<D, 64>& sums) {
#pragma unroll
    for (int i = 0; i < sums.ROWS * sums.OCTETS * 2; ++i)
        pin(sums.at(i / 2 / sums.OCTETS, i / 2 % sums.OCTETS, i % 2));
}

// Adds steps FIRST .. LAST - 1 of a chunk to a warpgroup's sums. While this group waits for them,
// another keeps the tensor cores busy.
template <int FIRST, int LAST, class D>
DEVICE void multiply(Sums<D, 64>& sums, const uint4* rows, const uint4* weights, int pitch) {
    const auto a = matrix_descriptor(rows, D::STAGE_ROWS);
    const auto b = matrix_descriptor(weights, D::TILE_CHANNELS);
    pin(sums);
    wgmma_fence();
#pragma unroll
    for (int step = FIRST; step < LAST; ++step) {
#pragma unroll
        for (int m = 0; m < D::ROW_TILES; ++m)
            wgmma(sums.values[m], a + step_offset<D>(step, pitch) + 64 * m,
                  b + step * 2 * D::TILE_CHANNELS);
    }
    wgmma_commit_and_wait();
    pin(sums);
}
