// What every matrix product here shares: each is a sum of row-shifted products,
//   output[row, n] = finish(bias[n] + residual[row, n] + sum over taps and k of
//                           input[row + offset(tap), k] x weights[tap, n, k]).
// A block takes TILE_ROWS x TILE_CHANNELS of the output and walks the input channels in chunks.
// A chunk's rows, with their halo, reach shared memory once and serve all the taps:
//   stage = input [PLANES, BEFORE + TILE_ROWS + AFTER] units, weights [STEPS, 2, TILE_CHANNELS]
//   units.
// A step multiplies two planes at one offset. Loads are not clipped: planes have slack at both
// ends, and what comes from it reaches only rows that are zeroed or never stored.
// A design D, generated from speakrs_py/cuda/designs.py, gives the sizes.
#pragma once
#include "maths.cuh"
#include "planes.cuh"

enum Taps {
    LINE,     // offsets 0 .. TAPS - 1
    DILATED,  // offsets -pitch, 0 and pitch
    SQUARE,   // 3x3 on an image
    // 3x3 with stride 2, and the 1x1 shortcut as a last step with its own output. The input has
    // the output's grid, with the four parities of line and column as planes of their own.
    HALVING,
    NARROWING,  // the same with a stride across only, and so two parities
};
// On clips a row is a line, whose mark is the row of its gates.
enum Finish { RAW, LEAKY, RELU_IMAGE, RELU_CLIPS, GATED };

template <class D>
constexpr bool HAS_SHORTCUT = D::TAPS == HALVING || D::TAPS == NARROWING;

template <class T>
struct SumOf {
    using Type = float;
};
template <>
struct SumOf<Byte> {
    using Type = int;
};
template <class D>
using Sum = typename SumOf<typename D::Input>::Type;

template <class D>
struct ConvArguments {
    const uint4* input;
    const uint4* weights;               // [channel tiles, chunks, STEPS, 2, TILE_CHANNELS]
    const Sum<D>* bias;                 // the shortcut's follows the output's
    const float* factors;               // NORMS: [inputs, gain and shift]; GATED: [rows, channels]
    const typename D::Input* residual;  // or null; laid out as the input
    typename D::Output* output;
    typename D::Output* shortcut;
    int input_stride, output_stride, rows, chunks, channel_tiles;
    int parities;  // to store by, for a convolution with stride 2; or 1
    ImageGrid grid;
};

// Where a step's rows start in the stage, for the tile's first row.
template <class D>
DEVICE int step_offset(int step, int pitch) {
    if constexpr (D::TAPS == LINE) {
        constexpr int LENGTH = D::STEPS * 2 / D::PLANES;
        return step / LENGTH * 2 * D::STAGE_ROWS + step % LENGTH;
    }
    if constexpr (D::TAPS == DILATED)
        return step / 3 * 2 * D::STAGE_ROWS + D::BEFORE + (step % 3 - 1) * pitch;
    const int tap = step == 9 ? 4 : step, down = tap / 3 - 1, across = tap % 3 - 1;
    if constexpr (D::TAPS == SQUARE) return D::BEFORE + down * pitch + across;
    if constexpr (D::TAPS == NARROWING)
        return (across != 0) * 2 * D::STAGE_ROWS + D::BEFORE + down * pitch - (across < 0);
    const int parity = (down != 0) * 2 + (across != 0);
    return parity * 2 * D::STAGE_ROWS + D::BEFORE - (down < 0) * pitch - (across < 0);
}

// Stores the ReLU of a real pixel, and zero for padding.
DEVICE void store_relu(float* to, float2 pair, bool real) {
    const int keep = -real;
    *reinterpret_cast<int2*>(to) =
        make_int2(__float_as_int(relu(pair.x)) & keep, __float_as_int(relu(pair.y)) & keep);
}

DEVICE void store_relu(half* to, float2 pair, bool real) {
    *reinterpret_cast<unsigned*>(to) = relu_as_halves(pair) & -real;
}

// A thread's part of the output, laid out as mma leaves it: D::ROW_TILES tiles of 16 rows,
// ROW_STEP apart, by D::WARP_CHANNELS channels.
template <class D, int ROW_STEP>
struct Sums {
    static constexpr int OCTETS = D::WARP_CHANNELS / 8;
    Sum<D> values[D::ROW_TILES][OCTETS][4];
    int first_row, first_channel;

