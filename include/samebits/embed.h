#pragma once

#include <samebits/runtime.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

/// Sharing memory and streams with the program around samebits, on the CPU and on CUDA.
namespace samebits {

/// What an address on that device must be a multiple of, or 0 if the device has no addresses.
size_t alignment_of(Device device, DType dtype);

/// An array on the caller's row-major elements, without a copy. A bool must be 0 or 1.
///
/// Donating the array to `jit` lets samebits write the memory. Otherwise it only reads it.
///
/// The memory must not change while work may read it. `release` is called, on any thread, once no
/// array and no work needs it; if `from_memory` throws, it is not. Without one, keep the memory
/// until the arrays that depend on it have been evaluated and the device's work has ended.
Array from_memory(void* memory, DType dtype, const Shape& shape, Device device = {},
                  std::function<void()> release = {});
/// The same, but the memory is not written even if the array is donated to `jit`.
Array from_const_memory(const void* memory, DType dtype, const Shape& shape, Device device = {},
                        std::function<void()> release = {});

/// Starts computing the array, and gives the address of its row-major elements, which stays valid
/// as long as the pointer lives. Null without elements. Throws if an index was out of range.
std::shared_ptr<const void> memory_of(const Array& x);

/// Calls `function` so that its kernels write each result to the caller's memory, which must have
/// the result's size, lie on its device and overlap nothing else of the call. Returns the results
/// as `from_memory` would. Pass a function from `jit`, or each call traces it again.
///
/// If the function has indices that come from data, this waits for the device, and throws if one
/// was out of range. Without `checks_indices` it never waits, and only reading a returned array
/// throws.
std::vector<Array> run_into(const Function& function, const std::vector<Array>& arguments,
                            const std::vector<std::span<std::byte>>& destinations,
                            bool checks_indices = true);

/// A `CUstream` or a `cudaStream_t`. Null is CUDA's default stream.
using Stream = void*;

/// Runs all later work of a CUDA device, from every thread, on the caller's stream, after the work
/// so far. The stream must live until `use_own_stream`. No other thread may use the device during
/// either call.
void use_stream(Device device, Stream stream);
void use_own_stream(Device device);

// Neither of these two blocks the host, and on a device without streams they do nothing.

/// Makes the device's later work wait for what `stream` has been given so far.
void wait_for_stream(Device device, Stream stream);
/// Makes the later work of `stream` wait for what the device has been given so far.
void make_stream_wait(Device device, Stream stream);

/// Blocks the host until every stream of the device, whoever made it, has ended its work so far.
void wait_for_all_streams(Device device);

/// Caps the memory that samebits takes for arrays on the device, idle blocks included. Work that
/// needs more throws an Error of kind `memory`. `INT64_MAX` lifts the cap.
void set_memory_limit(Device device, int64_t bytes);

}  // namespace samebits
