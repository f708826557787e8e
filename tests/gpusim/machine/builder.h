// Turns one kernel's parsed instructions into Ops, and lays out its register file.
#pragma once
#include <map>

#include "program.h"

struct Operand {
    enum Type { reg, number, label, sink } type;
    u64 value = 0;  // the register's or the label's id, or the number's bits
    bool negated = false;
    bool address = false;
    s32 offset = 0;
};

class Builder {
  public:
    explicit Builder(Kernel& kernel);
    Operand new_register(char kind);  // w, d or p
    Operand special_register(size_t index) const { return {Operand::reg, index}; }
    Operand new_label();
    void place(const Operand& label);
    void add(std::string_view name, const std::vector<Operand>& operands, const Operand& guard,
             u32 line);
    void finish();

  private:
    struct Register {
        char kind;
        bool temporary = false;  // written, then read, within one basic block: its slot is shared
        bool used = false;
        u32 block = 0;
        u32 last_op = 0;
        u32 offset = 0;
    };
    struct Use {
        u32 arg, reg, op;
    };

    u32 constant(char kind, u64 value);
    u32 source(const Operand& operand, char kind, u32 line);
    void mention(u32 reg, bool overwrites);
    void assign_slots();

    Kernel& kernel;
    std::vector<Register> registers;
    std::vector<Use> uses;  // in program order
    std::map<std::pair<char, u64>, u32> constants;
    std::vector<s32> labels;  // the op that each names
    std::vector<u32> first_args;
    u32 block = 0;
};

// The guard of an instruction that has none.
constexpr Operand ALWAYS = {Operand::number, 1};