    DEVICE Sums(int warp_row, int warp_channel, const Sum<D>* bias,
                const typename D::Input* residual = nullptr, int stride = 0)
        : first_row(warp_row + threadIdx.x % 32 / 4), first_channel(warp_channel) {
        // The bias follows the branch: ptxas serializes wgmma on sums that come straight from one.
        constexpr bool ADDS = D::TAPS == SQUARE && sizeof(*residual) > 1;
        if constexpr (ADDS) {
            memset(values, 0, sizeof values);
            if (residual) load(residual, stride);
        }
#pragma unroll
        for (int n = 0; n < OCTETS; ++n) {
            const auto pair = load_pair(bias + first_channel + 8 * n + in_octet());
#pragma unroll
            for (int r = 0; r < ROWS; ++r) {
                at(r, n, 0) = ADDS ? at(r, n, 0) + pair.x : pair.x;
                at(r, n, 1) = ADDS ? at(r, n, 1) + pair.y : pair.y;
            }
        }
    }

    static constexpr int ROWS = 2 * D::ROW_TILES;
    static DEVICE int in_octet() { return threadIdx.x % 4 * 2; }
    DEVICE int row(int r) const { return first_row + r / 2 * ROW_STEP + r % 2 * 8; }
    DEVICE Sum<D>& at(int r, int n, int j) { return values[r / 2][n][r % 2 * 2 + j]; }
    DEVICE float2 pair(int r, int n) { return make_float2(at(r, n, 0), at(r, n, 1)); }

    template <class T>
    DEVICE void load(const T* planes, int stride) {
        const T* mine = element(planes, stride, first_row, first_channel + in_octet());
#pragma unroll
        for (int n = 0; n < OCTETS; ++n) {
            const T* octet = units_on(mine, 8 * n / UNIT<T> * stride);
#pragma unroll
            for (int r = 0; r < ROWS; ++r) {
                const float2 pair = load_pair(octet + (row(r) - first_row) * UNIT<T>);
                at(r, n, 0) = pair.x, at(r, n, 1) = pair.y;
            }
        }
    }

    template <Finish FINISH>
    DEVICE void store(typename D::Output* output, const ConvArguments<D>& a) {
        using T = typename D::Output;
        const int stride = a.output_stride;
        const int parities = D::TAPS == SQUARE ? a.parities : 1;
        const int pair_stride = 2 * parities * stride;
        constexpr int AT_ONCE = sizeof(T) == 1 ? 2 : 1;  // octets; see conv_int8.cuh
        output = element(output, stride, first_channel / (2 * UNIT<T>)*pair_stride,
                         AT_ONCE * in_octet());
        const auto offset = [&](int n) {
            return 8 * n / UNIT<T> / 2 * pair_stride + 8 * n / UNIT<T> % 2 * stride;
        };
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            if (row(r) >= a.rows) continue;
            const Pixel pixel(a.grid, row(r));
            const int to = parities > 1 ? pixel.split(a.grid, parities, stride) : row(r);
            const int mark = FINISH == RELU_CLIPS || FINISH == GATED ? a.grid.marks[row(r)] : 0;
            T* address = units_on(output, to);
#pragma unroll
            for (int n = 0; n < OCTETS; n += AT_ONCE) {
                if (n) address = units_on(address, offset(n) - offset(n - AT_ONCE));
                const float2 sum = pair(r, n);
                if constexpr (sizeof(T) == 1) {
                    *reinterpret_cast<int*>(address) = at(r, n, 0) & -(FINISH == RAW || pixel.real);
                } else if constexpr (FINISH == RELU_IMAGE || FINISH == RELU_CLIPS) {
                    store_relu(address, sum, FINISH == RELU_IMAGE ? pixel.real : mark >= 0);
                } else if constexpr (FINISH == GATED) {
                    const float2 gate = load_pair(a.factors + max(mark, 0) * D::TILE_CHANNELS +
                                                  8 * n + in_octet());
                    store_pair(address, make_float2(sum.x * gate.x, sum.y * gate.y));
                } else if constexpr (FINISH == LEAKY) {
                    store_pair(address, make_float2(leaky_relu(sum.x), leaky_relu(sum.y)));
                } else {
                    store_pair(address, sum);
                }
            }
        }
    }
};

// The sums of one tile, from bias to store. Only a design with a shortcut uses the second set.
template <class D, int ROW_STEP>
struct TileSums {
    static constexpr int MAIN_STEPS = D::STEPS - HAS_SHORTCUT<D>;
    Sums<D, ROW_STEP> main, shortcut;

    DEVICE TileSums(int warp_row, int warp_channel, const ConvArguments<D>& a)
        : main(warp_row, warp_channel, a.bias, a.residual, a.input_stride),
          shortcut(warp_row, warp_channel,
                   a.bias + HAS_SHORTCUT<D> * a.channel_tiles * D::TILE_CHANNELS) {}

    DEVICE void store(const ConvArguments<D>& a) {
        main.template store<D::FINISH>(a.output, a);
        if constexpr (HAS_SHORTCUT<D>) shortcut.template store<RAW>(a.shortcut, a);
    }
};
