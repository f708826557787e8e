// Counts, for each PTX line, how far its memory accesses are from the ideal, and how often it runs.
#pragma once
#include <map>
#include <mutex>

#include "program.h"

class Profile {
  public:
    // One warp's access: `bytes` at each active lane's pointer, within memory that starts at
    // `base`.
    void count(const Op& op, bool shared, const char* base, char* const* pointers, Mask lanes,
               u32 bytes);
    void add(const Op& op, std::string_view space, u64 actual, u64 ideal);
    std::string json_lines() const;  // a JSON array, with an object for each line and space
    std::string json_runs(const Kernel& kernel) const;  // rows of a line, then each warp's count

    // [warp][op]. Only where one block runs, so it needs no lock.
    std::vector<std::vector<u32>> runs;

  private:
    struct Counts {
        u64 requests = 0, actual = 0, ideal = 0;
    };
    std::mutex mutex;
    std::map<std::pair<u32, std::string_view>, Counts> lines;
};
