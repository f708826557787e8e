"""Single instructions against Python's integers and NumPy's floats, and lanes that diverge."""

import itertools
import operator

import numpy as np
from gpusim.host import run, simulated
from gpusim.planted import kernel

LANES = np.arange(32, dtype=np.int32)
WORDS = {"p": ("%p", 1), "h": ("%h", 16), "w": ("%r", 32), "d": ("%d", 64)}


def evaluate(instruction, kinds, rows):
    """An instruction's bits for each row of operand bits. `kinds` are keys of WORDS."""
    table = np.zeros((-(-len(rows) // 32) * 32, 4), np.uint64)
    table[: len(rows), : len(rows[0])] = [[value % 2**64 for value in row] for row in rows]
    names = [f"{WORDS[kind][0]}{i}" for i, kind in enumerate(kinds)]
    body = "mad.lo.u64 %x, %d0, 7, %x;"
    for i, (name, kind) in enumerate(zip(names[1:], kinds[1:], strict=True)):
        body += f"ld.global.b{WORDS[kind][1]} {name}, [%x+{8 * i}];"
    body += f"{instruction} {', '.join(names)};"
    if kinds[0] == "p":
        body += "selp.b64 %d0, 1, 0, %p0; st.global.b64 [%x], %d0;"
    else:
        body += f"st.global.b64 [%x], 0; st.global.b{WORDS[kinds[0]][1]} [%x], {names[0]};"
    return run(kernel(body), table, table, grid=len(table) // 32)[0][: len(rows), 0]


def integers(bits, signed):
    edges = [0, 1, 2, 7, bits - 1, bits, 77, 0x5A3C96E1F00D1234, 2 ** (bits - 1), -1, -2, -77]
    return [(v + signed * 2 ** (bits - 1)) % 2**bits - signed * 2 ** (bits - 1) for v in edges]


def check_integers(instruction, kinds, expected, *operands):
    rows = list(itertools.product(*operands))
    wanted = [int(expected(*row)) % 2 ** WORDS[kinds[0]][1] for row in rows]
    assert evaluate(instruction, kinds, rows).tolist() == wanted, instruction


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def check_integer_type(kind, signed):
    bits = WORDS[kind][1]
    name, values = f"{'us'[signed]}{bits}", integers(bits, signed)
    binary = {"add": operator.add, "sub": operator.sub, "mul.lo": operator.mul, "min": min}
    for op, expected in (binary | {"max": max, "mul.hi": lambda a, b: a * b >> bits}).items():
        check_integers(f"{op}.{name}", kind * 3, expected, values, values)
    for op in ("eq", "ne", "lt", "le", "gt", "ge"):
        check_integers(f"setp.{op}.{name}", f"p{kind * 2}", getattr(operator, op), values, values)
    check_integers(f"div.{name}", kind * 3, quotient, values, values[1:])
    check_integers(f"rem.{name}", kind * 3, lambda a, b: a - quotient(a, b) * b, values, values[1:])
    check_integers(f"mad.lo.{name}", kind * 4, lambda a, b, c: a * b + c, values, values, [5])
    check_integers(f"shr.{name}", f"{kind * 2}w", operator.rshift, values, values[:7])
    check_integers(f"shl.b{bits}", f"{kind * 2}w", operator.lshift, values, values[:7])
    for to in "hwd":
        check_integers(f"cvt.{'us'[signed]}{WORDS[to][1]}.{name}", to + kind, int, values)
    if signed:
        check_integers(f"abs.{name}", kind * 2, abs, values)
        check_integers(f"neg.{name}", kind * 2, operator.neg, values)
    if wide := {"h": "w", "w": "d"}.get(kind):
        check_integers(f"mul.wide.{name}", wide + kind * 2, operator.mul, values, values)

    def extract(a, at, size):
        field = a >> at & (1 << size) - 1
        return field - (signed and size and field >> size - 1 << size)

    def insert(field, into, at, size):
        mask = (1 << size) - 1 << at
        return into & ~mask | field << at & mask

    if kind != "h":
        check_integers(f"bfe.{name}", f"{kind * 2}ww", extract, values, values[:7], values[:6])
        check_integers(f"bfi.b{bits}", f"{kind * 3}ww", insert, [-77], *[values[:7]] * 3)


@simulated()
def test_integer_arithmetic_matches_python():
    for kind, signed in itertools.product("hwd", (False, True)):
        check_integer_type(kind, signed)


@simulated()
def test_bit_manipulation_matches_python():
    def permute(a, b, selectors):
        source = (b << 32 | a).to_bytes(8, "little")
        picks = [selectors >> shift & 15 for shift in (0, 4, 8, 12)]
        picked = [source[p] if p < 8 else 255 * (source[p - 8] > 127) for p in picks]
        return int.from_bytes(picked, "little")

    values = integers(32, False)
    check_integers("popc.b32", "ww", int.bit_count, values)
    check_integers("clz.b32", "ww", lambda a: 32 - a.bit_length(), values)
    check_integers("brev.b32", "ww", lambda a: int(f"{a:032b}"[::-1], 2), values)
    check_integers("prmt.b32", "wwww", permute, values, values, [0x5410, 0x7632, 0x8B4F])
    check_integers("shf.r.wrap.b32", "wwww", lambda a, b, n: (b << 32 | a) >> n % 32, *[values] * 3)
    check_integers(
        "shf.l.wrap.b32", "wwww", lambda a, b, n: (b << 32 | a) << n % 32 >> 32, *[values] * 3
    )


FLOATS = np.float32([0, 1, -1, 0.5, 2.5, -3.7, 1e-40, 6e-6, 65520, 3e38, np.inf, -np.inf, np.nan])


def floats(instruction, kinds, *operands):
    bits = (operand.view(f"u{operand.itemsize}").tolist() for operand in operands)
    return evaluate(instruction, kinds, list(zip(*bits, strict=True))).astype(np.uint32)


@simulated()
def test_float_arithmetic_matches_numpy():
    np.seterr(all="ignore")
    a, b = (grid.ravel() for grid in np.meshgrid(FLOATS, FLOATS))
    exact = {"add": a + b, "sub": a - b, "mul": a * b, "div.rn": a / b, "max.NaN": np.maximum(a, b)}
    exact |= {"min": np.fmin(a, b), "max": np.fmax(a, b), "min.NaN": np.minimum(a, b)}
    for op, expected in exact.items():
        np.testing.assert_array_equal(floats(f"{op}.f32", "www", a, b).view("f4"), expected, op)
    fused = (a.astype(float) * b - a * b).astype("f4")  # the product's rounding error
    np.testing.assert_array_equal(floats("fma.rn.f32", "wwww", a, b, -a * b).view("f4"), fused)

    unordered = np.isnan(a) | np.isnan(b)
    for op in ("eq", "ne", "lt", "le", "gt", "ge"):
        holds = getattr(operator, op)(a, b)
        np.testing.assert_array_equal(floats(f"setp.{op}.f32", "pww", a, b), holds & ~unordered)
        np.testing.assert_array_equal(floats(f"setp.{op}u.f32", "pww", a, b), holds | unordered)

    x, flushed = FLOATS, np.where(abs(FLOATS) < 1e-38, 0, FLOATS)
    unary = {"abs": abs(x), "rcp.rn": 1 / x, "sqrt.rn": x**0.5, "rsqrt.approx": 1 / x**0.5}
    unary |= {"ex2.approx": 2**x, "lg2.approx": np.log2(x), "lg2.approx.ftz": np.log2(flushed)}
    unary |= {"cvt.rni.f32": np.rint(x), "cvt.rzi.f32": np.trunc(x), "cvt.rmi.f32": np.floor(x)}
    for op, expected in (unary | {"cvt.sat.f32": np.nan_to_num(x).clip(0, 1)}).items():
        np.testing.assert_allclose(floats(f"{op}.f32", "ww", x).view("f4"), expected, 2e-7, 0)
    whole = np.nan_to_num(x.astype(float)).clip(-(2**31), 2**31 - 1).astype("i4")
    np.testing.assert_array_equal(floats("cvt.rzi.s32.f32", "ww", x).view("i4"), whole)


@simulated()
def test_conversions_to_bytes_and_their_products_match_numpy():
    x = np.append(FLOATS, np.float32([1.5, 126.5, 127.5, -128.5, -129, 254.5, 255.5]))
    values, words = [-(2**31), -129, -128, -1, 0, 127, 128, 255, 256], integers(32, False)
    for sign, dtype in {"s": np.int8, "u": np.uint8}.items():
        limits = np.iinfo(dtype).min, np.iinfo(dtype).max

        def clipped(*values, limits=limits):
            return np.clip(values, *limits).astype(np.uint8).tobytes()

        def packed(a, b, c):
            return int.from_bytes(clipped(b, a), "little") | c << 16

        rounded = floats(f"cvt.rni.sat.{sign}8.f32", "ww", x).view("i4")
        np.testing.assert_array_equal(rounded, np.nan_to_num(np.rint(x)).clip(*limits))
        check_integers(f"cvt.pack.sat.{sign}8.s32.b32", "wwww", packed, values, values, words[7:9])

        def dot(a, b, c, dtype=dtype):
            return np.uint32([a]).view(dtype).astype(int) @ np.uint32([b]).view(np.int8) + c

        check_integers(f"dp4a.{sign}32.s32", "wwww", dot, words, words, [-5])


@simulated()
def test_half_precision_matches_numpy():
    np.seterr(all="ignore")
    a, b = (grid.ravel() for grid in np.meshgrid(FLOATS, FLOATS))
    pairs = np.stack([b, a], axis=1).astype("f2").ravel()  # the first operand is the upper half
    np.testing.assert_array_equal(floats("cvt.rn.f16x2.f32", "www", a, b).view("f2"), pairs)
    rectified = floats("cvt.rn.relu.f16x2.f32", "www", a, b).view("f2")
    np.testing.assert_array_equal(rectified, np.maximum(pairs, 0))
    np.testing.assert_array_equal(floats("cvt.rn.f16.f32", "hw", b).view("f2")[::2], pairs[::2])
    np.testing.assert_array_equal(floats("cvt.f32.f16", "wh", pairs).view("f4"), pairs)
    others = np.roll(pairs, 3)
    fused = floats("fma.rn.relu.f16x2", "wwww", *(v.view("u4") for v in (pairs, others, -pairs)))
    expected = np.maximum(pairs.astype(float) * others - pairs, 0).astype("f2")
    np.testing.assert_array_equal(fused.view("f2"), expected)
    binary = {"add": np.add, "mul": np.multiply, "max": np.fmax, "max.NaN": np.maximum}
    for op, expected in binary.items():
        result = floats(f"{op}.f16x2", "www", pairs.view("u4"), others.view("u4")).view("f2")
        np.testing.assert_array_equal(result, expected(pairs, others))


def lanes_after(body):
    """%r1 in each lane of one warp."""
    return run(kernel(body + "st.global.u32 [%y], %r1;"), LANES, LANES)[1]


@simulated()
def test_shuffles_and_votes():
    for instruction, expected in {
        "shfl.sync.bfly.b32 %r1, %t, 5, 31, -1;": LANES ^ 5,
        "shfl.sync.idx.b32 %r1, %t, 3, 0x181f, -1;": LANES // 8 * 8 + 3,
        "shfl.sync.down.b32 %r1, %t, 3, 31, -1;": np.where(LANES < 29, LANES + 3, LANES),
        "shfl.sync.up.b32 %r1|%p1, %t, 2, 0x1000, -1; selp.b32 %r1, %r1, 99, %p1;": np.where(
            LANES % 16 < 2, 99, LANES - 2
        ),
        "vote.sync.ballot.b32 %r1, !%p0, -1;": ~0b11111,
        "vote.sync.any.pred %p1, %p0, -1; selp.b32 %r1, 1, 0, %p1;": 1,
        "vote.sync.all.pred %p1, %p0, -1; selp.b32 %r1, 1, 0, %p1;": 0,
    }.items():
        np.testing.assert_array_equal(
            lanes_after("setp.lt.u32 %p0, %t, 5;" + instruction), expected
        )


@simulated()
def test_lanes_that_diverge_keep_their_values_and_meet_again():
    # Lane t loops t times; odd lanes then take a detour that lies past the shuffle.
    body = """mov.u32 %r1, 0; mov.u32 %r2, 0; bra test;
        loop: add.u32 %r2, %r2, 1; mul.lo.u32 %r3, %r2, %r2; add.u32 %r1, %r1, %r3;
        test: setp.lt.u32 %p0, %r2, %t; @%p0 bra loop;
        and.b32 %r4, %t, 1; setp.eq.u32 %p0, %r4, 1; @%p0 bra detour;
        meet: shfl.sync.bfly.b32 %r1, %r1, 1, 31, -1; bra end;
        detour: neg.s32 %r1, %r1; bra meet;
        end:"""
    sums = np.cumsum(LANES**2) * (-1) ** LANES
    np.testing.assert_array_equal(lanes_after(body), sums[LANES ^ 1])


@simulated()
def test_named_barriers_hand_data_from_producers_to_consumers():
    body = """setp.ge.u32 %p0, %t, 64; @%p0 bra consume;
        st.shared.u32 [%mine+256], %t; bar.arrive 3, 128; ret;
        consume: bar.sync 3, 128; ld.shared.u32 %r1, [%mine]; st.global.u32 [%y], %r1;"""
    zeros = np.zeros((8, 128), np.int32)
    result = run(kernel(body), zeros, zeros, grid=8, threads=128)[1]
    np.testing.assert_array_equal(result[:, 64:], np.tile(np.arange(64), (8, 1)))
