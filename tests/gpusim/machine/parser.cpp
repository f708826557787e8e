// PTX text to kernels: tokens, declarations, scopes and operands.
#include <unordered_map>

#include "builder.h"

namespace {

using Text = std::string_view;

class Tokens {
  public:
    explicit Tokens(Text text) : rest(text) { next(); }
    Text peek() const { return token; }
    Text next() {
        Text taken = token;
        line = token_line;
        skip_space();
        token_line = lines_seen;
        size_t size = 0;
        while (size < rest.size() && (in_word(rest[size]) || rest.substr(size, 2) == "::"))
            size += rest[size] == ':' ? 2 : 1;
        token = rest.substr(0, std::max<size_t>(size, 1));
        rest.remove_prefix(token.size());
        return taken;
    }
    Text take() {
        require(!token.empty(), INVALID_PTX, "the text ends too early");
        return next();
    }
    bool accept(Text wanted) { return token == wanted && !next().empty(); }
    void expect(Text wanted) {
        if (!accept(wanted))
            throw Error{INVALID_PTX,
                        "expected " + std::string(wanted) + ", found " + std::string(token)};
    }
    void skip_past(Text wanted) {
        while (take() != wanted) continue;
    }
    void skip_line() {
        for (u32 current = line; !token.empty() && token_line == current;) next();
    }
    u64 number() {
        bool negative = accept("-");
        std::string text(take());
        require(isdigit(text[0]), INVALID_PTX, "a number is expected");
        bool float_bits = text.size() > 2 && strchr("fFdD", text[1]);
        char* end;
        u64 value = strtoull(text.c_str() + (float_bits ? 2 : 0), &end, float_bits ? 16 : 0);
        require(!*end || *end == 'U', INVALID_PTX, "this kind of number is not modelled");
        return negative ? -value : value;
    }

    u32 line = 1;  // of the token last taken

  private:
    static bool in_word(char c) {
        return isalnum(c) || c == '_' || c == '.' || c == '%' || c == '$';
    }
    void skip_space() {
        while (!rest.empty()) {
            if (rest.substr(0, 2) == "//") {
                rest.remove_prefix(std::min(rest.find('\n'), rest.size()));
            } else if (isspace(rest[0])) {
                lines_seen += rest[0] == '\n';
                rest.remove_prefix(1);
            } else {
                break;
            }
        }
    }
    Text rest, token;
    u32 token_line = 1, lines_seen = 1;
};

struct Variable {
    Text name;
    u32 alignment = 0, bytes = 0;
    bool dynamic = false;
};

// Reads `.align 16 .b8 name[128]`.
Variable parse_variable(Tokens& tokens) {
    Variable variable;
    bool pointer = false;  // an alignment after .ptr is the pointee's
    while (tokens.peek().substr(0, 1) == ".") {
        Text word = tokens.take();
        if (word == ".align") {
            u32 alignment = tokens.number();
            if (!pointer) variable.alignment = alignment;
        } else if (word == ".ptr" || word == ".global") {
            pointer = true;
        } else {
            variable.bytes = atoi(std::string(word).c_str() + std::min<size_t>(2, word.size())) / 8;
        }
    }
    require(variable.bytes, INVALID_PTX, "this type is not modelled");
    variable.alignment = std::max(variable.alignment, variable.bytes);
    variable.name = tokens.take();
    if (tokens.accept("[")) {
        variable.dynamic = tokens.peek() == "]";
        if (!variable.dynamic) variable.bytes *= tokens.number();
        tokens.expect("]");
    }
    return variable;
}

class KernelParser {
  public:
    KernelParser(Tokens& tokens, Kernel& kernel, std::vector<Variable> shared, int version)
        : tokens(tokens), kernel(kernel), builder(kernel), shared(shared), version(version) {}

    void parse() {
        scopes.emplace_back();
        for (size_t i = 0; i < SPECIAL_REGISTERS.size(); i++)
            scopes[0][std::string(SPECIAL_REGISTERS[i])] = builder.special_register(i);
        scopes[0]["_"] = {Operand::sink};
        scopes[0]["WARP_SZ"] = {Operand::number, 32};
        kernel.name = tokens.take();
        parse_parameters();
        while (!tokens.accept("{")) parse_tuning_directive();
        parse_scope();
        kernel.static_shared_bytes = round_up(shared_end, dynamic_alignment) - SHARED_START;
        builder.finish();
    }

