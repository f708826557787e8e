// Convolutions and dense layers, on mma.sync for halves and bytes, and on plain FMAs for floats.
//   input planes, packed weights  ->  output planes; see conv.cuh
// Grid (row tiles x channel tiles), channel tiles first so that they share their input in L2.
// A warp owns 16 x ROW_TILES consecutive rows by WARP_CHANNELS. With two stages the next chunk
// loads while this one multiplies; with one, other blocks on the SM fill the wait.
// With HALF_SUMS a chunk is summed in FP16, and then added to the tile's sums in FP32.
#include "conv_int8.cuh"

template <int UNITS, int THREADS>
DEVICE void copy_units(uint4* to, const uint4* from) {
#pragma unroll
    for (int i = 0; i < UNITS; i += THREADS)
        if (i + THREADS <= UNITS || threadIdx.x < UNITS - i)
            copy_16_bytes(to + threadIdx.x + i, from + threadIdx.x + i);
}

// A batch norm and a ReLU on the way in. Each thread takes the units that it copied itself.
template <class D>
DEVICE void normalize(uint4* stage, const float* norms) {
    using T = typename D::Input;
    static_assert(D::STAGE_ROWS == D::THREADS);
#pragma unroll
    for (int plane = 0; plane < D::PLANES; ++plane) {
        uint4 unit = stage[plane * D::STAGE_ROWS + threadIdx.x];
#pragma unroll
        for (int c = 0; c < UNIT<T>; c += 2) {
            T* pair = reinterpret_cast<T*>(&unit) + c;
            const float4 norm = reinterpret_cast<const float4*>(norms)[(plane * UNIT<T> + c) / 2];
            const float2 x = load_pair(pair);
            store_pair(pair, make_float2(relu(x.x * norm.x + norm.y), relu(x.y * norm.z + norm.w)));
        }
        stage[plane * D::STAGE_ROWS + threadIdx.x] = unit;
    }
}

template <class D, class T, int OCTETS, int N>
DEVICE void multiply(T (&sums)[D::ROW_TILES][OCTETS][N], const uint4* rows, const uint4* weights) {
    const int lane = threadIdx.x % 32;
    unsigned a[D::ROW_TILES][4], b[4];
#pragma unroll
    for (int m = 0; m < D::ROW_TILES; ++m)
        load_matrices(a[m], rows + lane / 16 * D::STAGE_ROWS + lane % 16 + 16 * m);
#pragma unroll
    for (int n = 0; n < OCTETS; n += 2) {
        load_matrices(b,
                      weights + lane / 8 % 2 * D::TILE_CHANNELS + lane / 16 * 8 + lane % 8 + 8 * n);
#pragma unroll
        for (int m = 0; m < D::ROW_TILES; ++m) {
            mma_16x8x16(sums[m][n], a[m], b[0], b[1]);
            mma_16x8x16(sums[m][n + 1], a[m], b[2], b[3]);
        }
    }
}

template <class D>
DEVICE void multiply_floats(Sums<D, 16>& sums, const uint4* rows, const uint4* weights) {
    const float4* x = reinterpret_cast<const float4*>(rows) + threadIdx.x % 32 / 4;
    const float4* w = reinterpret_cast<const float4*>(weights) + sums.in_octet();
#pragma unroll 1
    for (int plane = 0; plane < 2; ++plane, x += D::STAGE_ROWS, w += D::TILE_CHANNELS) {
        float4 a[2 * D::ROW_TILES];
#pragma unroll
        for (int r = 0; r < sums.ROWS; ++r) a[r] = x[8 * r];
#pragma unroll
        for (int c = 0; c < 2 * sums.OCTETS; ++c) {
            const float4 b = w[c / 2 * 8 + c % 2];
#pragma unroll
            for (int r = 0; r < sums.ROWS; ++r) {
                float& sum = sums.at(r, c / 2, c % 2);
                sum =
                    fmaf(a[r].w, b.w, fmaf(a[r].z, b.z, fmaf(a[r].y, b.y, fmaf(a[r].x, b.x, sum))));
            }
        }
    }
}

