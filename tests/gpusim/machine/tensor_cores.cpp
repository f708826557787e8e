// mma, wgmma, ldmatrix and stmatrix. All work on 8 x 8 tiles of FP16: a register holds one, row by
// row, so lane 4 * row + j holds columns 2j and 2j + 1. A register of bytes is two such tiles.
#include "bulk.h"
#include "vectors.h"
#include "warp.h"

namespace {

// A tile in FP32: [column parity][vector], with the lanes as in the register.
struct Tile {
    Floats values[2][VECTORS];

    Tile() = default;
    explicit Tile(const void* halves) {
        for (int v = 0; v < VECTORS; v++) {
            Words words = static_cast<const Words*>(halves)[v];
            values[0][v] = from_half(words);
            values[1][v] = from_half(words >> 16);
        }
    }
};

// Element j of rows first, first + 2, first + 4 and first + 6, repeated across the vector.
[[gnu::always_inline]] inline Floats alternate_rows(const Floats* tile, int first, int j) {
    if constexpr (VECTORS == 2)
        return __builtin_shuffle(tile[0], tile[1], LANES % 4 * 8 + (first * 4 + j));
    const float* at = reinterpret_cast<const float*>(tile) + first * 4 + j;
    return __builtin_shuffle(Floats{at[0], at[8], at[16], at[24]}, LANES % 4);
}

// sums (8 DOWN x 8, in registers) += a (8 DOWN x 8 STEPS) times the transpose of b (8 x 8 STEPS).
template <int STEPS, int DOWN = 2>
[[gnu::always_inline]] inline void multiply(Floats (&sums)[4][VECTORS], const Tile* a,
                                            const Tile* b) {
#pragma GCC unroll 16
    for (int k = 0; k < 8 * STEPS; k++) {
        int step = k / 8, j = k % 8 / 2, parity = k % 2;
        Floats even = alternate_rows(b[step].values[parity], 0, j);
        Floats odd = alternate_rows(b[step].values[parity], 1, j);
#pragma GCC unroll 16
        for (int i = 0; i < DOWN * VECTORS; i++) {
            int half = i / VECTORS, v = i % VECTORS;
            Floats rows =
                __builtin_shuffle(a[DOWN * step + half].values[parity][v], LANES / 4 * 4 + j);
            sums[2 * half][v] += rows * even;
            sums[2 * half + 1][v] += rows * odd;
        }
    }
}

template <int STEPS>
void mma(Warp& warp, const Op& op, Mask) {
    Tile tiles[3 * STEPS];
    for (int i = 0; i < 3 * STEPS; i++) tiles[i] = Tile(warp.reg(op.arg[4 + i]));
    Floats sums[4][VECTORS];
    for (int i = 0; i < 4; i++)
        std::copy_n(warp.reg<Floats>(op.arg[4 + 3 * STEPS + i]), VECTORS, sums[i]);
    multiply<STEPS>(sums, tiles, tiles + 2 * STEPS);
    for (int i = 0; i < 4; i++) std::copy_n(sums[i], VECTORS, warp.reg<Floats>(op.arg[i]));
}

// The sums are rounded to FP16 once for each instruction.
template <int STEPS>
void mma_to_halves(Warp& warp, const Op& op, Mask) {
    Tile tiles[3 * STEPS + 2];
    for (int i = 0; i < 3 * STEPS + 2; i++) tiles[i] = Tile(warp.reg(op.arg[2 + i]));
    Floats sums[4][VECTORS];
    memcpy(sums, tiles + 3 * STEPS, sizeof sums);
    multiply<STEPS>(sums, tiles, tiles + 2 * STEPS);
    for (int i = 0; i < 2 * VECTORS; i++) {
        int half = i / VECTORS, v = i % VECTORS;
        warp.reg<Words>(op.arg[half])[v] =
            to_half(sums[2 * half][v]) | to_half(sums[2 * half + 1][v]) << 16;
    }
}

// Bytes 2 * pair and 2 * pair + 1 of each word. Both operands get the same order of columns.
Tile tile_of_bytes(const Words* words, int pair, bool is_signed) {
    Tile tile;
    for (int i = 0; i < 2 * VECTORS; i++) {
        Words top = words[i / 2] << (24 - 16 * pair - 8 * (i % 2));
        Integers value = is_signed ? Integers(top) >> 24 : Integers(top >> 24);
        tile.values[i % 2][i / 2] = __builtin_convertvector(value, Floats);
    }
    return tile;
}

// 8 DOWN rows by 16 DEEP bytes, whose sums FP32 holds exactly. The variant says which are signed.
template <int DOWN, int DEEP>
void mma_of_bytes(Warp& warp, const Op& op, Mask) {
    const u32 *a = op.arg + 2 * DOWN, *b = a + DOWN * DEEP, *c = b + DEEP;
    Tile left[2 * DEEP * DOWN], right[2 * DEEP];
    for (int step = 0; step < 2 * DEEP; step++) {
        right[step] = tile_of_bytes(warp.reg<Words>(b[step / 2]), step % 2, op.variant & 1);
        for (int half = 0; half < DOWN; half++)
            left[DOWN * step + half] =
                tile_of_bytes(warp.reg<Words>(a[step / 2 * DOWN + half]), step % 2, op.variant & 2);
    }
    Floats products[4][VECTORS] = {};
    multiply<2 * DEEP, DOWN>(products, left, right);
    Integers sums[2 * DOWN][VECTORS];
    for (int i = 0; i < 2 * DOWN; i++)
        for (int v = 0; v < VECTORS; v++)
            sums[i][v] =
                warp.reg<Integers>(c[i])[v] + __builtin_convertvector(products[i][v], Integers);
    for (int i = 0; i < 2 * DOWN; i++) std::copy_n(sums[i], VECTORS, warp.reg<Integers>(op.arg[i]));
}

void gather_tile(void* tile, char* const* rows, bool transposed) {
    u16* to = static_cast<u16*>(tile);
    if (!transposed) {
        for (int row = 0; row < 8; row++) memcpy(to + 8 * row, rows[row], 16);
        return;
    }
    for (int row = 0; row < 8; row++)
        for (int column = 0; column < 8; column++)
            to[8 * column + row] = reinterpret_cast<u16*>(rows[row])[column];
}

Mask row_lanes(int tiles) { return ALL_LANES >> (32 - 8 * tiles); }

void load_matrices(Warp& warp, const Op& op, Mask) {
    int tiles = op.arg_count - 2;
    Pointers rows;
    locate(warp, op, row_lanes(tiles), Space::shared, op.arg + tiles, 16, rows);
    for (int i = 0; i < tiles; i++) gather_tile(warp.reg(op.arg[i]), &rows[8 * i], op.variant);
}

void store_matrices(Warp& warp, const Op& op, Mask) {
    int tiles = op.arg_count - 2;
    Pointers rows;
    locate(warp, op, row_lanes(tiles), Space::shared, op.arg, 16, rows);
    for (int row = 0; row < 8 * tiles; row++) {
        const u16* tile = warp.reg<u16>(op.arg[2 + row / 8]);
        u16* to = reinterpret_cast<u16*>(rows[row]);
        for (int i = 0; i < 8; i++)
            to[i] = op.variant ? tile[8 * i + row % 8] : tile[row % 8 * 8 + i];
        warp.block->note_store(rows[row]);
    }
}

// A wgmma operand in shared memory, as its descriptor lays it out.
struct SharedMatrix {
    u32 start, leading, stride, span;  // in bytes; a span of 16 is no swizzle
    bool transposed;                   // K is the slow dimension

