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

struct BlockMemory {
    uint4 inputs[D::STAGES][SLOT_UNITS], middles[D::STAGES][SLOT_UNITS], weights[2][FILTER_UNITS];
};

// The count is the argument's, not the constant: ptxas serializes the wgmmas of an unrolled loop.
DEVICE void multiply_chunks(Sums<D, 64>& sums, const uint4* slot, const uint4* weights,
                            const ConvArguments<D>& a) {
#pragma unroll 1
    for (int chunk = 0; chunk < a.chunks; ++chunk)
        multiply<0, D::STEPS>(sums, slot + chunk * D::INPUT_UNITS, weights + chunk * D::WEIGHT_UNITS,
                              a.grid.pitch);
}

// `a` describes conv2, except that its input is the block's.
extern "C" __global__ void __launch_bounds__(2 * WARPGROUP + 32, 1)
fused_block(const ConvArguments<D> a, const uint4* first_weights, const float* first_bias) {
    extern __shared__ __align__(128) uint4 memory[];
    __shared__ Ring<D::STAGES> inputs, middles;
    __shared__ Barrier weights_arrived;
    BlockMemory& shared = *reinterpret_cast<BlockMemory*>(memory);
    if (threadIdx.x == 0) {
        inputs.init(1, 4), middles.init(WARPGROUP, 4), weights_arrived.init(1);
        fence_async_proxy();
    }
    __syncthreads();

    const int warp = warp_number(), warp_row = warp % 4 * 16;
    const int tiles = (a.rows + D::TILE_ROWS - 1) / D::TILE_ROWS;
    const int first_tile = tiles * blockIdx.x / gridDim.x;
    const unsigned turns = tiles * (blockIdx.x + 1) / gridDim.x - first_tile + 1;
    const auto output_row = [&](int turn) { return (first_tile + turn - 1) * D::TILE_ROWS; };

    if (warp == 8) {
        if (threadIdx.x % 32) return;
        weights_arrived.arrive_expecting(sizeof shared.weights);
        bulk_copy(shared.weights[0], first_weights, FILTER_UNITS, weights_arrived);
        bulk_copy(shared.weights[1], a.weights, FILTER_UNITS, weights_arrived);
        for (unsigned turn = 0; turn < turns; ++turn) {
            inputs.wait_until_free(turn);
            inputs.full(turn).arrive_expecting(16 * SLOT_UNITS);
#pragma unroll
            for (int plane = 0; plane < 2 * CHUNKS; ++plane)
                bulk_copy(shared.inputs[turn % D::STAGES] + plane * D::STAGE_ROWS,
                          a.input + (plane * a.input_stride + output_row(turn)), D::STAGE_ROWS,
                          inputs.full(turn));
        }
        return;
    }

    weights_arrived.wait(0);
    if (warp < 4) {
        for (unsigned turn = 0; turn < turns; ++turn) {
            Sums<D, 64> sums(warp_row, 0, first_bias);
            inputs.wait_until_full(turn);
            multiply_chunks(sums, shared.inputs[turn % D::STAGES], shared.weights[0], a);
            inputs.free(turn);

            middles.wait_until_free(turn + 1);
            half* now = reinterpret_cast<half*>(shared.middles[turn % D::STAGES]);
            half* next = reinterpret_cast<half*>(shared.middles[(turn + 1) % D::STAGES]);
#pragma unroll
            for (int r = 0; r < sums.ROWS; ++r) {
                const bool real = Pixel(a.grid, output_row(turn) + HALO + sums.row(r)).real;
                const int row = 2 * HALO + sums.row(r);
#pragma unroll
                for (int n = 0; n < sums.OCTETS; ++n) {
                    const int at = (n * D::STAGE_ROWS + row) * 8 + sums.in_octet();
                    store_relu(now + at, sums.pair(r, n), real);
                    if (row >= D::TILE_ROWS)
                        store_relu(next + at - D::TILE_ROWS * 8, sums.pair(r, n), real);
                }
            }
            fence_async_proxy();
            middles.full(turn).arrive();
        }
    } else {
        middles.wait_until_full(0);
        middles.free(0);
        for (unsigned turn = 1; turn < turns; ++turn) {
            TileSums<D, 64> sums(output_row(turn) + warp_row, 0, a);
            middles.wait_until_full(turn);
            multiply_chunks(sums.main, shared.middles[turn % D::STAGES], shared.weights[1], a);
            middles.free(turn);
            sums.store(a);
        }
    }
}
