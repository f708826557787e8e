#include "builder.h"

namespace {

u32 slot_bytes(char kind) { return kind == 'p' ? sizeof(Mask) : kind == 'd' ? 256 : 128; }

char register_kind(char letter) {
    letter = tolower(letter);
    return letter == 'p' ? 'p' : letter == 'd' || letter == 'g' ? 'd' : 'w';
}

}  // namespace

Builder::Builder(Kernel& kernel) : kernel(kernel) {
    registers.resize(SPECIAL_REGISTERS.size(), {'w', false, true});
}

Operand Builder::new_register(char kind) {
    registers.push_back({kind});
    return {Operand::reg, registers.size() - 1};
}

Operand Builder::new_label() {
    labels.push_back(-1);
    return {Operand::label, labels.size() - 1};
}

void Builder::place(const Operand& label) {
    labels[label.value] = kernel.ops.size();
    block++;
}

u32 Builder::constant(char kind, u64 value) {
    auto [found, is_new] = constants.try_emplace({kind, value}, registers.size());
    if (is_new) registers.push_back({kind, false, true});
    return found->second;
}

// The register to read for an operand, converted first where PTX allows another width.
u32 Builder::source(const Operand& operand, char kind, u32 line) {
    if (operand.type == Operand::number) return constant(kind, operand.value);
    require(operand.type == Operand::reg, INVALID_PTX,
            "an operand is not declared, or not modelled");
    char actual = registers[operand.value].kind;
    require((actual == 'p') == (kind == 'p'), INVALID_PTX, "an operand has the wrong type");
    if (actual == kind && !operand.negated) return operand.value;
    Operand converted = new_register(kind);
    const char* name = kind == 'p' ? "not.pred" : kind == 'w' ? "cvt.u32.u64" : "cvt.u64.u32";
    add(name, {converted, {Operand::reg, operand.value}}, ALWAYS, line);
    return converted.value;
}

void Builder::mention(u32 id, bool overwrites) {
    Register& reg = registers[id];
    reg.temporary = reg.used ? reg.temporary && reg.block == block : overwrites;
    reg.used = true;
    reg.block = block;
    reg.last_op = kernel.ops.size();
}

void Builder::add(std::string_view name, const std::vector<Operand>& operands, const Operand& guard,
                  u32 line) {
    const Form* form = find_form(name, operands.size());
    if (!form)
        throw Error{INVALID_PTX, format("%.*s with %zu operands is not modelled", int(name.size()),
                                        name.data(), operands.size())};
    if (form->target > kernel.target)
        throw Error{INVALID_PTX,
                    format("%.*s needs target sm_%d%s", int(name.size()), name.data(),
                           std::min(form->target, 90), form->target == SM_90A ? "a" : "")};

    std::vector<u32> ids(operands.size());
    std::vector<std::pair<Operand, Operand>> widenings;  // a narrow load may fill a wide register
    for (size_t i = 0; i < operands.size(); i++) {
        const Operand& operand = operands[i];
        char letter = form->operands[i], kind = register_kind(letter);
        require(operand.address == (letter == 'a' || letter == 'g'), INVALID_PTX,
                "an address stands where a value is expected, or the reverse");
        ids[i] = operand.value;
        if (letter == 'i' || letter == 'l') {
            require(operand.type == (letter == 'i' ? Operand::number : Operand::label), INVALID_PTX,
                    "a literal or a label is expected");
        } else if (islower(letter)) {
            ids[i] = source(operand, kind, line);
        } else if (operand.type == Operand::sink) {
            ids[i] = new_register(kind).value;
        } else {
            require(operand.type == Operand::reg, INVALID_PTX, "the destination is not a register");
            if (registers[ids[i]].kind == kind) continue;
            require(kind == 'w' && registers[ids[i]].kind == 'd', INVALID_PTX,
                    "the destination has the wrong type");
            widenings.push_back({operand, new_register('w')});
            ids[i] = widenings.back().second.value;
        }
    }

    // Sources are mentioned before destinations, so that `add %r1, %r1, 1` counts as a read.
    u32 op = kernel.ops.size(), first = kernel.args.size();
    u32 guard_id = source({guard.type, guard.value}, 'p', line);
    bool asynchronous = name.substr(0, 6) == "wgmma.";  // its registers outlive their last mention
    mention(guard_id, false);
    for (size_t i = 0; i < operands.size(); i++) {
        char letter = form->operands[i];
        if (letter != 'i' && letter != 'l') {
            uses.push_back({u32(kernel.args.size()), ids[i], op});
            if (islower(letter)) mention(ids[i], false);
            if (asynchronous) registers[ids[i]].temporary = false;
        }
        kernel.args.push_back(ids[i]);
        if (operands[i].address) kernel.args.push_back(operands[i].offset);
    }
    for (size_t i = 0; i < operands.size(); i++)
        if (isupper(form->operands[i])) mention(ids[i], guard.type == Operand::number);
    first_args.push_back(first);
    kernel.ops.push_back({form->run, nullptr, guard_id, guard.negated ? ~0u : 0u, line, form->flow,
                          form->variant, u8(kernel.args.size() - first)});
    if (form->flow == Flow::branch) block++;

    bool is_signed = name.substr(name.rfind('.') + 1, 1) == "s";
    for (auto& [wide, narrow] : widenings)
        add(is_signed ? "cvt.s64.s32" : "cvt.u64.u32", {wide, narrow}, guard, line);
}