  private:
    void parse_parameters() {
        tokens.expect("(");
        while (tokens.accept(".param")) {
            Variable parameter = parse_variable(tokens);
            u32 offset = round_up(kernel.parameter_bytes, parameter.alignment);
            kernel.parameters.push_back({offset, parameter.bytes});
            kernel.parameter_bytes = offset + parameter.bytes;
            scopes[0][std::string(parameter.name)] = {Operand::number, offset};
            tokens.accept(",");
        }
        tokens.expect(")");
        require(kernel.parameter_bytes <= 4096, INVALID_PTX, "the parameters pass 4,096 bytes");
    }

    void parse_tuning_directive() {
        Text word = tokens.take();
        u32 product = tokens.number();
        while (tokens.accept(",")) product *= tokens.number();
        if (word == ".reqntid") kernel.required_threads = product;
        if (word == ".reqntid" || word == ".maxntid") kernel.max_threads = product;
        else if (word != ".minnctapersm" && word != ".maxnreg") refuse(word);
    }

    void parse_scope() {
        scopes.emplace_back();
        while (!tokens.accept("}")) {
            Operand guard = tokens.accept("@") ? parse_value() : ALWAYS;
            Text word = tokens.take();
            if (word == "{") parse_scope();
            else if (word.substr(0, 4) == ".reg")
                parse_registers(word == ".reg" ? tokens.take() : word);
            else if (word == ".shared")
                shared.push_back(parse_variable(tokens)), tokens.expect(";");
            else if (word == ".local") parse_local();
            else if (word == ".loc" || word == ".pragma") tokens.skip_line();
            else if (word[0] == '.') refuse(word);
            else if (tokens.accept(":")) place_label(std::string(word));
            else parse_instruction(word, guard);
        }
        scopes.pop_back();
    }

    void parse_local() {
        Variable variable = parse_variable(tokens);
        require(variable.bytes <= LOCAL_BYTES && !std::exchange(has_local, true), INVALID_PTX,
                "this much local memory is not modelled");
        scopes.back()[std::string(variable.name)] = scopes[0]["%local"];
        tokens.expect(";");
    }

    void parse_registers(Text type) {
        type.remove_prefix(type.rfind('.'));
        char kind = type == ".pred" ? 'p' : type.find("64") != Text::npos ? 'd' : 'w';
        do {
            std::string name(tokens.take());
            if (!tokens.accept("<")) {
                scopes.back()[name] = builder.new_register(kind);
                continue;
            }
            for (u64 i = 0, count = tokens.number(); i < count; i++)
                scopes.back()[name + std::to_string(i)] = builder.new_register(kind);
            tokens.expect(">");
        } while (tokens.accept(","));
        tokens.expect(";");
    }

    void place_label(const std::string& name) {
        auto awaited = labels_ahead.extract(name);
        builder.place(scopes.back()[name] = awaited ? awaited.mapped() : builder.new_label());
    }

    // A name that is not yet known is a shared variable's first use, or a label further on.
    Operand resolve(const std::string& name) {
        for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope)
            if (auto found = scope->find(name); found != scope->end()) return found->second;
        for (const Variable& variable : shared) {
            if (variable.name != name) continue;
            if (variable.dynamic) {
                dynamic_alignment = std::max(dynamic_alignment, variable.alignment);
                return scopes[0][name] = builder.special_register(SPECIAL_REGISTERS.size() - 1);
            }
            shared_end = round_up(shared_end, variable.alignment) + variable.bytes;
            return scopes[0][name] = {Operand::number, shared_end - variable.bytes};
        }
        if (!labels_ahead.count(name)) labels_ahead[name] = builder.new_label();
        return labels_ahead[name];
    }

    Operand parse_value() {
        Text word = tokens.peek();
        if (word == "-" || (!word.empty() && isdigit(word[0])))
            return {Operand::number, tokens.number()};
        bool negated = tokens.accept("!");
        Operand operand = resolve(std::string(tokens.take()));
        operand.negated = negated;
        return operand;
    }

