// Masked mean and standard deviation over a window's 125 trunk frames.
//   trunk image planes, first_rows [pools], masks [pools, 3, 125] u8
//   ->  planes, row pool x 3 + local speaker, channel (statistic x 10 + mel) x 256 + channel
// Grid (pools, 4), 320 threads: a thread owns two channels of one mel row for all three speakers.
#include "planes.cuh"

extern "C" __global__ void __launch_bounds__(STATS_CHANNELS / 2 * TRUNK_ROWS, 2)
    stats_pool(const Real* trunk, const int* first_rows, const unsigned char* masks,
               Real* statistics, int trunk_stride, int statistics_stride) {
    constexpr int PAIRS = UNIT<Real> / 2, PITCH = TRUNK_ROWS + 1;
    __shared__ float weights[LOCAL_SPEAKERS * TRUNK_FRAMES];
    for (int i = threadIdx.x; i < LOCAL_SPEAKERS * TRUNK_FRAMES; i += blockDim.x)
        weights[i] = masks[blockIdx.x * LOCAL_SPEAKERS * TRUNK_FRAMES + i];
    __syncthreads();

    const int mel = threadIdx.x / PAIRS % TRUNK_ROWS;
    const int channel = blockIdx.y * STATS_CHANNELS +
                        threadIdx.x / (PAIRS * TRUNK_ROWS) * UNIT<Real> + threadIdx.x % PAIRS * 2;
    const Real* first = element(trunk, trunk_stride, first_rows[blockIdx.x] + mel, channel);
    const auto each_frame = [&](auto take) {
#pragma unroll 5
        for (int t = 0; t < TRUNK_FRAMES; ++t) {
            const float2 x = load_pair(first + t * PITCH * UNIT<Real>);
#pragma unroll
            for (int s = 0; s < LOCAL_SPEAKERS; ++s) take(s, weights[s * TRUNK_FRAMES + t], x);
        }
    };

    float counts[LOCAL_SPEAKERS] = {};
    float2 means[LOCAL_SPEAKERS] = {}, squares[LOCAL_SPEAKERS] = {};
    each_frame([&](int s, float w, float2 x) {
        counts[s] += w, means[s].x += w * x.x, means[s].y += w * x.y;
    });
#pragma unroll
    for (int s = 0; s < LOCAL_SPEAKERS; ++s)
        means[s].x /= counts[s] + 1e-8f, means[s].y /= counts[s] + 1e-8f;
    each_frame([&](int s, float w, float2 x) {
        x.x -= means[s].x, x.y -= means[s].y;
        squares[s].x += w * x.x * x.x, squares[s].y += w * x.y * x.y;
    });

#pragma unroll
    for (int s = 0; s < LOCAL_SPEAKERS; ++s) {
        // The weights are 0 or 1. With one frame or none the squares are 0, whatever divides them.
        const float freedom = fmaxf(counts[s] - 1.0f, 1.0f);
        const int row = blockIdx.x * LOCAL_SPEAKERS + s, feature = mel * TRUNK_CHANNELS + channel;
        store_pair(element(statistics, statistics_stride, row, feature), means[s]);
        store_pair(
            element(statistics, statistics_stride, row, TRUNK_ROWS * TRUNK_CHANNELS + feature),
            make_float2(sqrtf(squares[s].x / freedom), sqrtf(squares[s].y / freedom)));
    }
}