template <class D, int OCTETS>
DEVICE void add_halves(Sums<D, 16>& sums, const unsigned (&halves)[D::ROW_TILES][OCTETS][2]) {
#pragma unroll
    for (int i = 0; i < sums.ROWS * OCTETS; ++i) {
        const int r = i / OCTETS, n = i % OCTETS;
        const float2 pair = load_pair(reinterpret_cast<const half*>(&halves[r / 2][n][r % 2]));
        sums.at(r, n, 0) += pair.x, sums.at(r, n, 1) += pair.y;
    }
}

template <class D>
DEVICE auto tile_sums(int row, int channel, const ConvArguments<D>& a) {
    if constexpr (sizeof(typename D::Input) == 1)
        return ByteTileSums<D>(row, channel, a);
    else
        return TileSums<D, 16>(row, channel, a);
}

// `stage_count` is the design's, or 1 where the card has no room for its blocks otherwise.
template <class D>
DEVICE void convolve(const ConvArguments<D>& a, int stage_count) {
    extern __shared__ uint4 stages[];
    constexpr int ACROSS = D::TILE_CHANNELS / D::WARP_CHANNELS;
    const int warp = threadIdx.x / 32;
    const int warp_row = warp / ACROSS * 16 * D::ROW_TILES;
    const int warp_channel = warp % ACROSS * D::WARP_CHANNELS;
    const int tile_row = blockIdx.x / a.channel_tiles * D::TILE_ROWS;
    const int channel_tile = blockIdx.x % a.channel_tiles;

    const bool ahead = D::STAGES == 2 && stage_count == 2;
    const auto load = [&](int chunk) {
        uint4* stage = stages + (chunk & ahead) * D::STAGE_UNITS;
#pragma unroll
        for (int plane = 0; plane < D::PLANES; ++plane)
            copy_units<D::STAGE_ROWS, D::THREADS>(
                stage + plane * D::STAGE_ROWS,
                a.input + ((chunk * D::PLANES + plane) * a.input_stride + tile_row - D::BEFORE));
        copy_units<D::WEIGHT_UNITS, D::THREADS>(
            stage + D::INPUT_UNITS,
            a.weights + (channel_tile * a.chunks + chunk) * D::WEIGHT_UNITS);
    };

    load(0);
    auto tile = tile_sums(tile_row + warp_row, channel_tile * D::TILE_CHANNELS + warp_channel, a);
#pragma unroll 1
    for (int chunk = 0; chunk < a.chunks; ++chunk) {
        if (!ahead && chunk) __syncthreads(), load(chunk);
        uint4* stage = stages + (chunk & ahead) * D::STAGE_UNITS;
        wait_for_copies();
        if constexpr (D::NORMS)
            normalize<D>(stage, a.factors + chunk * 2 * D::PLANES * UNIT<typename D::Input>);
        __syncthreads();
        if (ahead && chunk + 1 < a.chunks) load(chunk + 1);

        const auto take = [&](Sums<D, 16>& sums, auto& values, int step) {
            const uint4* rows = stage + warp_row + step_offset<D>(step, a.grid.pitch);
            const uint4* weights = stage + D::INPUT_UNITS + step * 2 * D::TILE_CHANNELS;
            if constexpr (sizeof(typename D::Input) == 4)
                multiply_floats(sums, rows, weights + warp_channel);
            else
                multiply<D>(values, rows, weights + warp_channel);
        };
        unsigned halves[D::ROW_TILES][D::WARP_CHANNELS / 8][2] = {};
        // Unrolled whole, the sinc's 26 steps make ptxas load far ahead and spill.
        constexpr int UNROLL = sizeof(Real) == 4 ? 1 : D::STEPS > 10 ? 2 : D::STEPS;
#pragma unroll UNROLL
        for (int step = 0; step < tile.MAIN_STEPS; ++step) {
            if constexpr (HALF_SUMS)
                take(tile.main, halves, step);
            else
                take(tile.main, tile.main.values, step);
        }
        if constexpr (HAS_SHORTCUT<D>) take(tile.shortcut, tile.shortcut.values, tile.MAIN_STEPS);
        if constexpr (HALF_SUMS) add_halves(tile.main, halves);
    }
    tile.store(a);
}

#include "designs.cuh"
#define CONV_KERNEL(name, D)                                                   \
    extern "C" __global__ void __launch_bounds__(D::THREADS, D::BLOCKS_PER_SM) \
        name(const ConvArguments<D> arguments, int stage_count) {              \
        convolve(arguments, stage_count);                                      \
    }
FOR_EACH_DESIGN(CONV_KERNEL)