    // Appends a comma-separated list. Vectors, and the coordinates in an address, are flattened.
    void parse_operands(std::vector<Operand>& operands) {
        do {
            if (tokens.accept("{")) {
                parse_operands(operands);
                tokens.expect("}");
            } else if (tokens.accept("[")) {
                operands.push_back(parse_value());
                operands.back().address = true;
                if (tokens.accept("+")) operands.back().offset = tokens.number();
                if (tokens.accept(",")) parse_operands(operands);
                tokens.expect("]");
            } else {
                operands.push_back(parse_value());
            }
        } while (tokens.accept(",") || tokens.accept("|"));
    }

    void parse_instruction(Text name, const Operand& guard) {
        u32 line = tokens.line;
        bool writes_vector = tokens.peek() == "{";
        std::vector<Operand> operands;
        if (tokens.peek() != ";") parse_operands(operands);
        tokens.expect(";");
        if (name.substr(0, 13) == "cp.async.bulk" && name.find("cta.global") != Text::npos)
            require(version >= 86, INVALID_PTX, "a bulk copy to .shared::cta needs PTX 8.6");
        if (name.substr(0, 4) == "mov." && operands.size() > 2)
            builder.add((writes_vector ? "unpack" : "pack") + std::string(name.substr(3)), operands,
                        guard, line);
        else builder.add(name, operands, guard, line);
    }

    [[noreturn]] static void refuse(Text word) {
        throw Error{INVALID_PTX, std::string(word) + " is not modelled"};
    }

    Tokens& tokens;
    Kernel& kernel;
    Builder builder;
    std::vector<Variable> shared;
    int version;
    bool has_local = false;
    std::vector<std::unordered_map<std::string, Operand>> scopes;
    std::unordered_map<std::string, Operand> labels_ahead;
    u32 shared_end = SHARED_START, dynamic_alignment = 1;
};

int parse_target(Text name, int capability) {
    int target = name == "sm_75"    ? 75
                 : name == "sm_80"  ? 80
                 : name == "sm_86"  ? 86
                 : name == "sm_90"  ? 90
                 : name == "sm_90a" ? SM_90A
                                    : 0;
    if (!target) throw Error{INVALID_PTX, "target " + std::string(name) + " is not modelled"};
    if (std::min(target, 90) > capability)
        throw Error{
            target == SM_90A ? NO_BINARY_FOR_GPU : INVALID_PTX,
            format("target %s is too new for sm_%d", std::string(name).c_str(), capability)};
    return target;
}

}  // namespace

std::vector<std::shared_ptr<Kernel>> parse_ptx(Text text, int capability, int newest_version,
                                               bool lenient) {
    Tokens tokens(text);
    std::vector<std::shared_ptr<Kernel>> kernels;
    std::vector<Variable> shared;
    try {
        tokens.expect(".version");
        int major = 0, minor = 0;
        sscanf(std::string(tokens.take()).c_str(), "%d.%d", &major, &minor);
        int version = major * 10 + minor;
        require(version <= newest_version, UNSUPPORTED_PTX_VERSION,
                "this PTX is newer than the driver");
        tokens.expect(".target");
        int target = parse_target(tokens.take(), capability);
        tokens.expect(".address_size");
        tokens.expect("64");
        while (!tokens.peek().empty()) {
            Text word = tokens.take();
            if (word == ".entry") {
                kernels.push_back(std::make_shared<Kernel>());
                kernels.back()->target = target;
                try {
                    KernelParser(tokens, *kernels.back(), shared, version).parse();
                } catch (const Error& error) {
                    if (!lenient) throw;
                    kernels.back()->refusal = format("line %u: ", tokens.line) + error.cause;
                    while (!tokens.peek().empty() && tokens.peek() != ".entry") tokens.next();
                }
            } else if (word == ".shared") {
                shared.push_back(parse_variable(tokens));
                tokens.expect(";");
            } else if (word == ".global") {
                tokens.skip_past(
                    ";");  // NVIDIA's headers declare many; a kernel that uses one is refused
            } else if (word == ".section") {
                tokens.skip_past("}");
            } else if (word == ".file") {
                tokens.skip_line();
            } else if (word != ".visible" && word != ".extern" && word != ".weak") {
                throw Error{INVALID_PTX, std::string(word) + " is not modelled"};
            }
        }
    } catch (Error& error) {
        error.cause = format("PTX line %u: %s", tokens.line, error.cause.c_str());
        throw;
    }
    return kernels;
}
