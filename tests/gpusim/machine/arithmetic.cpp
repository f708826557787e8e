// Instructions that compute each lane on its own. A lambda's types give the operands' types.
#include <cmath>
#include <limits>

#include "vectors.h"
#include "warp.h"

namespace {

template <class T>
constexpr char LETTER = std::is_same_v<T, bool> ? 'p'
                        : sizeof(T) == 8        ? 'd'
                                                : 'w';

template <class T>
std::string suffix() {
    return (std::is_floating_point_v<T> ? ".f"
            : std::is_signed_v<T>       ? ".s"
                                        : ".u") +
           std::to_string(8 * sizeof(T));
}

template <class T>
auto reader(const Warp& warp, u32 offset) {
    if constexpr (std::is_same_v<T, bool>)
        return [mask = warp.predicate(offset)](int lane) { return (mask & LANE_BIT[lane]) != 0; };
    else return [values = warp.reg<Lane<T>>(offset)](int lane) { return T(values[lane]); };
}

template <class F, class R, class... Args, size_t... I>
Form lanewise_form(F function, R (F::*)(Args...) const, std::index_sequence<I...>) {
    static const F compute = function;
    Handler run = [](Warp& warp, const Op& op, Mask lanes) {
        [&](auto... sources) {
            assign(warp, op.arg[0], lanes, [=](int lane) { return compute(sources(lane)...); });
        }(reader<Args>(warp, op.arg[I + 1])...);
    };
    return {{char(LETTER<R> - 'a' + 'A'), LETTER<Args>...}, run};
}

template <class F, class R, class... Args>
Form lanewise_form(F function, R (F::*call)(Args...) const) {
    return lanewise_form(function, call, std::index_sequence_for<Args...>());
}

// Defines each of `names`, which are separated by spaces, with `type` appended.
[[gnu::noinline]] void define_all(std::string_view names, const std::string& type,
                                  const Form& form) {
    for (size_t start = 0, end; start < names.size(); start = end + 1) {
        end = std::min(names.find(' ', start), names.size());
        define(std::string(names.substr(start, end - start)) + type, form);
    }
}

template <class F>
void lanewise(std::string_view names, const std::string& type, F function, int target = 75) {
    Form form = lanewise_form(function, &F::operator());
    form.target = target;
    define_all(names, type, form);
}

// The same bits whatever the sign, and the same low bits whatever the width.
template <class F>
void any_sign(std::string_view names, F function) {
    Form form = lanewise_form(function, &F::operator());
    if (form.operands[0] == 'D')
        for (auto type : {".b64", ".u64", ".s64"}) define_all(names, type, form);
    else
        for (auto type : {".b16", ".u16", ".s16", ".b32", ".u32", ".s32"})
            define_all(names, type, form);
}

template <class T>
void define_bitwise() {
    constexpr u32 BITS = 8 * sizeof(T);
    any_sign("mov", [](T a) { return a; });
    any_sign("add", [](T a, T b) { return a + b; });
    any_sign("sub", [](T a, T b) { return a - b; });
    any_sign("neg", [](T a) { return -a; });
    any_sign("mul.lo", [](T a, T b) { return a * b; });
    any_sign("mad.lo", [](T a, T b, T c) { return a * b + c; });
    any_sign("and", [](T a, T b) { return a & b; });
    any_sign("or", [](T a, T b) { return a | b; });
    any_sign("xor", [](T a, T b) { return a ^ b; });
    any_sign("not", [](T a) { return ~a; });
    any_sign("shl", [](T a, u32 by) { return by < BITS ? a << (by % BITS) : 0; });
    any_sign("selp", [](T a, T b, bool first) { return first ? a : b; });
    lanewise("bfi", ".b" + std::to_string(BITS), [](T field, T into, u32 at, u32 size) {
        at &= 255, size &= 255;
        T mask = (size < BITS ? (T(1) << size) - 1 : ~T(0)) << (at % BITS);
        return at < BITS ? (into & ~mask) | (field << (at % BITS) & mask) : into;
    });
}

template <class T>
void define_integer() {
    constexpr u32 BITS = 8 * sizeof(T);
    constexpr bool SIGNED = std::is_signed_v<T>;
    using Wide = std::conditional_t<
        BITS == 16, std::conditional_t<SIGNED, s32, u32>,
        std::conditional_t<BITS == 32, std::conditional_t<SIGNED, s64, u64>,
                           std::conditional_t<SIGNED, __int128, unsigned __int128>>>;
    std::string type = suffix<T>();
    auto equal = [](T a, T b) { return a == b; };
    auto differ = [](T a, T b) { return a != b; };
    auto shift = [](T a, u32 by) {
        return T(by < BITS || SIGNED ? a >> std::min(by, BITS - 1) : 0);
    };
    for (auto name : {type, ".b" + std::to_string(BITS)}) {
        lanewise("setp.eq", name, equal);
        lanewise("setp.ne", name, differ);
        lanewise("shr", name, shift);
        if (SIGNED) break;
    }
    lanewise("setp.lt", type, [](T a, T b) { return a < b; });
    lanewise("setp.le", type, [](T a, T b) { return a <= b; });
    lanewise("setp.gt", type, [](T a, T b) { return a > b; });
    lanewise("setp.ge", type, [](T a, T b) { return a >= b; });
    lanewise("min", type, [](T a, T b) { return a < b ? a : b; });
    lanewise("max", type, [](T a, T b) { return a > b ? a : b; });
    lanewise("mul.hi", type, [](T a, T b) { return T(Wide(a) * b >> BITS); });
    // Idle lanes hold anything, so a division must not trap on the host.
    lanewise("div", type, [](T a, T b) {
        return T(b == 0 ? -1 : SIGNED && b == T(-1) ? -a : a / b);
    });
    lanewise("rem", type, [](T a, T b) {
        return T(b == 0 ? -1 : SIGNED && b == T(-1) ? 0 : a % b);
    });
    if constexpr (SIGNED) lanewise("abs", type, [](T a) { return T(a < 0 ? -a : a); });
    if constexpr (BITS < 64) {
        lanewise("mul.wide", type, [](T a, T b) { return Wide(a) * b; });
        lanewise("mad.wide", type, [](T a, T b, Wide c) { return Wide(a) * b + c; });
    }
    if constexpr (BITS > 16)
        lanewise("bfe", type, [](T a, u32 at, u32 size) {
            at &= 255, size &= 255;
            u32 end = std::min(at + size, +BITS), kept = std::max(end - std::min(at, end), 1u);
            return size && (at < BITS || SIGNED) ? T(a << (BITS - end) % BITS) >> (BITS - kept)
                                                 : T(0);
        });
}

template <class From>
void define_conversions() {
    std::string type = suffix<From>();
    lanewise("cvt.u32 cvt.s32", type, [](From a) { return u32(a); });
    lanewise("cvt.u64 cvt.s64", type, [](From a) { return u64(a); });
    lanewise("cvt.u16", type, [](From a) { return u16(a); });
    lanewise("cvt.s16", type, [](From a) { return s16(a); });
    lanewise("cvt.rn.f32", type, [](From a) { return float(a); });
}

void define_bit_fields() {
    lanewise("popc", ".b32", [](u32 a) { return u32(__builtin_popcount(a)); });
    lanewise("clz", ".b32", [](u32 a) { return u32(a ? __builtin_clz(a) : 32); });
    lanewise("brev", ".b32", [](u32 a) {
        a = (a & 0x55555555) << 1 | (a >> 1 & 0x55555555);
        a = (a & 0x33333333) << 2 | (a >> 2 & 0x33333333);
        return __builtin_bswap32((a & 0x0f0f0f0f) << 4 | (a >> 4 & 0x0f0f0f0f));
    });
    lanewise("prmt", ".b32", [](u32 a, u32 b, u32 selectors) {
        u32 result = 0;
        for (int i = 0; i < 4; i++, selectors >>= 4) {
            u32 byte = (selectors & 4 ? b : a) >> 8 * (selectors & 3) & 255;
            result |= (selectors & 8 ? (byte >> 7) * 255 : byte) << 8 * i;
        }
        return result;
    });
    lanewise("shf.l.wrap", ".b32",
             [](u32 a, u32 b, u32 by) { return u32((u64(b) << 32 | a) << by % 32 >> 32); });
    lanewise("shf.r.wrap", ".b32",
             [](u32 a, u32 b, u32 by) { return u32((u64(b) << 32 | a) >> by % 32); });
    lanewise("pack", ".b32", [](u32 low, u32 high) { return (low & 0xffff) | high << 16; });
    lanewise("pack", ".b64", [](u32 low, u32 high) { return low | u64(high) << 32; });
}

template <class T>
void unpack(Warp& warp, const Op& op, Mask lanes) {
    T whole[32];
    memcpy(whole, warp.reg<T>(op.arg[2]), sizeof whole);
    assign(warp, op.arg[0], lanes, [&](int lane) { return u32(whole[lane]); });
    assign(warp, op.arg[1], lanes, [&](int lane) { return u32(whole[lane] >> 4 * sizeof(T)); });
}

// The variant is the truth table over (first source, last source).
void predicate_logic(Warp& warp, const Op& op, Mask lanes) {
    Mask a = warp.predicate(op.arg[1]), b = warp.predicate(op.arg[op.arg_count - 1]), result = 0;
    for (int row = 0; row < 4; row++)
        if (op.variant >> row & 1) result |= (row & 2 ? a : ~a) & (row & 1 ? b : ~b);
    warp.set_predicate(op.arg[0], lanes, result);
}

float flush(float value) {
    u32 bits = bits_as<u32>(value);
    return bits_as<float>(bits & 0x7f800000 ? bits : bits & 0x80000000);
}
template <class T>
T flush(T value) {
    return value;
}

// Defines an FP32 instruction, and its .ftz form, which reads and writes subnormals as zero.
template <class F, class R, class... Args>
void with_ftz(std::string_view names, const std::string& type, F function,
              R (F::*)(Args...) const) {
    static const F compute = function;
    lanewise(names, type, function);
    lanewise(names, ".ftz" + type, [](Args... values) { return flush(compute(flush(values)...)); });
}
template <class F>
void floating(std::string_view names, F function, const std::string& type = ".f32") {
    with_ftz(names, type, function, &F::operator());
}

// The nearest float on the side of `toward`, for the directed roundings in expf and roundf.
float round_toward(double exact, float toward) {
    float nearest = exact;
    return (toward < exact ? nearest > exact : nearest < exact) ? std::nextafter(nearest, toward)
                                                                : nearest;
}

template <class T>
T saturate(float whole) {
    using Limits = std::numeric_limits<T>;
    return whole != whole                  ? 0
           : whole >= float(Limits::max()) ? Limits::max()
           : whole <= float(Limits::min()) ? Limits::min()
                                           : T(whole);
}

// These ignore a NaN operand, as the hardware does. V is a float or a vector of them.
template <class V>
V larger(V a, V b) {
    return (a > b) | (b != b) ? a : b;
}
template <class V>
V smaller(V a, V b) {
    return (a < b) | (b != b) ? a : b;
}

void define_float() {
    lanewise("mov", ".f32", [](u32 a) { return a; });
    lanewise("selp", ".f32", [](u32 a, u32 b, bool first) { return first ? a : b; });
    lanewise("copysign", ".f32", [](float sign, float a) { return std::copysign(a, sign); });
    floating("add add.rn", [](float a, float b) { return a + b; });
    floating("sub sub.rn", [](float a, float b) { return a - b; });
    floating("mul mul.rn", [](float a, float b) { return a * b; });
    floating("fma.rn", [](float a, float b, float c) { return std::fma(a, b, c); });
    floating("add.rz", [](float a, float b) { return round_toward(double(a) + b, 0); });
    floating("fma.rm",
             [](float a, float b, float c) { return round_toward(double(a) * b + c, -INFINITY); });
    floating("div.rn div.full", [](float a, float b) { return a / b; });
    floating("div.approx", [](float a, float b) { return a * flush(1 / b); });
    floating("rcp.rn rcp.approx", [](float a) { return 1 / a; });
    floating("sqrt.rn sqrt.approx", [](float a) { return std::sqrt(a); });
    floating("rsqrt.approx", [](float a) { return 1 / std::sqrt(a); });
    floating("ex2.approx", [](float a) { return std::exp2(a); });
    floating("lg2.approx", [](float a) { return std::log2(a); });
    // As coarse as the PTX ISA allows it to be: a relative error of up to 2^-11.
    lanewise("tanh.approx", ".f32", [](float a) {
        return a != a ? a : bits_as<float>((bits_as<u32>(std::tanh(a)) + 0x1000) & ~0x1fffu);
    });
    floating("neg", [](float a) { return -a; });
    floating("abs", [](float a) { return std::fabs(a); });
    floating("max", [](float a, float b) { return larger(a, b); });
    floating("min", [](float a, float b) { return smaller(a, b); });
    lanewise("max.NaN", ".f32", [](float a, float b) { return (a > b) | (a != a) ? a : b; }, 80);
    lanewise("min.NaN", ".f32", [](float a, float b) { return (a < b) | (a != a) ? a : b; }, 80);
    floating("setp.eq", [](float a, float b) { return a == b; });
    floating("setp.lt", [](float a, float b) { return a < b; });
    floating("setp.le", [](float a, float b) { return a <= b; });
    floating("setp.gt", [](float a, float b) { return a > b; });
    floating("setp.ge", [](float a, float b) { return a >= b; });
    floating("setp.ne", [](float a, float b) { return bool((a < b) | (a > b)); });
    floating("setp.equ", [](float a, float b) { return !((a < b) | (a > b)); });
    floating("setp.neu", [](float a, float b) { return a != b; });
    floating("setp.ltu", [](float a, float b) { return !(a >= b); });
    floating("setp.leu", [](float a, float b) { return !(a > b); });
    floating("setp.gtu", [](float a, float b) { return !(a <= b); });
    lanewise("setp.gtu.or", ".f32", [](float a, float b, bool c) { return !(a <= b) || c; });
    floating("setp.geu", [](float a, float b) { return !(a < b); });
    floating("setp.nan", [](float a, float b) { return std::isunordered(a, b); });
    floating("setp.num", [](float a, float b) { return !std::isunordered(a, b); });
    floating("cvt", [](float a) { return a > 0 ? std::min(a, 1.f) : 0.f; }, ".sat.f32.f32");
    floating("cvt.rni", [](float a) { return std::nearbyint(a); }, ".f32.f32");
    floating("cvt.rzi", [](float a) { return std::trunc(a); }, ".f32.f32");
    floating("cvt.rmi", [](float a) { return std::floor(a); }, ".f32.f32");
    floating("cvt.rpi", [](float a) { return std::ceil(a); }, ".f32.f32");
    floating(
        "cvt.rni cvt.rni.sat", [](float a) { return saturate<s32>(std::nearbyint(a)); },
        ".s32.f32");
    floating("cvt.rzi", [](float a) { return saturate<s32>(a); }, ".s32.f32");
    floating("cvt.rmi", [](float a) { return saturate<s32>(std::floor(a)); }, ".s32.f32");
    floating("cvt.rzi", [](float a) { return saturate<u32>(a); }, ".u32.f32");
}

void define_double() {
    lanewise("add", ".f64", [](double a, double b) { return a + b; });
    lanewise("div.rn", ".f64", [](double a, double b) { return a / b; });
    lanewise("cvt.f64", ".f32", [](float a) { return double(a); });
    lanewise("cvt.rn.f64", ".u32", [](u32 a) { return double(a); });
    lanewise("cvt.rn.f32", ".f64", [](double a) { return float(a); });
}

template <class A, class B>
void define_dot_product() {
    lanewise("dp4a", suffix<A>().substr(0, 2) + "32" + suffix<B>().substr(0, 2) + "32",
             [](u32 a, u32 b, u32 sum) {
                 for (int shift = 0; shift < 32; shift += 8) sum += A(a >> shift) * B(b >> shift);
                 return sum;
             });
}

template <class T>
void define_bytes() {
    static auto clamp = [](s32 a) {
        return T(std::clamp<s32>(a, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
    };
    std::string type = suffix<T>();
    lanewise("cvt.rni cvt.rni.sat", type + ".f32",
             [](float a) { return saturate<T>(std::nearbyint(a)); });
    lanewise("cvt.sat", type + ".s32", [](s32 a) { return clamp(a); });
    lanewise("cvt.pack.sat", type + ".s32.b32",
             [](s32 a, s32 b, u32 c) { return c << 16 | u8(clamp(a)) << 8 | u8(clamp(b)); });
    define_dot_product<T, u8>(), define_dot_product<T, s8>();
}

// FP16 instructions work a host vector at a time. `function` takes the first and the last source.
template <class F>
void vectorwise(std::string_view names, const char* type, const char* operands, int target,
                F function) {
    static const F compute = function;
    Handler run = [](Warp& warp, const Op& op, Mask lanes) {
        Words result[VECTORS];
        for (int v = 0; v < VECTORS; v++)
            result[v] = Words(compute(warp.reg<Words>(op.arg[1])[v],
                                      warp.reg<Words>(op.arg[op.arg_count - 1])[v]));
        assign(warp, op.arg[0], lanes,
               [&](int lane) { return reinterpret_cast<u32*>(result)[lane]; });
    };
    define_all(names, type, {operands, run, Flow::plain, target});
}

// FP32 has enough bits that rounding a sum or a product twice gives the same as rounding once.
template <class F>
void half_pairs(std::string_view names, int target, F function) {
    static const F compute = function;
    auto both = [](Words a, Words b) {
        return to_half(compute(from_half(a), from_half(b))) |
               to_half(compute(from_half(a >> 16), from_half(b >> 16))) << 16;
    };
    for (auto type : {".f16", ".f16x2"}) vectorwise(names, type, "Www", target, both);
}

// The variant asks for a ReLU. It rounds twice, so it may differ from a card in the last bit.
void fused_half_pairs(Warp& warp, const Op& op, Mask lanes) {
    Words result[VECTORS] = {};
    for (int i = 0; i < 2 * VECTORS; i++) {
        int v = i / 2, shift = i % 2 * 16;
        auto source = [&](int arg) { return from_half(warp.reg<Words>(op.arg[arg])[v] >> shift); };
        Floats sum = source(1) * source(2) + source(3);
        result[v] |= to_half(op.variant ? sum <= 0 ? Floats{} : sum : sum) << shift;
    }
    assign(warp, op.arg[0], lanes, [&](int lane) { return reinterpret_cast<u32*>(result)[lane]; });
}

void define_half() {
    define("fma.rn.f16x2", {"Wwww", fused_half_pairs});
    define("fma.rn.relu.f16x2", {"Wwww", fused_half_pairs, Flow::plain, 80, 1});
    static auto round = [](Words a) { return to_half(Floats(a)); };
    static auto relu = [](Words a) {
        return to_half(Floats(a) <= 0 ? Floats{} : Floats(a));
    };  // NaN stays
    vectorwise("cvt.f32", ".f16", "Ww", 75, [](Words a, Words) { return from_half(a); });
    vectorwise("cvt.rn", ".f16.f32", "Ww", 75, [](Words a, Words) { return round(a); });
    vectorwise("cvt.rn.relu", ".f16.f32", "Ww", 80, [](Words a, Words) { return relu(a); });
    vectorwise("cvt.rn", ".f16x2.f32", "Www", 80,
               [](Words a, Words b) { return round(a) << 16 | round(b); });
    vectorwise("cvt.rn.relu", ".f16x2.f32", "Www", 80,
               [](Words a, Words b) { return relu(a) << 16 | relu(b); });
    half_pairs("add add.rn", 75, [](Floats a, Floats b) { return a + b; });
    half_pairs("sub sub.rn", 75, [](Floats a, Floats b) { return a - b; });
    half_pairs("mul mul.rn", 75, [](Floats a, Floats b) { return a * b; });
    half_pairs("max.NaN", 80, [](Floats a, Floats b) { return (a > b) | (a != a) ? a : b; });
    half_pairs("max", 80, [](Floats a, Floats b) { return larger(a, b); });
}

void define_address_conversions() {
    // Local memory has no generic window, so an access through one is out of bounds.
    lanewise("cvta.global cvta.to.global cvta.local cvta.to.local", ".u64",
             [](u64 a) { return a; });
    lanewise("cvta.shared", ".u64", [](u64 a) { return a + SHARED_WINDOW; });
    lanewise("cvta.to.shared", ".u64", [](u64 a) { return a - SHARED_WINDOW; });
    lanewise("cvta.param", ".u64", [](u64 a) { return a + PARAM_WINDOW; });
}

}  // namespace

void define_arithmetic() {
    define_bitwise<u32>(), define_bitwise<u64>();
    define_integer<u16>(), define_integer<u32>(), define_integer<u64>();
    define_integer<s16>(), define_integer<s32>(), define_integer<s64>();
    define_conversions<u8>(), define_conversions<u16>(), define_conversions<u32>(),
        define_conversions<u64>();
    define_conversions<s8>(), define_conversions<s16>(), define_conversions<s32>(),
        define_conversions<s64>();
    define_bit_fields();
    define_float(), define_double();
    define_bytes<u8>(), define_bytes<s8>();
    define_half();
    define_address_conversions();
    define("unpack.b32", {"WWw", unpack<u32>});
    define("unpack.b64", {"WWd", unpack<u64>});
    define("mov.pred", {"Pp", predicate_logic, Flow::plain, 75, 0b1000});
    define("not.pred", {"Pp", predicate_logic, Flow::plain, 75, 0b0001});
    define("and.pred", {"Ppp", predicate_logic, Flow::plain, 75, 0b1000});
    define("or.pred", {"Ppp", predicate_logic, Flow::plain, 75, 0b1110});
    define("xor.pred", {"Ppp", predicate_logic, Flow::plain, 75, 0b0110});
}
