// What a convolution does differently in 8 bits: how its int32 sums become bytes.
// The host orders each 16 output channels so that a thread's pairs in two octets are four
// neighbours, and so one word. `factors` holds a block's two gains, the byte that stands for a
// residual of 0, one float unused, and then a multiplier for each bias.
#pragma once
#include "conv.cuh"

template <class D>
struct ByteTileSums {
    using Part = Sums<D, 16>;
    static constexpr int MAIN_STEPS = D::STEPS - HAS_SHORTCUT<D>, WORDS = Part::OCTETS / 2;
    Part main, shortcut;
    unsigned residuals[Part::ROWS][WORDS];

    DEVICE ByteTileSums(int warp_row, int warp_channel, const ConvArguments<D>& a)
        : main(warp_row, warp_channel, a.bias),
          shortcut(warp_row, warp_channel, a.bias + HAS_SHORTCUT<D> * outputs(a)) {
        if (!adds(a)) return;
        const Byte* mine =
            element(a.residual, a.input_stride, main.first_row, warp_channel + 2 * main.in_octet());
#pragma unroll
        for (int w = 0; w < WORDS; ++w, mine = units_on(mine, a.input_stride)) {
#pragma unroll
            for (int r = 0; r < Part::ROWS; ++r)
                residuals[r][w] = *reinterpret_cast<const unsigned*>(mine + 8 * r * UNIT<Byte>);
        }
    }

    static DEVICE int outputs(const ConvArguments<D>& a) {
        return a.channel_tiles * D::TILE_CHANNELS;
    }
    static DEVICE bool adds(const ConvArguments<D>& a) { return D::TAPS == SQUARE && a.residual; }

    // Leaves each word's bytes, from finish(scaled sum, row, word, byte), in the first of its sums.
    template <class Each>
    static DEVICE void to_words(Part& sums, const float* multipliers, Each finish) {
#pragma unroll
        for (int w = 0; w < WORDS; ++w) {
            const float* mine = multipliers + sums.first_channel + 16 * w + sums.in_octet();
            const float2 low = load_pair(mine), high = load_pair(mine + 8);
            const float by[4] = {low.x, low.y, high.x, high.y};
#pragma unroll
            for (int r = 0; r < Part::ROWS; ++r) {
                float bytes[4];
#pragma unroll
                for (int i = 0; i < 4; ++i)
                    bytes[i] = finish(__fmul_rn(sums.at(r, 2 * w + i / 2, i % 2), by[i]), r, w, i);
                sums.at(r, 2 * w, 0) = low_bytes(bytes);
            }
        }
    }

    DEVICE void store(const ConvArguments<D>& a) {
        const float* multipliers = a.factors + 4;
        if (adds(a)) {
            const float4 block = *reinterpret_cast<const float4*>(a.factors);
            to_words(main, multipliers, [&](float x, int r, int w, int i) {
                const float residual = whole_byte(residuals[r][w], i) - (WHOLE + block.z);
                const float convolved = saturated(x, -SIGNED_ZERO) - WHOLE;
                return saturated(block.x * convolved + block.y * residual);
            });
        } else {
            to_words(main, multipliers, [](float x, int, int, int) { return saturated(x); });
        }
        if constexpr (HAS_SHORTCUT<D>) {
            to_words(shortcut, multipliers + outputs(a), [](float x, int, int, int) {
                return saturated(x, -SIGNED_ZERO, WHOLE + SIGNED_ZERO);
            });
            shortcut.template store<RAW>(a.shortcut, a);
        }
        main.template store<D::FINISH>(a.output, a);
    }
};
