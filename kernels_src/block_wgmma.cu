// A whole 32-channel ResNet block on Hopper: relu(conv2(relu(conv1(x))) + x).
//   image planes  ->  image planes; what lies between the convolutions stays in shared memory
// Persistent: a block takes a run of consecutive tiles, so nothing is computed twice but the tile
// before its first. Three roles pass tiles along two rings:
//   last warp  --inputs-->  warpgroup 0, conv1  --middles-->  warpgroup 1, conv2
// conv1 works HALO rows ahead of conv2. Its tile goes to the end of this turn's middle slot, and
// the last 2 x HALO rows of it to the start of the next turn's as well.
#include "conv_wgmma.cuh"
#include "designs.cuh"

using D = FusedBlock;
constexpr int HALO = D::BEFORE, CHUNKS = D::TILE_CHANNELS / 16;
constexpr int SLOT_UNITS = CHUNKS * D::INPUT_UNITS, FILTER_UNITS = CHUNKS * D::WEIGHT_UNITS;

// The first index is the convolution.
struct BlockMemory {
    uint4 slots[2][D::STAGES][SLOT_UNITS], weights[2][FILTER_UNITS];
};

// conv1's tile, HALO rows further on than its sums say, goes where conv2 will read it.
DEVICE void pass_on(Sums<D, 64>& sums, int output_row, const ImageGrid& grid, uint4* now,
                    uint4* next) {
#pragma unroll
    for (int r = 0; r < sums.ROWS; ++r) {
        const bool real = Pixel(grid, HALO + sums.row(r)).real;
        const int row = 2 * HALO + sums.row(r) - output_row;
#pragma unroll
        for (int n = 0; n < sums.OCTETS; ++n) {
            const int at = (n * D::STAGE_ROWS + row) * 8 + sums.in_octet();
            store_relu(reinterpret_cast<half*>(now) + at, sums.pair(r, n), real);
            if (row >= D::TILE_ROWS)
                store_relu(reinterpret_cast<half*>(next - D::TILE_ROWS) + at, sums.pair(r, n),
                           real);
        }
    }
    fence_async_proxy();
}

// `a` describes conv2, except that its input is the block's.
extern "C" __global__ void __launch_bounds__(2 * WARPGROUP + 32, 1)
    fused_block(const ConvArguments<D> a, const uint4* first_weights, const float* first_bias) {
    extern __shared__ __align__(128) uint4 memory[];
    __shared__ Ring<D::STAGES> rings[2];
    __shared__ Barrier weights_arrived;
    BlockMemory& shared = *reinterpret_cast<BlockMemory*>(memory);
    Ring<D::STAGES>&inputs = rings[0], &middles = rings[1];
    if (threadIdx.x == 0) {
        inputs.init(1, 4), middles.init(WARPGROUP, 4), weights_arrived.init(1);
        fence_async_proxy();
    }
    __syncthreads();

    const int warp = warp_number(), role = warp / 4;
    const int tiles = (a.rows + D::TILE_ROWS - 1) / D::TILE_ROWS;
    const int first_tile = tiles * blockIdx.x / gridDim.x;
    const unsigned turns = tiles * (blockIdx.x + 1) / gridDim.x - first_tile + 1;
    int output_row = (first_tile - 1) * D::TILE_ROWS;

    if (role == 2) {
        if (threadIdx.x % 32) return;
        weights_arrived.arrive_expecting(sizeof shared.weights);
        bulk_copy(shared.weights[0], first_weights, FILTER_UNITS, weights_arrived);
        bulk_copy(shared.weights[1], a.weights, FILTER_UNITS, weights_arrived);
        for (unsigned turn = 0; turn < turns; ++turn, output_row += D::TILE_ROWS) {
            inputs.wait_until_free(turn);
            inputs.full(turn).arrive_expecting(16 * SLOT_UNITS);
#pragma unroll
            for (int plane = 0; plane < 2 * CHUNKS; ++plane)
                bulk_copy(shared.slots[0][turn % D::STAGES] + plane * D::STAGE_ROWS,
                          a.input + (plane * a.input_stride + output_row), D::STAGE_ROWS,
                          inputs.full(turn));
        }
        return;
    }

    weights_arrived.wait(0);
    for (unsigned turn = 0; turn < turns; ++turn, output_row += D::TILE_ROWS) {
        // conv2 has nothing to do for the tile before the block's first.
        const bool idle = role == 1 && turn == 0;
        Sums<D, 64> sums(output_row + warp % 4 * 16, 0, role ? a.bias : first_bias);
        if (role == 1) sums.add(a.residual, a.input_stride);
        rings[role].wait_until_full(turn);
#pragma unroll 1
        for (int chunk = 0; chunk < (idle ? 0 : CHUNKS); ++chunk)
            multiply<0, D::STEPS>(sums,
                                  shared.slots[role][turn % D::STAGES] + chunk * D::INPUT_UNITS,
                                  shared.weights[role] + chunk * D::WEIGHT_UNITS, a.grid.pitch);
        rings[role].free(turn);

        if (role == 0) {
            middles.wait_until_free(turn + 1);
            pass_on(sums, output_row, a.grid, shared.slots[1][turn % D::STAGES],
                    shared.slots[1][(turn + 1) % D::STAGES]);
            middles.full(turn).arrive();
        } else if (!idle) {
            sums.store<RELU_IMAGE>(a.output, a);
        }
    }
}
