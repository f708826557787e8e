// What the Hopper convolutions share: a ring of stages, and how blocks divide their work.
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

// Where a part starts, when `count` things are shared out evenly. No part is larger than the first.
DEVICE int share_start(int count, int part, int parts) {
    return part * (count / parts) + min(part, count % parts);
}
