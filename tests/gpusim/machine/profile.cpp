#include "profile.h"

namespace {

// The distinct units of `unit` bytes that lanes first .. first + count - 1 start in.
std::vector<u64> units_touched(const char* base, char* const* pointers, Mask lanes, u32 first,
                               u32 count, u32 unit) {
    std::vector<u64> units;
    for (u32 lane = first; lane < first + count; lane++)
        if (lanes >> lane & 1) units.push_back((pointers[lane] - base) / unit);
    std::sort(units.begin(), units.end());
    units.erase(std::unique(units.begin(), units.end()), units.end());
    return units;
}

}  // namespace

void Profile::count(const Op& op, bool shared, const char* base, char* const* pointers, Mask lanes,
                    u32 bytes) {
    u64 actual = 0, ideal = 0;
    if (shared) {
        // Lanes are served 128 bytes at a time, and different words of one bank take a pass each.
        u32 unit = std::max(bytes, 4u), together = 128 / unit;
        for (u32 first = 0; first < 32; first += together) {
            u32 passes[32] = {}, most = 0;
            for (u64 index : units_touched(base, pointers, lanes, first, together, unit))
                most = std::max(most, ++passes[index % together]);
            actual += most;
            ideal += most > 0;
        }
    } else {
        actual = units_touched(base, pointers, lanes, 0, 32, 32).size();
        ideal = (units_touched(base, pointers, lanes, 0, 32, bytes).size() * bytes + 31) / 32;
    }
    add(op, shared ? "shared" : "global", actual, ideal);
}

void Profile::add(const Op& op, std::string_view space, u64 actual, u64 ideal) {
    std::lock_guard lock(mutex);
    Counts& counts = lines[{op.line, space}];
    counts = {counts.requests + 1, counts.actual + actual, counts.ideal + ideal};
}

std::string Profile::json_lines() const {
    std::string json;
    for (auto& [key, counts] : lines)
        json +=
            format(R"(%s{"line": %u, "space": "%s", "requests": %lu, "actual": %lu, "ideal": %lu})",
                   json.empty() ? "" : ", ", key.first, key.second.data(), counts.requests,
                   counts.actual, counts.ideal);
    return "[" + json + "]";
}

std::string Profile::json_runs(const Kernel& kernel) const {
    std::string json;
    for (size_t i = 0; !runs.empty() && i < kernel.ops.size(); i++) {
        if (i && kernel.ops[i].line == kernel.ops[i - 1].line) continue;
        json += (i ? ", [" : "[") + std::to_string(kernel.ops[i].line);
        for (auto& warp : runs) json += "," + std::to_string(warp[i]);
        json += "]";
    }
    return "[" + json + "]";
}
