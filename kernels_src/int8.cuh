// 8-bit activations. speakrs_py/models/quantization/integers.py defines the arithmetic, to the bit.
// Conversions to and from integers are slow, so a whole number n travels as the float WHOLE + n,
// whose low byte is n's.
#pragma once
#include "ptx.cuh"

using Byte = unsigned char;
constexpr float WHOLE = 0x1.8p23f;

// The nearest whole number from `low` to `low` + 255, ties to even, plus `offset`.
DEVICE float saturated(float x, float low = 0.0f, float offset = WHOLE) {
    return __fadd_rn(fminf(fmaxf(x, low), low + 255.0f), offset);
}

DEVICE unsigned low_bytes(const float* four) {
    const auto two = [&](int i) {
        return __byte_perm(__float_as_uint(four[i]), __float_as_uint(four[i + 1]), 0x40);
    };
    return __byte_perm(two(0), two(2), 0x5410);
}

// WHOLE + byte i of a word.
DEVICE float whole_byte(unsigned word, int i) {
    return __uint_as_float(__byte_perm(word, __float_as_uint(WHOLE), 0x7650 + i));
}