    SharedMatrix(u64 descriptor, bool transposed)
        : start((descriptor & 0x3fff) << 4),
          leading((descriptor >> 16 & 0x3fff) << 4),
          stride((descriptor >> 32 & 0x3fff) << 4),
          span(descriptor >> 62 ? 256 >> (descriptor >> 62) : 16),
          transposed(transposed) {}

    // Rows 8 * group onwards of M or N, and columns 8 * step onwards of K.
    Tile tile(const Warp& warp, const Op& op, u32 group, u32 step) const {
        u32 across = span / 16;
        u32 first = start + (span == 16 ? group * stride + step * leading
                             : !transposed
                                 ? group * stride + step * 16
                                 : group / across * leading + group % across * 16 + step * stride);
        const Block& block = *warp.block;
        Words halves[VECTORS];
        if (span == 16 && !transposed && block.shared.holds(first, 128) &&
            !block.unfenced(block.shared.at(first), 128))
            return Tile(memcpy(halves, block.shared.at(first), 128));
        char* rows[8];
        for (u32 row = 0; row < 8; row++) {
            rows[row] =
                locate(warp, op, 0, Space::shared, swizzled(first + row * span, span), 16, 16);
            if (block.unfenced(rows[row], 16))
                fault(warp, op, 0, LAUNCH_FAILED, MISSING_PROXY_FENCE);
        }
        gather_tile(halves, rows, transposed);
        return Tile(halves);
    }
};

// A warp's 16 rows of a wgmma. The operands are read, and the sums written, when it is waited for.
template <bool A_IN_REGISTERS>
void start_wgmma(Warp& warp, const Op& op, Mask) {
    const u32* a = op.arg + op.variant * 4;
    const u32* b = a + (A_IN_REGISTERS ? 4 : 1);  // then: accumulate, scale A, scale B, transposes
    u64 a_descriptor = A_IN_REGISTERS ? 0 : *warp.reg<u64>(a[0]),
        b_descriptor = *warp.reg<u64>(b[0]);
    auto has_base_offset = [](u64 descriptor) { return descriptor >> 62 && descriptor >> 49 & 7; };
    if (has_base_offset(a_descriptor) || has_base_offset(b_descriptor) || b[2] != 1 || b[3] != 1)
        fault(warp, op, 0, ILLEGAL_INSTRUCTION,
              "wgmma with a base offset or a negated operand is not modelled");
    if (warp.index / 4 >= warp.block->warps.size() / 4)
        fault(warp, op, 0, ILLEGAL_INSTRUCTION, "wgmma needs a whole warpgroup");
    SharedMatrix left(a_descriptor, b[4]), right(b_descriptor, op.arg[op.arg_count - 1]);
    bool accumulate = warp.predicate(b[1]) & 1;
    warp.matrix_products.add([&warp, &op, a, left, right, accumulate] {
        Tile rows[4];
        for (u32 i = 0; i < 4; i++)
            rows[i] = A_IN_REGISTERS ? Tile(warp.reg(a[i]))
                                     : left.tile(warp, op, warp.index % 4 * 2 + i % 2, i / 2);
        for (u32 group = 0; group < op.variant; group++) {
            const u32* d = op.arg + 4 * group;
            Tile columns[2] = {right.tile(warp, op, group, 0), right.tile(warp, op, group, 1)};
            Floats sums[4][VECTORS] = {};
            if (accumulate)
                for (int i = 0; i < 4; i++) std::copy_n(warp.reg<Floats>(d[i]), VECTORS, sums[i]);
            multiply<2>(sums, rows, columns);
            for (int i = 0; i < 4; i++) std::copy_n(sums[i], VECTORS, warp.reg<Floats>(d[i]));
        }
    });
}

}  // namespace

