// Cards, their attributes and their contexts.
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>

#include "driver.h"

namespace {

constexpr Card CARDS[] = {
    {"sm75", "Simulated Tesla T4", 75, 40, 1024, 16, 64 << 10, 64 << 10, 4 << 20, 15ul << 30},
    {"sm80", "Simulated GeForce RTX 3060", 86, 28, 1536, 16, 100 << 10, 99 << 10, 2304 << 10,
     12ul << 30},
    {"sm90", "Simulated H100", 90, 132, 2048, 32, 228 << 10, 227 << 10, 50 << 20, 80ul << 30},
    {"a100", "Simulated A100", 80, 108, 2048, 32, 164 << 10, 163 << 10, 40 << 20, 80ul << 30},
    {"4090", "Simulated GeForce RTX 4090", 89, 128, 1536, 24, 100 << 10, 99 << 10, 72 << 20,
     24ul << 30},
};

std::atomic<bool> initialised, forked;
auto& devices = *new std::vector<Device*>;  // never destroyed: other threads may outlive main
thread_local std::vector<Device*> context_stack;

std::vector<std::string> split(const std::string& list) {
    std::vector<std::string> items;
    for (size_t start = 0, end; start < list.size(); start = end + 1) {
        end = std::min(list.find(',', start), list.size());
        items.push_back(list.substr(start, end - start));
    }
    return items;
}

void create_devices() {
    std::vector<Device*> all;
    for (const std::string& kind : split(option("GPU")))
        for (Card card : CARDS) {
            if (kind != card.kind) continue;
            card.memory_bytes = number_option("MEMORY", card.memory_bytes);
            if (u64 blocks = number_option("RESIDENT_BLOCKS")) {
                card.multiprocessors = blocks;
                card.blocks_per_multiprocessor = 1;
            }
            all.push_back(new Device{{}, card, int(all.size())});
        }
    const char* visible = getenv("CUDA_VISIBLE_DEVICES");
    if (!visible) devices = all;
    for (const std::string& item : split(visible ? visible : "")) {
        size_t number = atoi(item.c_str());
        if (!isdigit(item[0]) || number >= all.size()) break;  // an invalid entry ends the list
        devices.push_back(all[number]);
    }
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    initialised = true;
}

Device& device_at(int ordinal) {
    require(size_t(ordinal) < visible_devices().size(), INVALID_DEVICE);
    return *devices[ordinal];
}

Device* known_context(Device* context) {
    require(std::count(visible_devices().begin(), visible_devices().end(), context),
            INVALID_CONTEXT);
    return context;
}

int attribute(const Device& device, int which) {
    const Card& card = device.card;
    switch (which) {  // CUdevice_attribute
        case 1:
        case 2:
        case 3: return 1024;       // threads in a block, in x and in y
        case 4: return 64;         // in z
        case 5: return INT32_MAX;  // blocks in x
        case 6:
        case 7: return 65535;     // in y and in z
        case 8: return 48 << 10;  // shared memory without opting in
        case 10: return 32;       // warp size
        case 12:
        case 82: return 65536;  // registers of a block, of a multiprocessor
        case 16: return card.multiprocessors;
        case 17:
        case 20: return 0;                              // watchdog, compute mode
        case 18: return !option("PAGE_CACHE").empty();  // integrated
        case 31:
        case 41:
        case 78:
        case 95:
        case 115: return 1;  // concurrency, UVA, priorities, cooperative launch, pools
        case 33: return 1 + device.number;  // PCI bus
        case 34:
        case 50: return 0;  // PCI device and domain
        case 38: return card.l2_bytes;
        case 39: return card.threads_per_multiprocessor;
        case 75: return card.capability / 10;
        case 76: return card.capability % 10;
        case 81: return card.shared_per_multiprocessor;
        case 97: return card.shared_per_block;
        case 106: return card.blocks_per_multiprocessor;
        case 111: return card.capability >= 80 ? 1024 : 0;  // reserved shared memory
    }
    // MPS_ENABLED came with driver 12.3. An older driver refuses it without that being a misuse.
    if (which == 133 && driver_version() < 12030) throw Error{INVALID_VALUE};
    if (which == 133) return 0;
    throw Error{INVALID_VALUE, format("attribute %d is not modelled", which)};
}

}  // namespace

std::string option(const char* name) {
    const char* value = getenv(format("GPUSIM_%s", name).c_str());
    return value ? value : "";
}

u64 number_option(const char* name, u64 fallback) {
    return option(name).empty() ? fallback : strtoull(option(name).c_str(), nullptr, 10);
}

int driver_version() { return number_option("DRIVER"); }

void* new_handle() {
    static std::atomic<uintptr_t> next = 0x1000;
    return reinterpret_cast<void*>(next += 16);
}

