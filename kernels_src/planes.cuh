// The layout of every activation: [planes, rows] of 16-byte units.
// A unit holds 16 byte, 8 half or 4 float channels of one row, and a plane is `stride` units long.
// Consecutive rows of a plane are what ldmatrix, wgmma and a warp's stores all want, so no
// kernel swizzles or transposes, and a convolution's tap is only an offset.
#pragma once
#include <cuda_fp16.h>

#include "int8.cuh"
#include "ptx.cuh"
#include "sizes.cuh"

template <class T>
constexpr int UNIT = 16 / sizeof(T);

template <class T>
DEVICE T* element(T* planes, int stride, int row, int channel) {
    return planes + static_cast<long long>(channel / UNIT<T> * stride + row) * UNIT<T> +
           channel % UNIT<T>;
}

// A pointer some units on, in one instruction: the compiler would fold it into the 64-bit sum that
// made the pointer, and work all of that out again for each access.
template <class T>
DEVICE T* units_on(T* pointer, int units) {
    asm("mad.wide.s32 %0, %1, 16, %0;" : "+l"(pointer) : "r"(units));
    __builtin_assume(__isGlobal(pointer));
    return pointer;
}

DEVICE int2 load_pair(const int* from) { return *reinterpret_cast<const int2*>(from); }

DEVICE float2 load_pair(const float* from) { return *reinterpret_cast<const float2*>(from); }

DEVICE float2 load_pair(const half* from) {
    return __half22float2(*reinterpret_cast<const half2*>(from));
}

DEVICE void store_pair(float* to, float2 pair) { *reinterpret_cast<float2*>(to) = pair; }

DEVICE void store_pair(half* to, float2 pair) {
    *reinterpret_cast<half2*>(to) = __float22half2_rn(pair);
}

DEVICE void store_quad(float* to, float4 quad) { *reinterpret_cast<float4*>(to) = quad; }

DEVICE void store_quad(half* to, float4 quad) {
    const half2 pairs[2] = {__floats2half2_rn(quad.x, quad.y), __floats2half2_rn(quad.z, quad.w)};
    uint2 bits;
    memcpy(&bits, pairs, sizeof bits);
    *reinterpret_cast<uint2*>(to) = bits;
}

// Channels 8 x octet .. 8 x octet + 7 of a row, as whole units.
template <class T>
DEVICE void load_octet(float (&to)[8], const T* planes, int stride, int row, int octet) {
    constexpr int UNITS = 8 / UNIT<T>;
    uint4 units[UNITS];
#pragma unroll
    for (int i = 0; i < UNITS; ++i)
        units[i] = reinterpret_cast<const uint4*>(planes)[(octet * UNITS + i) * stride + row];
    T values[8];
    memcpy(values, units, sizeof values);
#pragma unroll
    for (int i = 0; i < 8; ++i) to[i] = values[i];
}

template <class T>
DEVICE void store_octet(T* planes, int stride, int row, int octet, const float (&from)[8]) {
    constexpr int UNITS = 8 / UNIT<T>;
    uint4 units[UNITS];
#pragma unroll
    for (int i = 0; i < 8; i += 2)
        store_pair(reinterpret_cast<T*>(units) + i, make_float2(from[i], from[i + 1]));
#pragma unroll
    for (int i = 0; i < UNITS; ++i)
        reinterpret_cast<uint4*>(planes)[(octet * UNITS + i) * stride + row] = units[i];
}

// Images lie one after another as lines of pixels, with time running down and mel across. Each
// line starts with a zero pixel and each image with zero lines, which are all the padding that a
// 3x3 convolution needs. Whoever writes an image writes its zeros too.
// Clips of any lengths are one image, with a table of which lines are real.
struct ImageGrid {
    const int* marks;  // or null: for each line, negative if it lies between clips
    int pitch, image_lines, lead_lines, real_lines;
    unsigned pitch_inverse, image_lines_inverse;  // 2^32 over each, rounded up
};

struct Pixel {
    int line, column, image, time;
    bool real;

    DEVICE Pixel(const ImageGrid& grid, int row)
        : line(__umulhi(row, grid.pitch_inverse)),
          column(row - line * grid.pitch),
          image(__umulhi(line, grid.image_lines_inverse)),
          time(line - image * grid.image_lines - grid.lead_lines),
          real(column > 0 && static_cast<unsigned>(time) < grid.real_lines &&
               (!grid.marks || grid.marks[line] >= 0)) {}

    // For a convolution with stride 2, each pair of planes becomes a pair for each of `parities`:
    // 2 of the column, or 4 of line and column. This is the pixel's unit from the first of them.
    DEVICE int split(const ImageGrid& grid, int parities, int stride) const {
        const int by_line = parities / 4, parity = (line & by_line) * 2 + (column + 1) % 2;
        return parity * 2 * stride + (line >> by_line) * (grid.pitch / 2 + 1) + (column + 1) / 2;
    }
};
