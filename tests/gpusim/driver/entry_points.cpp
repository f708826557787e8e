// cuGetProcAddress, by which cuda-bindings finds every other call, and the names of errors.
#include <dlfcn.h>

#include "driver.h"

namespace {

// The CUDA version from which a name means the form of the call that is modelled, where that is
// later than 10.1. Every version that can be simulated has the others.
const std::map<std::string, int> INTRODUCED = {{"cuDevicePrimaryCtxRelease", 11000},
                                               {"cuGraphInstantiateWithFlags", 11040},
                                               {"cuTensorMapEncodeTiled", 12000}};

void* exported(const std::string& name) {
    static void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    void* newer = dlsym(library, (name + "_v2").c_str());
    return newer ? newer : dlsym(library, name.c_str());
}

Result describe(int code, const char** text, bool as_name) {
#define DESCRIPTION(name, value, wording) \
    case value: return *text = as_name ? "CUDA_ERROR_" #name : wording, SUCCESS;
    switch (code) {
        case 0: return *text = as_name ? "CUDA_SUCCESS" : "no error", SUCCESS; RESULTS(DESCRIPTION)
    }
    return *text = nullptr, INVALID_VALUE;
}

}  // namespace

// A call that is not modelled, or is asked for in a version that the driver lacks, is not found.
EXPORT cuGetProcAddress_v2(const char* name, void** address, int version, u64 flags, int* status) {
    constexpr int FOUND = 0, NO_SUCH_SYMBOL = 1, VERSION_TOO_OLD = 2, PER_THREAD_DEFAULT_STREAM = 2;
    *address = nullptr;
    if (version > driver_version()) return INVALID_VALUE;
    bool too_old = INTRODUCED.count(name) && version < INTRODUCED.at(name);
    if (!too_old && flags != PER_THREAD_DEFAULT_STREAM) *address = exported(name);
    if (status) *status = *address ? FOUND : too_old ? VERSION_TOO_OLD : NO_SUCH_SYMBOL;
    return SUCCESS;
}

EXPORT cuGetErrorName(int code, const char** name) { return describe(code, name, true); }
EXPORT cuGetErrorString(int code, const char** text) { return describe(code, text, false); }
