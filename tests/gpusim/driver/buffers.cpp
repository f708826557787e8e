// Device memory, pinned host memory, and copies between them.
#include "driver.h"

namespace {

constexpr u64 GRANULE_BYTES = 512;

// Pinned memory, by start. Every device sees it, and it is never destroyed.
struct Pinned {
    std::mutex mutex;
    std::map<const char*, u64> sizes;
}& pinned = *new Pinned;

bool is_pinned(const void* host, u64 bytes) {
    std::lock_guard lock(pinned.mutex);
    const char* start = static_cast<const char*>(host);
    auto after = pinned.sizes.upper_bound(start);
    if (after == pinned.sizes.begin()) return false;
    auto [base, size] = *--after;
    if (start >= base + size) return false;
    require(start + bytes <= base + size, INVALID_VALUE,
            "the copy passes the end of its pinned buffer");
    return true;
}

// Called when work is enqueued, and again when it runs: a graph may outlive its buffers.
char* device_bytes(const Device& device, u64 address, u64 bytes, Result code = ILLEGAL_ADDRESS) {
    Region region = find_region(device.number, address);
    if (!region.holds(address, bytes)) throw Error{code, describe_miss(region, address, bytes)};
    return region.at(address);
}

void require_pinned(const void* host, u64 bytes) {
    require(is_pinned(host, bytes), ILLEGAL_ADDRESS, "the pinned buffer of a copy has been freed");
}

// Pinned memory is read when the copy runs. Pageable memory is staged at once, but even the
// synchronous call may return before the device has the data, as the driver's manual warns.
void upload(Device& device, u64 to, const void* from, u64 bytes, void* handle, bool synchronous) {
    Stream& stream = device.stream(handle);
    if (!bytes) return;
    device_bytes(device, to, bytes, INVALID_VALUE);
    if (synchronous) {
        device.forbid_in_capture();
        device.enqueue(stream, nullptr);
        device.finish(stream.task);
    }
    if (is_pinned(from, bytes)) {
        device.enqueue(stream, [=, &device] {
            require_pinned(from, bytes);
            memcpy(device_bytes(device, to, bytes), from, bytes);
        });
        if (synchronous) device.finish(stream.task);
    } else {
        require(!stream.capture, NOT_SUPPORTED,
                "capturing a copy of pageable memory is not modelled");
        device.enqueue(stream,
                       [=, &device, staged = std::string(static_cast<const char*>(from), bytes)] {
                           memcpy(device_bytes(device, to, bytes), staged.data(), bytes);
                       });
    }
}

// A copy to pageable memory is always synchronous.
void download(Device& device, void* to, u64 from, u64 bytes, void* handle, bool synchronous) {
    Stream& stream = device.stream(handle);
    if (!bytes) return;
    device_bytes(device, from, bytes, INVALID_VALUE);
    bool to_pinned = is_pinned(to, bytes);
    require(to_pinned || !stream.capture, NOT_SUPPORTED,
            "capturing a copy to pageable memory is not modelled");
    if (synchronous) device.forbid_in_capture();
    device.enqueue(stream, [=, &device] {
        if (to_pinned) require_pinned(to, bytes);
        memcpy(to, device_bytes(device, from, bytes), bytes);
    });
    if (synchronous || !to_pinned) device.finish(stream.task);
}

template <class T>
void fill(Device& device, u64 to, T value, u64 count, void* handle) {
    if (!count) return;
    require(to % sizeof(T) == 0, INVALID_VALUE, "the address is misaligned");
    device_bytes(device, to, count * sizeof(T), INVALID_VALUE);
    device.enqueue(device.stream(handle), [=, &device] {
        std::fill_n(reinterpret_cast<T*>(device_bytes(device, to, count * sizeof(T))), count,
                    value);
    });
}

}  // namespace

EXPORT cuMemGetInfo_v2(size_t* free_bytes, size_t* total_bytes) {
    return in_context(__func__, [&](Device& device) {
        *total_bytes = device.card.memory_bytes;
        *free_bytes = device.card.memory_bytes - device.used_bytes;
        *free_bytes -= std::min(*free_bytes, number_option("PAGE_CACHE"));
    });
}

