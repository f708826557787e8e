// A PTX module, decoded for the interpreter, and the table of instructions that it may use.
#pragma once
#include <string_view>

#include "common.h"

struct Warp;
struct Op;
using Mask = u32;  // one bit a lane
using Handler = void (*)(Warp&, const Op&, Mask);

// What the warp's scheduler must know about an instruction.
enum class Flow : u8 {
    plain,
    aligned,  // all 32 lanes run it together
    members,  // the lanes named by its last operand run it together
    barrier,  // all lanes that have not exited run it together, and it may stall
    stall,    // may stall
    poll,     // may be the body of a spin loop, so other lanes get a turn after it
    signal,   // may wake another warp, so other warps get a turn after it
    branch,
    exit,
};

enum class Space : u8 { generic, global, shared, param, local };

// One modelled spelling of an instruction. `operands` has a letter for each operand, vectors
// flattened, a capital where it is written:
//   w  up to 32 bits    d  64 bits    p  predicate    i  literal    l  label
//   a  32-bit address   g  64-bit address (both take two of an Op's args: register, offset)
//   u  32 bits that are read and written
struct Form {
    std::string operands;
    Handler run;
    Flow flow = Flow::plain;
    int target = 75;  // the lowest that has it
    u8 variant = 0;   // for the handler
};
constexpr int SM_90A = 91;

void define(const std::string& name, Form form);
// By the name as PTX spells it; null if the instruction is not modelled.
const Form* find_form(std::string_view name, size_t operands);

void define_arithmetic();
void define_loads_and_stores();
void define_synchronization();
void define_tensor_cores();
void define_bulk_copies();

struct Op {
    Handler run;
    const u32* arg;  // registers are byte offsets into the warp's register file
    u32 guard;       // the lanes that run are predicate(guard) ^ guard_flip
    Mask guard_flip;
    u32 line;
    Flow flow;
    u8 variant;
    u8 arg_count;
};

// Registers whose values come from the launch. The last is where dynamic shared memory starts.
constexpr std::array<std::string_view, 17> SPECIAL_REGISTERS = {
    "%tid.x",   "%tid.y",   "%tid.z",   "%ntid.x",   "%ntid.y",        "%ntid.z",
    "%ctaid.x", "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y",      "%nctaid.z",
    "%laneid",  "%envreg1", "%envreg2", "%local",    "%dynamic_shared"};
// A thread has room for one small local variable, which starts at its %local.
constexpr u32 LOCAL_BYTES = 64;

// As on sm_80 and later, the first kilobyte of a block's shared window is not the kernel's.
constexpr u32 SHARED_START = 1024;

struct Kernel {
    struct Parameter {
        u32 offset, bytes;
    };
    struct Constant {
        u32 reg;
        char kind;  // w, d or p
        u64 value;
    };
    std::string name;
    std::string refusal;  // why it cannot be launched, in a module that was loaded leniently
    int target = 0;
    std::vector<Parameter> parameters;
    u32 parameter_bytes = 0;
    u32 static_shared_bytes = 0;  // with the padding that aligns dynamic shared memory
    u32 max_threads = 1024;
    u32 required_threads = 0;
    std::vector<Op> ops;
    std::vector<u32> args;
    u32 register_bytes = 0;
    std::vector<Constant> constants;
    std::array<u32, SPECIAL_REGISTERS.size()> special_registers{};
};

// `capability` is 86 for compute capability 8.6, and `newest_version` 82 for PTX 8.2.
std::vector<std::shared_ptr<Kernel>> parse_ptx(std::string_view text, int capability,
                                               int newest_version, bool lenient);
