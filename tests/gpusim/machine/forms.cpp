// The table of modelled instructions. Whatever is not in it is refused.
#include <set>
#include <unordered_map>

#include "program.h"

namespace {

std::unordered_map<std::string, std::vector<Form>> forms;

// Drops the modifiers that cannot change a result here: cache hints, and scopes and orderings,
// since the simulator's memory is sequentially consistent.
std::string plain_name(std::string_view name) {
    static const std::set<std::string_view> ignored = {".sync",
                                                       ".aligned",
                                                       ".uni",
                                                       ".nc",
                                                       ".ca",
                                                       ".cs",
                                                       ".lu",
                                                       ".wb",
                                                       ".wt",
                                                       ".weak",
                                                       ".tile",
                                                       ".cta",
                                                       ".gpu",
                                                       ".sys",
                                                       ".gl",
                                                       ".sc",
                                                       ".acq_rel",
                                                       ".release",
                                                       ".L2::64B",
                                                       ".L2::128B",
                                                       ".L2::256B",
                                                       ".L1::no_allocate",
                                                       ".L1::evict_first",
                                                       ".L1::evict_last"};
    bool is_load = name.substr(0, 3) == "ld.";
    std::string plain;
    while (!name.empty()) {
        std::string_view part = name.substr(0, name.find('.', 1));
        name.remove_prefix(part.size());
        if (part == ".acquire" || part == ".relaxed" || part == ".volatile") {
            if (is_load) plain += ".volatile";
        } else if (part == ".shared::cta") {
            plain += ".shared";
        } else if (!ignored.count(part) && !(part == ".cg" && plain != "cp.async")) {
            plain += part;
        }
    }
    return plain;
}

}  // namespace

void define(const std::string& name, Form form) { forms[name].push_back(std::move(form)); }

const Form* find_form(std::string_view name, size_t operands) {
    [[maybe_unused]] static bool defined = [] {
        define_arithmetic();
        define_loads_and_stores();
        define_synchronization();
        define_tensor_cores();
        define_bulk_copies();
        return true;
    }();
    auto found = forms.find(std::string(name));
    if (found == forms.end()) found = forms.find(plain_name(name));
    if (found == forms.end()) return nullptr;
    for (const Form& form : found->second)
        if (form.operands.size() == operands) return &form;
    return nullptr;
}
