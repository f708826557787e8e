// One thin wrapper for each sm_90a instruction: mbarrier, bulk copies, stmatrix and wgmma.
#pragma once
#include "ptx.cuh"

struct Barrier {
    unsigned long long state;

    DEVICE void init(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
                     :: "r"(shared_address(this)), "r"(arrivals) : "memory");
    }

    DEVICE void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];"
                     :: "r"(shared_address(this)) : "memory");
    }

    DEVICE void arrive_expecting(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     :: "r"(shared_address(this)), "r"(bytes) : "memory");
    }

    // Returns once phase number `phase` is complete. Phase -1 is complete from the start.
    DEVICE void wait(int phase) {
        unsigned done;
        do {
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                         " selp.u32 %0, 1, 0, p; }"
                         : "=r"(done) : "r"(shared_address(this)), "r"(phase & 1) : "memory");
        } while (!done);
    }
};

// Puts this thread's ordinary shared stores before what the copy engine and wgmma do next.
DEVICE void fence_async_proxy() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Global to shared on the copy engine; `arrived` counts the bytes.
DEVICE void bulk_copy(uint4* to, const uint4* from, int units, Barrier& arrived) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];"
                 :: "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(units * 16),
                    "r"(shared_address(&arrived)) : "memory");
}

// Four 8 x 8 matrices of halves, transposed on the way. Lane l points at row l % 8 of matrix l / 8.
DEVICE void load_transposed(unsigned (&to)[4], const uint4* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row)) : "memory");
}

DEVICE void store_transposed(uint4* row, const unsigned (&from)[4]) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
                 :: "r"(shared_address(row)), "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
                 : "memory");
}

// Describes rows of 16 halves, unswizzled: the first 8 halves of consecutive rows are consecutive
// units, and the other 8 lie `plane_units` further on. Adding n moves the start by n units.
// This is the descriptor's low word; the high word always says that 8 rows take 8 units.
DEVICE unsigned matrix_descriptor(const uint4* start, int plane_units) {
    return (shared_address(start) & 0x3FFFF) >> 4 | plane_units << 16;
}

DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int UNFINISHED>
DEVICE void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(UNFINISHED) : "memory");
}

// Keeps the compiler from moving a use of an accumulator across a wgmma fence or wait.
DEVICE void pin(float& value) { asm volatile("" : "+f"(value) :: "memory"); }

template <class T, int N>
DEVICE void pin(T (&values)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) pin(values[i]);
}

#define SUMS_8(n) "+f"(sum[n][0]), "+f"(sum[n][1]), "+f"(sum[n][2]), "+f"(sum[n][3])
#define SUMS_16(n) SUMS_8(n), SUMS_8(n + 1)
#define SUMS_32(n) SUMS_16(n), SUMS_16(n + 2)
#define SUMS_40(n) SUMS_32(n), SUMS_8(n + 4)
#define SUMS_80(n) SUMS_40(n), SUMS_40(n + 5)
#define SUMS_64(n) SUMS_32(n), SUMS_32(n + 4)
#define SUMS_128(n) SUMS_64(n), SUMS_64(n + 8)
#define LIST_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define LIST_32 LIST_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define LIST_40 LIST_32 ", %16, %17, %18, %19"
#define LIST_64 LIST_40 ", %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define LIST_80 LIST_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define LIST_128 LIST_80 ", %40, %41, %42, %43, %44, %45, %46, %47" \
                         ", %48, %49, %50, %51, %52, %53, %54, %55" \
                         ", %56, %57, %58, %59, %60, %61, %62, %63"

// sum [64, N] += a [64, 16] x b [N, 16]. Warp w of the group holds rows 16w.., laid out as by mma.
#define DEFINE_WGMMA(N, A, B)                                                                \
    DEVICE void wgmma(float (&sum)[N / 8][4], unsigned a, unsigned b) {                      \
        asm volatile("{ .reg .b64 a, b; mov.b64 a, {" A ", 8}; mov.b64 b, {" B ", 8};"       \
                     " wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16"               \
                     " {" LIST_##N "}, a, b, 1, 1, 1, 0, 0; }" : SUMS_##N(0) : "r"(a), "r"(b)); \
    }

DEFINE_WGMMA(16, "%8", "%9")
DEFINE_WGMMA(32, "%16", "%17")
DEFINE_WGMMA(64, "%32", "%33")
DEFINE_WGMMA(80, "%40", "%41")
DEFINE_WGMMA(128, "%64", "%65")

// The same with `a` in registers: each warp has its 16 rows, as for mma.
#define DEFINE_WGMMA_FROM_REGISTERS(N, A, B)                                       \
    DEVICE void wgmma(float (&sum)[N / 8][4], const uint4& a, unsigned b) {        \
        asm volatile("{ .reg .b64 b; mov.b64 b, {" B ", 8};"                       \
                     " wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16"     \
                     " {" LIST_##N "}, {" A "}, b, 1, 1, 1, 0; }"                  \
                     : SUMS_##N(0) : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b)); \
    }

DEFINE_WGMMA_FROM_REGISTERS(40, "%20, %21, %22, %23", "%24")
DEFINE_WGMMA_FROM_REGISTERS(80, "%40, %41, %42, %43", "%44")