void define_tensor_cores() {
    define("mma.m16n8k8.row.col.f32.f16.f16.f32", {"WWWWwwwwwww", mma<1>, Flow::aligned, 75});
    define("mma.m16n8k16.row.col.f32.f16.f16.f32", {"WWWWwwwwwwwwww", mma<2>, Flow::aligned, 80});
    define("mma.m16n8k8.row.col.f16.f16.f16.f16", {"WWwwwww", mma_to_halves<1>, Flow::aligned, 75});
    define("mma.m16n8k16.row.col.f16.f16.f16.f16",
           {"WWwwwwwwww", mma_to_halves<2>, Flow::aligned, 80});
    for (u8 signs = 0; signs < 4; signs++) {
        std::string types = format(".row.col.s32.%c8.%c8.s32", "us"[signs / 2], "us"[signs % 2]);
        define("mma.m8n8k16" + types, {"WWwwww", mma_of_bytes<1, 1>, Flow::aligned, 75, signs});
        define("mma.m16n8k16" + types,
               {"WWWWwwwwwww", mma_of_bytes<2, 1>, Flow::aligned, 80, signs});
        define("mma.m16n8k32" + types,
               {"WWWWwwwwwwwwww", mma_of_bytes<2, 2>, Flow::aligned, 80, signs});
    }
    for (int tiles : {1, 2, 4})
        for (u8 transposed : {0, 1}) {
            std::string count = ".x" + std::to_string(tiles) + (transposed ? ".trans" : "");
            for (std::string shape :
                 {".m8n8" + count + ".shared.b16", count + ".m8n8.shared.b16"}) {
                define("ldmatrix" + shape, {std::string(tiles, 'W') + 'a', load_matrices,
                                            Flow::aligned, 75, transposed});
                define("stmatrix" + shape, {'a' + std::string(tiles, 'w'), store_matrices,
                                            Flow::aligned, 90, transposed});
            }
        }

    for (u8 groups = 1; groups <= 32; groups++) {
        std::string name = format("wgmma.mma_async.m64n%dk16.f32.f16.f16", 8 * groups),
                    sums(4 * groups, 'u');
        define(name, {sums + "ddpiiii", start_wgmma<false>, Flow::aligned, SM_90A, groups});
        define(name, {sums + "wwwwdpiii", start_wgmma<true>, Flow::aligned, SM_90A, groups});
    }
    auto commit = [](Warp& warp, const Op&, Mask) { warp.matrix_products.committed++; };
    auto wait = [](Warp& warp, const Op& op, Mask) { warp.matrix_products.wait(op.arg[0]); };
    define("wgmma.fence", {"", [](Warp&, const Op&, Mask) {}, Flow::aligned, SM_90A});
    define("wgmma.commit_group", {"", commit, Flow::aligned, SM_90A});
    define("wgmma.wait_group", {"i", wait, Flow::aligned, SM_90A});
}
