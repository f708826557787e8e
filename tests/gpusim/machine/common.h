// Number types, result codes and the one exception of the simulator.
#pragma once
#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;

// The CUresult codes that the simulator can return: name, value, the driver's wording.
#define RESULTS(X)                                                                                \
    X(INVALID_VALUE, 1, "invalid argument")                                                       \
    X(OUT_OF_MEMORY, 2, "out of memory")                                                          \
    X(NOT_INITIALIZED, 3, "initialization error")                                                 \
    X(NO_DEVICE, 100, "no CUDA-capable device is detected")                                       \
    X(INVALID_DEVICE, 101, "invalid device ordinal")                                              \
    X(INVALID_CONTEXT, 201, "invalid device context")                                             \
    X(NO_BINARY_FOR_GPU, 209, "no kernel image is available for execution on the device")         \
    X(INVALID_PTX, 218, "a PTX JIT compilation failed")                                           \
    X(UNSUPPORTED_PTX_VERSION, 222,                                                               \
      "the provided PTX was compiled with an unsupported toolchain.")                             \
    X(INVALID_HANDLE, 400, "invalid resource handle")                                             \
    X(ILLEGAL_STATE, 401, "the operation cannot be performed in the present state")               \
    X(NOT_FOUND, 500, "named symbol not found")                                                   \
    X(NOT_READY, 600, "device not ready")                                                         \
    X(ILLEGAL_ADDRESS, 700, "an illegal memory access was encountered")                           \
    X(CONTEXT_IS_DESTROYED, 709, "context is destroyed")                                          \
    X(ILLEGAL_INSTRUCTION, 715, "an illegal instruction was encountered")                         \
    X(MISALIGNED_ADDRESS, 716, "misaligned address")                                              \
    X(LAUNCH_FAILED, 719, "unspecified launch failure")                                           \
    X(COOPERATIVE_LAUNCH_TOO_LARGE, 720, "too many blocks in cooperative launch")                 \
    X(NOT_SUPPORTED, 801, "operation not supported")                                              \
    X(STREAM_CAPTURE_UNSUPPORTED, 900, "operation not permitted when stream is capturing")        \
    X(STREAM_CAPTURE_INVALIDATED, 901, "operation failed due to a previous error during capture") \
    X(STREAM_CAPTURE_UNJOINED, 904, "capturing stream has unjoined work")                         \
    X(STREAM_CAPTURE_ISOLATION, 905, "dependency created on uncaptured work in another stream")   \
    X(STREAM_CAPTURE_WRONG_THREAD, 908,                                                           \
      "attempt to terminate a thread-local capture sequence "                                     \
      "from another thread")

#define ENUMERATOR(name, value, text) name = value,
enum Result { SUCCESS = 0, RESULTS(ENUMERATOR) };

// The driver call that catches this returns `code`, and prints `cause` unless it is empty.
struct Error {
    Result code;
    std::string cause = {};
};

[[gnu::format(printf, 1, 2)]] inline std::string format(const char* pattern, ...) {
    char text[1024];
    va_list values;
    va_start(values, pattern);
    vsnprintf(text, sizeof text, pattern, values);
    va_end(values);
    return text;
}

inline void require(bool condition, Result code, const char* cause = "") {
    if (!condition) throw Error{code, cause};
}

template <class To, class From>
To bits_as(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

constexpr u64 round_up(u64 value, u64 step) { return (value + step - 1) / step * step; }

// Bytes that nothing has written: a NaN in FP16 and in FP32, and -1 as an integer.
constexpr int POISON = 0xff;
