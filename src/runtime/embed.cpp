#include <fmt/core.h>
#include <samebits/embed.h>

#include <utility>

#include "base/error.h"
#include "runtime/context.h"
#include "runtime/storage.h"
#include "runtime/transfer.h"

namespace samebits {
namespace {

void require_addresses(std::string_view caller, Device device) {
  if (context_of(device).backend->has_addresses()) return;
  throw Error(ErrorKind::device,
              fmt::format("{}: the memory of {} has no addresses.", caller, device.name()),
              R"(copy the elements, or use the device "cpu" or "cuda".)");
}

Streams& streams_of(Device device) {
  if (Streams* const streams = context_of(device).backend->streams()) return *streams;
  throw Error(ErrorKind::device, fmt::format("use_stream: {} has no streams.", device.name()),
              "pass a CUDA device.");
}

/// Gives a caller's memory back once the work that may read it has ended.
struct Loan {
  Loan(Context& context, std::function<void()> release)
      : context(context), release(std::move(release)) {}
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    if (!release) return;
    try {
      if (context.opened_at_fork == fork_count()) context.backend->synchronize();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // A device that has failed reads nothing.
    }
    release();
  }

  Context& context;
  std::function<void()> release;
};

}  // namespace

size_t alignment_of(Device device, DType dtype) {
  constexpr size_t kWidestAccess = 16;
  const Backend& backend = *context_of(device).backend;
  if (!backend.has_addresses()) return 0;
  return backend.profile().target == Target::cpu ? size_of(real_dtype(dtype)) : kWidestAccess;
}

void check_address(std::string_view caller, const void* memory, DType dtype, Device device) {
  require_addresses(caller, device);
  const size_t alignment = alignment_of(device, dtype);
  if (memory != nullptr && reinterpret_cast<uintptr_t>(memory) % alignment == 0) return;
  throw Error(ErrorKind::value,
              fmt::format("{}: the address {} is null, or not a multiple of {} as {} needs for {}.",
                          caller, memory, alignment, device.name(), name_of(dtype)),
              "align the memory, or copy it.");
}

namespace {

Array on_memory(void* memory, bool is_constant, DType dtype, const Shape& shape, Device device,
                std::function<void()> release) {
  lazy::check_shape(shape);
  const bool is_empty = element_count(shape) == 0;
  if (!is_empty) check_address("from_memory", memory, dtype, device);
  const auto loan = std::make_shared<Loan>(context_of(device), nullptr);
  Array array = is_empty ? from_bytes({}, dtype, shape, device)
                         : lazy::stored(std::make_shared<Storage>(memory, loan, is_constant), dtype,
                                        shape, device);
  loan->release = std::move(release);
  return array;
}

}  // namespace

Array from_memory(void* memory, DType dtype, const Shape& shape, Device device,
                  std::function<void()> release) {
  return on_memory(memory, false, dtype, shape, device, std::move(release));
}

Array from_const_memory(const void* memory, DType dtype, const Shape& shape, Device device,
                        std::function<void()> release) {
  return on_memory(const_cast<void*>(memory), true, dtype, shape, device, std::move(release));
}

std::shared_ptr<const void> memory_of(const Array& x) {
  require_addresses("memory_of", x.device());
  if (x.size() == 0) return nullptr;
  const Buffer buffer = sound_buffer(x);
  return {buffer, buffer->memory()};
}

void use_stream(Device device, Stream stream) { streams_of(device).use(stream); }

void use_own_stream(Device device) { streams_of(device).use(std::nullopt); }

void wait_for_stream(Device device, Stream stream) {
  if (Streams* const streams = context_of(device).backend->streams()) streams->wait_for(stream);
}

void make_stream_wait(Device device, Stream stream) {
  if (Streams* const streams = context_of(device).backend->streams()) streams->make_wait(stream);
}

void wait_for_all_streams(Device device) {
  if (Streams* const streams = context_of(device).backend->streams()) streams->wait_for_all();
}

void set_memory_limit(Device device, int64_t bytes) {
  if (bytes < 0) {
    throw Error(ErrorKind::value, fmt::format("set_memory_limit: {} bytes is negative.", bytes),
                "give zero or more.");
  }
  context_of(device).pool.set_limit(static_cast<size_t>(bytes));
}

}  // namespace samebits