EXPORT cuMemAlloc_v2(u64* address, size_t bytes) {
    return in_context(__func__, [&](Device& device) {
        device.forbid_in_capture();
        require(bytes, INVALID_VALUE, "an allocation cannot be empty");
        require(!device.injects("FAIL_ALLOC", ++device.allocation_calls), OUT_OF_MEMORY);
        u64 taken = round_up(bytes, GRANULE_BYTES);
        require(std::max(taken, bytes) <= device.card.memory_bytes - device.used_bytes,
                OUT_OF_MEMORY);
        device.allocations.insert(*address = allocate_region(device.number, bytes));
        device.used_bytes += taken;
    });
}

// Freeing waits for the device, as the real calls do.
EXPORT cuMemFree_v2(u64 address) {
    return in_context(__func__, [&](Device& device) {
        if (!address) return;
        device.forbid_in_capture();
        require(device.allocations.count(address), INVALID_VALUE,
                "this is not an allocation of this context");
        device.finish_all();
        device.used_bytes -= round_up(find_region(device.number, address).bytes, GRANULE_BYTES);
        device.allocations.erase(address);
        free_region(address);
    });
}

// Pools are not modelled: these wait as the plain calls do, but take an empty allocation.
EXPORT cuMemAllocAsync(u64* address, size_t bytes, void*) {
    return bytes ? cuMemAlloc_v2(address, bytes) : (*address = 0, SUCCESS);
}

EXPORT cuMemFreeAsync(u64 address, void*) { return cuMemFree_v2(address); }

EXPORT cuMemHostAlloc(void** host, size_t bytes, unsigned flags) {
    return in_context(__func__, [&](Device& device) {
        device.forbid_in_capture();
        require(!(flags & 2), NOT_SUPPORTED,
                "host memory that is mapped into the device is not modelled");
        require(bytes, INVALID_VALUE, "an allocation cannot be empty");
        require(!posix_memalign(host, 4096, bytes), OUT_OF_MEMORY);
        std::lock_guard lock(pinned.mutex);
        pinned.sizes[static_cast<char*>(memset(*host, POISON, bytes))] = bytes;
    });
}

EXPORT cuMemFreeHost(char* host) {
    return in_context(__func__, [&](Device& device) {
        device.forbid_in_capture();
        device.finish_all();
        std::lock_guard lock(pinned.mutex);
        require(pinned.sizes.erase(host), INVALID_VALUE, "this is not pinned memory");
        free(host);
    });
}

EXPORT cuMemcpyHtoD_v2(u64 to, const void* from, size_t bytes) {
    return in_context(__func__,
                      [&](Device& device) { upload(device, to, from, bytes, nullptr, true); });
}

EXPORT cuMemcpyHtoDAsync_v2(u64 to, const void* from, size_t bytes, void* stream) {
    return in_context(__func__,
                      [&](Device& device) { upload(device, to, from, bytes, stream, false); });
}

EXPORT cuMemcpyDtoH_v2(void* to, u64 from, size_t bytes) {
    return in_context(__func__,
                      [&](Device& device) { download(device, to, from, bytes, nullptr, true); });
}

EXPORT cuMemcpyDtoHAsync_v2(void* to, u64 from, size_t bytes, void* stream) {
    return in_context(__func__,
                      [&](Device& device) { download(device, to, from, bytes, stream, false); });
}

EXPORT cuMemcpyDtoDAsync_v2(u64 to, u64 from, size_t bytes, void* stream) {
    return in_context(__func__, [&](Device& device) {
        if (!bytes) return;
        for (u64 address : {to, from}) device_bytes(device, address, bytes, INVALID_VALUE);
        require(to + bytes <= from || from + bytes <= to, INVALID_VALUE,
                "source and destination overlap");
        device.enqueue(device.stream(stream), [=, &device] {
            memcpy(device_bytes(device, to, bytes), device_bytes(device, from, bytes), bytes);
        });
    });
}

EXPORT cuMemsetD8Async(u64 to, u8 value, size_t count, void* stream) {
    return in_context(__func__, [&](Device& device) { fill(device, to, value, count, stream); });
}

EXPORT cuMemsetD32Async(u64 to, u32 value, size_t count, void* stream) {
    return in_context(__func__, [&](Device& device) { fill(device, to, value, count, stream); });
}
