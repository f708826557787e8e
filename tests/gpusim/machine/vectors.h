// The host's widest vectors, and FP16 conversions on its own instructions where it has them.
#pragma once
#include "common.h"

#if defined(__F16C__)
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
constexpr int WIDTH = 16;
#elif defined(__F16C__)
constexpr int WIDTH = 8;
#else
constexpr int WIDTH = 4;
#endif
constexpr int VECTORS = 32 / WIDTH;  // in a register

typedef float Floats __attribute__((vector_size(4 * WIDTH)));
typedef u32 Words __attribute__((vector_size(4 * WIDTH)));
typedef s32 Integers __attribute__((vector_size(4 * WIDTH)));
typedef u16 Halves __attribute__((vector_size(2 * WIDTH)));

template <size_t... I>
constexpr Words lane_numbers(std::index_sequence<I...>) {
    return Words{I...};
}
constexpr Words LANES = lane_numbers(std::make_index_sequence<WIDTH>());

#if defined(__AVX512F__)
inline Floats widen(Halves h) { return _mm512_maskz_cvtph_ps(-1, __m256i(h)); }
inline Halves narrow(Floats f) {
    return Halves(_mm512_maskz_cvtps_ph(-1, f, _MM_FROUND_TO_NEAREST_INT));
}
#elif defined(__F16C__)
inline Floats widen(Halves h) { return _mm256_cvtph_ps(__m128i(h)); }
inline Halves narrow(Floats f) { return Halves(_mm256_cvtps_ph(f, _MM_FROUND_TO_NEAREST_INT)); }
#else
#if defined(__aarch64__)
using Half = __fp16;
#else
using Half = _Float16;
#endif
inline Floats widen(Halves h) {
    Floats f{};
    for (int i = 0; i < WIDTH; i++) f[i] = bits_as<Half>(u16(h[i]));
    return f;
}
inline Halves narrow(Floats f) {
    Halves h{};
    for (int i = 0; i < WIDTH; i++) h[i] = bits_as<u16>(Half(f[i]));
    return h;
}
#endif

// The FP16 value in the low half of each word, and back.
inline Floats from_half(Words words) { return widen(__builtin_convertvector(words, Halves)); }
inline Words to_half(Floats values) { return __builtin_convertvector(narrow(values), Words); }
