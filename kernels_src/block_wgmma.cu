// A whole ResNet block of 32 or 64 channels on Hopper: relu(conv2(relu(conv1(x))) + x).
//   image planes  ->  image planes; what lies between the convolutions stays in shared memory
// Persistent: a block walks a run of lines, two at a turn, and a slot holds such a pair.
//   copy engine  --inputs-->  warpgroup 0, conv1  --middles-->  warpgroup 1, conv2
// A convolution's turn t reads slots t and t + 1, and makes the two lines in their middle.
// The weights are wgmma's left operand and stay in registers, and a line's pixels are its columns,
// which halves the reads of shared memory. Its 64 rows are 64 channels, or 32 of each of two lines.
#include "conv_wgmma.cuh"

struct FusedArguments {
    const uint4* input;
    const uint4* weights;  // [convolution, step, thread], as mma's left operand
    const float* bias;     // [convolution, channel]
    uint4* output;
    int input_stride, output_stride, line_pairs, parities;
    ImageGrid grid;
};

template <int CHANNELS>
DEVICE void fused_block(const FusedArguments& a) {
    constexpr int WIDTH = MELS * STEM_CHANNELS / CHANNELS, PITCH = WIDTH + 1, PLANES = CHANNELS / 8;
    constexpr int MY_LINES = MELS / WIDTH, OCTETS = WIDTH / 8, CHUNKS = CHANNELS / 16;
    constexpr int STEPS = (5 - MY_LINES) * 3 * CHUNKS, AHEAD = INPUT_SLOTS - MIDDLE_SLOTS;
    constexpr int SLOT_ROWS = 2 * PITCH + 1, PLANE_ROWS = (SLOT_ROWS + 7) / 8 * 8;
    static_assert(PLANES * PLANE_ROWS <= SLOT_UNITS);
    // The last is where conv2 turns its sums into units.
    extern __shared__ __align__(128) uint4 slots[][SLOT_UNITS];
    __shared__ Ring<INPUT_SLOTS> inputs;
    __shared__ Ring<MIDDLE_SLOTS> middles;
    const auto input = [&](unsigned turn) { return slots[turn % INPUT_SLOTS]; };
    const auto middle = [&](unsigned turn) { return slots[INPUT_SLOTS + turn % MIDDLE_SLOTS]; };

    const int first_pair = share_start(a.line_pairs, blockIdx.x, gridDim.x);
    const unsigned pairs = share_start(a.line_pairs, blockIdx.x + 1, gridDim.x) - first_pair;
    const auto load = [&](unsigned turn) {
        if (threadIdx.x || turn >= pairs + 2) return;
        const int row = (first_pair + static_cast<int>(turn) - 1) * 2 * PITCH;
        inputs.full(turn).arrive_expecting(16 * PLANES * SLOT_ROWS);
#pragma unroll
        for (int plane = 0; plane < PLANES; ++plane)
            bulk_copy(input(turn) + plane * PLANE_ROWS, a.input + (plane * a.input_stride + row),
                      SLOT_ROWS, inputs.full(turn));
    };
    if (threadIdx.x == 0) inputs.init(1, 1), middles.init(WARPGROUP, 4);
    // Only real columns are written from here on.
    for (int i = threadIdx.x; i < (MIDDLE_SLOTS + 1) * SLOT_UNITS; i += 2 * WARPGROUP)
        middle(0)[i] = uint4{};
    fence_async_proxy();
    __syncthreads();
#pragma unroll 1
    for (int turn = 0; turn < AHEAD; ++turn) load(turn);

    const int warp = warp_number(), second = warp / 4, lane = threadIdx.x % 32;
    const int my_plane = warp % CHUNKS * 2, my_line = warp % 4 / CHUNKS;
    uint4 weights[STEPS];
#pragma unroll
    for (int step = 0; step < STEPS; ++step)
        weights[step] = a.weights[(second * STEPS + step) * WARPGROUP + threadIdx.x % WARPGROUP];
    const float* my_bias = a.bias + second * CHANNELS + 8 * my_plane + lane / 4;
    const float bias[2] = {my_bias[0], my_bias[8]};
    // This lane's unit of the four matrices that are octets n and n + 1 of the warp's sums.
    const auto unit = [&](int n) {
        const int octet = n + lane / 16;
        return (my_plane + lane / 8 % 2) * PLANE_ROWS + my_line * PITCH + 1 + 8 * octet +
               (octet >= OCTETS) + lane % 8;
    };

#pragma unroll 1
    for (unsigned turn = 0; turn < pairs + 1 - second; ++turn) {
        float sums[MY_LINES][OCTETS][4];
        const auto at = [&](int n, int i) -> float& { return sums[n / OCTETS][n % OCTETS][i]; };
        inputs.wait_until_full(turn + 1);
#pragma unroll
        for (int i = 0; i < 4 * MELS / 8; ++i) at(i / 4, i % 4) = bias[i % 4 / 2];
        if (second) {
#pragma unroll
            for (int n = 0; n < MELS / 8; n += 2) {
                unsigned x[4];
                load_transposed(x, input(turn + 1) + unit(n));
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    const float2 pair = load_pair(reinterpret_cast<const half*>(x + i));
                    at(n + i / 2, i % 2 * 2) += pair.x, at(n + i / 2, i % 2 * 2 + 1) += pair.y;
                }
            }
            middles.wait_until_full(turn + 1);
        } else if (turn == 0) {
            inputs.wait_until_full(0);
        }

        const unsigned sources[2] = {
            matrix_descriptor(second ? middle(turn) : input(turn), PLANE_ROWS),
            matrix_descriptor(second ? middle(turn + 1) : input(turn + 1), PLANE_ROWS)};
        pin(sums);
        wgmma_fence();
#pragma unroll
        for (int i = 0; i < STEPS * MY_LINES; ++i) {
            const int step = i / MY_LINES, line = step / CHUNKS / 3 + i % MY_LINES;
            wgmma(sums[i % MY_LINES], weights[step],
                  sources[line / 2] + step % CHUNKS * 2 * PLANE_ROWS + line % 2 * PITCH +
                      step / CHUNKS % 3);
        }
        wgmma_commit();
        wgmma_wait<0>();
        pin(sums);

        // Once conv2 has freed a middle slot, nothing needs the inputs of that turn either.
        if (second) middles.free(turn);
        else middles.wait_until_free(turn), load(turn + AHEAD);
        uint4* target = second ? slots[INPUT_SLOTS + MIDDLE_SLOTS] : middle(turn);
        const int first_row = (2 * (first_pair + static_cast<int>(turn)) - 1 + second + my_line) * PITCH;
        unsigned keep[MY_LINES];
#pragma unroll
        for (int line = 0; line < MY_LINES; ++line)
            keep[line] = -Pixel(a.grid, max(first_row + line * PITCH, 0) + 1).real;
#pragma unroll
        for (int n = 0; n < MELS / 8; n += 2) {
            unsigned y[4];
#pragma unroll
            for (int i = 0; i < 4; ++i)
                y[i] = relu_as_halves(make_float2(at(n + i / 2, i % 2 * 2), at(n + i / 2, i % 2 * 2 + 1))) &
                       keep[(n + i / 2) / OCTETS];
            store_transposed(target + unit(n), y);
        }
        if (!second) {
            fence_async_proxy();
            middles.full(turn).arrive();
            continue;
        }
        __syncwarp();
#pragma unroll
        for (int i = 0; i < MY_LINES * PITCH; i += 32) {
            if (i + lane >= MY_LINES * PITCH) break;
            const int row = first_row + i + lane;
            const int to = a.parities > 1 ? Pixel(a.grid, row).split(a.grid, a.parities, a.output_stride) : row;
#pragma unroll
            for (int plane = 0; plane < 2; ++plane)
                a.output[(my_plane * a.parities + plane) * a.output_stride + to] =
                    target[(my_plane + plane) * PLANE_ROWS + my_line * PITCH + i + lane];
        }
        __syncwarp();
    }
}

#define FUSED_KERNEL(CHANNELS)                                      \
    extern "C" __global__ void __launch_bounds__(2 * WARPGROUP, 1)  \
        fused_##CHANNELS(const FusedArguments arguments) {          \
        fused_block<CHANNELS>(arguments);                           \
    }
FUSED_KERNEL(32)
FUSED_KERNEL(64)