// PTX names thousands of registers. Temporaries share slots, which keeps a warp in the CPU's cache.
void Builder::assign_slots() {
    u32 end = 0;
    auto append = [&](char kind) {
        end = round_up(end, kind == 'p' ? sizeof(Mask) : 128) + slot_bytes(kind);
        return end - slot_bytes(kind);
    };
    for (char kind : {'w', 'd', 'p'})
        for (Register& reg : registers) {
            if (kind == 'p' && reg.kind == 'p') reg.temporary = false;
            if (reg.used && !reg.temporary && reg.kind == kind) reg.offset = append(kind);
        }

    std::vector<u32> free_slots[2];
    auto pool = [&](const Register& reg) -> auto& { return free_slots[reg.kind == 'd']; };
    for (size_t first = 0, next = 0; first < uses.size(); first = next) {
        for (; next < uses.size() && uses[next].op == uses[first].op; next++) {
            Register& reg = registers[uses[next].reg];
            if (!reg.offset && reg.temporary) {
                if (pool(reg).empty()) pool(reg).push_back(append(reg.kind));
                reg.offset = pool(reg).back();
                pool(reg).pop_back();
            }
            kernel.args[uses[next].arg] = reg.offset;
        }
        for (size_t i = first; i < next; i++) {
            Register& reg = registers[uses[i].reg];
            if (reg.temporary && reg.last_op == uses[i].op) {
                pool(reg).push_back(reg.offset);
                reg.temporary = false;
            }
        }
    }
    kernel.register_bytes = end;
}

void Builder::finish() {
    add("ret", {}, ALWAYS, 0);
    assign_slots();
    for (size_t i = 0; i < kernel.ops.size(); i++) {
        Op& op = kernel.ops[i];
        op.arg = kernel.args.data() + first_args[i];
        op.guard = registers[op.guard].offset;
        if (op.flow != Flow::branch) continue;
        require(labels[op.arg[0]] >= 0, INVALID_PTX, "a branch has no target");
        kernel.args[first_args[i]] = labels[op.arg[0]];
    }
    for (auto& [key, id] : constants)
        kernel.constants.push_back({registers[id].offset, key.first, key.second});
    for (size_t i = 0; i < SPECIAL_REGISTERS.size(); i++)
        kernel.special_registers[i] = registers[i].offset;
}