bool Device::injects(const char* option_name, u64 count) const {
    if (option(option_name) != format("%d:%lu", number, count)) return false;
    if (option("ONCE").empty()) return true;
    int marker = open(option("ONCE").c_str(), O_CREAT | O_EXCL | O_WRONLY, 0644);
    return marker >= 0 && !close(marker);
}

const std::vector<Device*>& visible_devices() {
    require(initialised && !forked, NOT_INITIALIZED);
    return devices;
}

Device& current_device() {
    visible_devices();
    require(!context_stack.empty(), INVALID_CONTEXT, "this thread has no current context");
    return *context_stack.back();
}

Result guarded(const char* call, const std::function<void()>& body) {
    try {
        body();
        return SUCCESS;
    } catch (const Error& error) {
        if (!error.cause.empty()) fprintf(stderr, "gpusim: %s: %s\n", call, error.cause.c_str());
        return error.code;
    }
}

Result in_context(const char* call, const std::function<void(Device&)>& body) {
    return guarded(call, [&] {
        Device& device = current_device();
        std::lock_guard lock(device.mutex);
        require(device.retained, CONTEXT_IS_DESTROYED);
        require(!device.fault, device.fault);
        body(device);
    });
}

EXPORT cuInit(unsigned flags) {
    return guarded(__func__, [&] {
        require(!flags, INVALID_VALUE);
        require(!forked, NOT_INITIALIZED);
        static std::once_flag once;
        std::call_once(once, create_devices);
        require(!devices.empty(), NO_DEVICE);
    });
}

EXPORT cuDriverGetVersion(int* version) { return *version = driver_version(), SUCCESS; }

EXPORT cuDeviceGetCount(int* count) {
    return guarded(__func__, [&] { *count = visible_devices().size(); });
}

EXPORT cuDeviceGet(int* device, int ordinal) {
    return guarded(__func__, [&] { device_at(ordinal), *device = ordinal; });
}

EXPORT cuDeviceGetName(char* name, int size, int ordinal) {
    return guarded(__func__, [&] { strncpy(name, device_at(ordinal).card.name, size); });
}

EXPORT cuDeviceGetUuid_v2(char* uuid, int ordinal) {
    return guarded(__func__, [&] {
        const Device& device = device_at(ordinal);
        memcpy(uuid, format("gpusim-%s-%04d", device.card.kind, device.number).c_str(), 16);
    });
}

EXPORT cuDeviceGetAttribute(int* value, int which, int ordinal) {
    return guarded(__func__, [&] { *value = attribute(device_at(ordinal), which); });
}

EXPORT cuDeviceTotalMem_v2(size_t* bytes, int ordinal) {
    return guarded(__func__, [&] { *bytes = device_at(ordinal).card.memory_bytes; });
}

// Two cards of a kind reach each other, unless they are GeForce cards.
EXPORT cuDeviceCanAccessPeer(int* can, int ordinal, int peer) {
    return guarded(__func__, [&] {
        int capability = device_at(ordinal).card.capability;
        *can = ordinal != peer && capability == device_at(peer).card.capability &&
               !strstr(device_at(peer).card.name, "GeForce");
    });
}

EXPORT cuDevicePrimaryCtxRetain(Device** context, int ordinal) {
    return guarded(__func__, [&] {
        Device& device = device_at(ordinal);
        std::lock_guard lock(device.mutex);
        require(device.retained || !device.fault, device.fault);
        device.retained++;
        *context = &device;
    });
}

EXPORT cuDevicePrimaryCtxRelease_v2(int ordinal) {
    return guarded(__func__, [&] {
        Device& device = device_at(ordinal);
        std::lock_guard lock(device.mutex);
        require(device.retained, INVALID_CONTEXT,
                "the context is released more often than retained");
        if (--device.retained) return;
        for (u64 start : device.allocations) free_region(start);
        static_cast<Context&>(device) = {};
    });
}

EXPORT cuCtxPushCurrent_v2(Device* context) {
    return guarded(__func__, [&] { context_stack.push_back(known_context(context)); });
}

EXPORT cuCtxPopCurrent_v2(Device** context) {
    return guarded(__func__, [&] {
        Device& device = current_device();
        if (context) *context = &device;
        context_stack.pop_back();
    });
}

EXPORT cuCtxSetCurrent(Device* context) {
    return guarded(__func__, [&] {
        visible_devices();
        if (context) known_context(context);
        if (!context_stack.empty()) context_stack.pop_back();
        if (context) context_stack.push_back(context);
    });
}

EXPORT cuCtxGetCurrent(Device** context) {
    return guarded(__func__, [&] {
        visible_devices();
        *context = context_stack.empty() ? nullptr : context_stack.back();
    });
}

// The context has all the card's multiprocessors.
EXPORT cuCtxGetExecAffinity(int* affinity, int kind) {
    return in_context(__func__, [&](Device& device) {
        affinity[0] = kind, affinity[1] = device.card.multiprocessors;
    });
}
