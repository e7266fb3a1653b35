#include "runtime/transfer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "graph/complex.h"
#include "graph/lazy.h"
#include "graph/tape.h"
#include "runtime/context.h"
#include "runtime/evaluate.h"
#include "runtime/storage.h"

namespace samebits {
namespace {

size_t byte_count(const Shape& shape, DType dtype) {
  return static_cast<size_t>(element_count(shape)) * size_of(dtype);
}

std::shared_ptr<std::byte> allocate_on_host(size_t bytes) {
  auto* const memory = static_cast<std::byte*>(std::malloc(bytes));
  if (memory == nullptr) {
    throw Error(ErrorKind::memory,
                fmt::format("out of memory on the host: no room for a copy of {} bytes.", bytes),
                "drop arrays that are no longer needed, or copy a part at a time.");
  }
  return {memory, std::free};
}

Array upload(std::span<const std::byte> bytes, DType dtype, const Shape& shape, Device device) {
  if (bytes.empty()) return lazy::constant(0, dtype, shape, device);
  Context& context = context_of(device);
  auto storage = std::make_shared<Storage>(context.pool, bytes.size());
  context.backend->upload(storage->memory(), bytes);
  return lazy::stored(std::move(storage), dtype, shape, device);
}

}  // namespace

Buffer sound_buffer(const Array& array) {
  Buffer buffer = std::move(buffers_of(std::span(&array, 1)).front());
  if (buffer->faults().occurred()) {
    throw Error(ErrorKind::index,
                fmt::format("an index was out of range in a gather that this {} array of shape {} "
                            "was computed from.",
                            name_of(array.dtype()), shape_text(array.shape())),
                "keep each index within its axis, for example by clipping it.");
  }
  return buffer;
}

HostBytes::HostBytes(const Array& array) {
  const size_t size = byte_count(array.shape(), array.dtype());
  if (size == 0) return;
  Buffer buffer = sound_buffer(array);
  Backend& backend = *context_of(array.device()).backend;
  if (backend.profile().target == Target::cpu && backend.is_synchronous()) {
    bytes_ = {static_cast<const std::byte*>(buffer->memory()), size};
    owner_ = std::move(buffer);
    return;
  }
  std::shared_ptr<std::byte> copy = allocate_on_host(size);
  backend.download({copy.get(), size}, buffer->memory());
  bytes_ = {copy.get(), size};
  owner_ = std::move(copy);
}

Array from_bytes(std::span<const std::byte> bytes, DType dtype, const Shape& shape, Device device) {
  lazy::check_shape(shape);
  if (bytes.size() != byte_count(shape, dtype)) {
    throw Error(
        ErrorKind::value,
        fmt::format("asarray: shape {} of {} takes {} bytes, but the data has {}.",
                    shape_text(shape), name_of(dtype), byte_count(shape, dtype), bytes.size()),
        "give as many elements as the shape has.");
  }
  const auto is_above_one = [](std::byte byte) { return byte > std::byte{1}; };
  if (dtype != DType::bool_ || std::ranges::none_of(bytes, is_above_one)) {
    return upload(bytes, dtype, shape, device);
  }
  const std::shared_ptr<std::byte> truths = allocate_on_host(bytes.size());
  std::ranges::transform(bytes, truths.get(),
                         [](std::byte byte) { return std::min(byte, std::byte{1}); });
  return upload({truths.get(), bytes.size()}, dtype, shape, device);
}

Array Array::to_device(Device device) const {
  if (device == this->device()) return *this;
  Array moved = upload(HostBytes(*this).bytes(), dtype(), shape(), device);
  if (!tape::is_recording()) return moved;
  const auto move_back = [](const tape::Backward& pass) {
    tape::Cotangents moved_back;
    for (const Array& each : pass.cotangents)
      moved_back.emplace_back(each.to_device(pass.inputs[0].device()));
    return moved_back;
  };
  const std::span<const Array> model(this, 1);
  return lazy::joined_like(
      model,
      tape::attach({lazy::real_arrays(model), {}, lazy::real_arrays({&moved, 1}), move_back}))[0];
}

void Array::copy_to(std::span<std::byte> bytes, DType dtype) const {
  if (dtype != this->dtype()) {
    throw Error(
        ErrorKind::type,
        fmt::format("an array of {} cannot be read as {}.", name_of(this->dtype()), name_of(dtype)),
        "read it as its own type, or convert it with astype first.");
  }
  if (bytes.size() != byte_count(shape(), dtype)) {
    throw Error(ErrorKind::value,
                fmt::format("an array of shape {} has {} bytes, but the destination has {}.",
                            shape_text(shape()), byte_count(shape(), dtype), bytes.size()),
                "make room for exactly its elements; `item` reads an array of one element.");
  }
  if (bytes.empty()) return;
  const Buffer buffer = sound_buffer(*this);
  context_of(device()).backend->download(bytes, buffer->memory());
}

}  // namespace samebits
