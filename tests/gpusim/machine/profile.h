// Counts, for each PTX line, how far its memory accesses are from the ideal.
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
    std::string json_lines() const;  // a JSON array, with an object for each line and space

  private:
    struct Counts {
        u64 requests = 0, actual = 0, ideal = 0;
    };
    std::mutex mutex;
    std::map<std::pair<u32, bool>, Counts> lines;
};
