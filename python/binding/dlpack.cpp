// DLPack's capsules, in both directions. `_dlpack.py` has the protocol around them.

#include <nanobind/ndarray.h>
#include <samebits/embed.h>
#include <samebits/utility.h>

#include <algorithm>
#include <atomic>
#include <memory>

#include "convert.h"

namespace samebits::python {
namespace {

using Tensor = nb::dlpack::dltensor;
using Code = nb::dlpack::dtype_code;

/// DLManagedTensor.
struct Unversioned {
  static constexpr const char* kFresh = "dltensor";
  static constexpr const char* kUsed = "used_dltensor";
  Tensor tensor;
  void* context = nullptr;
  void (*deleter)(Unversioned*) = nullptr;
};

/// DLManagedTensorVersioned.
struct Versioned {
  static constexpr const char* kFresh = "dltensor_versioned";
  static constexpr const char* kUsed = "used_dltensor_versioned";
  uint32_t major = 1;
  uint32_t minor = 0;
  void* context = nullptr;
  void (*deleter)(Versioned*) = nullptr;
  uint64_t flags = 0;
  Tensor tensor;
};

constexpr uint64_t kReadOnly = 1;
constexpr uint64_t kCopied = 2;
constexpr int32_t kCpu = 1;
constexpr int32_t kCuda = 2;
constexpr int64_t kLegacyStream = 1;
constexpr int64_t kNoOrdering = -1;

nb::dlpack::dtype describe(DType dtype) {
  Code code = is_signed_integer(dtype) ? Code::Int : Code::UInt;
  if (dtype == DType::bool_) code = Code::Bool;
  if (is_float(dtype)) code = dtype == DType::bfloat16 ? Code::Bfloat : Code::Float;
  if (is_complex(dtype)) code = Code::Complex;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

std::vector<int64_t> dense_strides(const Shape& shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) {
    strides[axis - 1] = strides[axis] * std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

/// Keeps an array's memory for a consumer.
template <typename Managed>
struct Export {
  Managed managed;
  Shape shape;
  std::vector<int64_t> strides;
  std::shared_ptr<const void> memory;
  Device device;
  int64_t stream = 0;

  /// The consumer's work may still be queued, and must end before the memory is used again. Any
  /// stream but the default one may have been destroyed by now.
  static void end(Managed* managed) noexcept {
    const std::unique_ptr<Export> self(static_cast<Export*>(managed->context));
    try {
      if (self->stream == kLegacyStream) {
        wait_for_stream(self->device, nullptr);
      } else {
        wait_for_all_streams(self->device);
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a failed device runs no more work.
    }
  }

  static void drop_capsule(PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, Managed::kFresh) == 0) return;  // A consumer has taken it.
    end(static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kFresh)));
  }
};

template <typename Managed>
nb::object to_capsule(const Array& x, int32_t gpu, int64_t stream, bool is_copy) {
  auto holder =
      std::make_unique<Export<Managed>>(Export<Managed>{.shape = x.shape(),
                                                        .strides = dense_strides(x.shape()),
                                                        .device = x.device(),
                                                        .stream = stream});
  holder->memory = without_gil([&] {
    std::shared_ptr<const void> memory = memory_of(x);
    if (stream != kNoOrdering) make_stream_wait(x.device(), reinterpret_cast<Stream>(stream));
    return memory;
  });
  Managed& managed = holder->managed;
  managed.context = holder.get();
  managed.deleter = Export<Managed>::end;
  managed.tensor = {.data = const_cast<void*>(holder->memory.get()),
                    .device = {gpu < 0 ? kCpu : kCuda, std::max(gpu, 0)},
                    .ndim = x.ndim(),
                    .dtype = describe(x.dtype()),
                    .shape = holder->shape.data(),
                    .strides = holder->strides.data()};
  if constexpr (std::is_same_v<Managed, Versioned>) managed.flags = is_copy ? kCopied : kReadOnly;
  PyObject* const capsule = PyCapsule_New(&managed, Managed::kFresh, Export<Managed>::drop_capsule);
  if (capsule == nullptr) throw nb::python_error();
  holder.release();  // NOLINT(bugprone-unused-return-value): the capsule owns it.
  return nb::steal(capsule);
}

/// `gpu` is the ordinal of a CUDA device, or -1 for the host.
nb::object to_dlpack(const ArrayObject& array, int32_t gpu, int64_t stream, bool is_versioned,
                     bool is_copy) {
  const Array x = array.value;
  return is_versioned ? to_capsule<Versioned>(x, gpu, stream, is_copy)
                      : to_capsule<Unversioned>(x, gpu, stream, is_copy);
}

/// A producer's tensor that no array needs any more. Its deleter may run any Python code, so it
/// waits in a list for the interpreter, and not in the library's destructors.
struct Returned {
  std::function<void()> deleter;
  Returned* earlier = nullptr;
};

constinit std::atomic<Returned*> latest_returned = nullptr;

int run_deleters(void* /*payload*/) {
  for (Returned* next = latest_returned.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Returned> returned(next);
    next = returned->earlier;
    returned->deleter();
  }
  return 0;
}

void give_back(std::function<void()> deleter) {
  auto* const returned = new Returned{.deleter = std::move(deleter)};
  Returned* earlier = latest_returned.load();
  do {
    returned->earlier = earlier;
  } while (!latest_returned.compare_exchange_weak(earlier, returned));
  if (earlier == nullptr && Py_IsInitialized() != 0) Py_AddPendingCall(run_deleters, nullptr);
}

[[noreturn]] void refuse(const std::string& cause, std::string_view fix) {
  const Error error(ErrorKind::value, "from_dlpack: " + cause + ".", fix);
  PyErr_SetString(nb::module_::import_("samebits._errors").attr("SharingError").ptr(),
                  error.what());
  throw nb::python_error();
}

DType dtype_for(const nb::dlpack::dtype& described) {
  for (size_t position = 0; position < nb::len(package().dtypes); ++position) {
    const auto dtype = static_cast<DType>(position);
    if (describe(dtype) == described) return dtype;
  }
  refuse("no dtype has the code " + std::to_string(described.code) + " and " +
             std::to_string(described.bits * described.lanes) + " bits",
         "convert the tensor to a dtype of samebits first.");
}

/// The array is a view of the aligned run of memory that holds all the elements.
Array borrow(const Tensor& tensor, Device device, bool may_copy,
             const std::shared_ptr<void>& owner) {
  const DType dtype = dtype_for(tensor.dtype);
  const Shape shape(tensor.shape, tensor.shape + tensor.ndim);
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent <= 0; })) {
    return without_gil([&] { return zeros(shape, dtype, device); });
  }
  std::vector<int64_t> strides = tensor.strides == nullptr
                                     ? dense_strides(shape)
                                     : std::vector(tensor.strides, tensor.strides + tensor.ndim);
  const auto size = static_cast<int64_t>(size_of(dtype));
  int64_t before = 0;
  int64_t after = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // Addresses wrap, and CuPy relies on that: it divides a negative stride as an unsigned one.
    strides[axis] = static_cast<int64_t>(static_cast<uint64_t>(strides[axis]) * size) / size;
    (strides[axis] < 0 ? before : after) += std::abs(strides[axis]) * (shape[axis] - 1);
  }
  std::byte* start = static_cast<std::byte*>(tensor.data) + tensor.byte_offset - (before * size);
  const auto excess =
      static_cast<int64_t>(reinterpret_cast<uintptr_t>(start) % alignment_of(device, dtype));
  const bool is_shared = excess % size == 0;
  if (is_shared) {
    start -= excess;
    before += excess / size;
  } else if (!may_copy || tensor.device.device_type == kCuda) {
    refuse("the elements are not at multiples of their size", "pass an aligned copy.");
  }
  const int64_t count = before + after + 1;
  return without_gil([&] {
    wait_for_stream(device, nullptr);
    const Array run =
        is_shared ? from_const_memory(start, dtype, {count}, device, [owner] {})
                  : from_bytes({start, static_cast<size_t>(count * size)}, dtype, {count}, device);
    return as_strided(run, shape, strides, before);
  });
}

template <typename Managed>
nb::object take(nb::handle capsule, nb::handle find_device, bool may_copy) {
  auto* const managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::kFresh));
  if constexpr (std::is_same_v<Managed, Versioned>) {
    if (managed->major != 1) {
      refuse("the tensor is of DLPack " + std::to_string(managed->major), "pass one of DLPack 1.");
    }
  }
  const nb::dlpack::device place = managed->tensor.device;
  const auto device = nb::cast<Device>(find_device(place.device_type, place.device_id));
  PyCapsule_SetName(capsule.ptr(), Managed::kUsed);
  const std::shared_ptr<void> owner(managed, [](Managed* unused) {
    if (unused->deleter != nullptr) give_back([unused] { unused->deleter(unused); });
  });
  return to_python(borrow(managed->tensor, device, may_copy, owner));
}

/// The producer has ordered its work before that of CUDA's default stream.
nb::object from_dlpack(nb::handle capsule, nb::handle find_device, bool may_copy) {
  run_deleters(nullptr);  // Pending calls wait for the main thread, which may be asleep.
  if (PyCapsule_IsValid(capsule.ptr(), Versioned::kFresh) != 0) {
    return take<Versioned>(capsule, find_device, may_copy);
  }
  if (PyCapsule_IsValid(capsule.ptr(), Unversioned::kFresh) != 0) {
    return take<Unversioned>(capsule, find_device, may_copy);
  }
  refuse("__dlpack__ did not return an unused capsule", "pass an array of another library.");
}

}  // namespace

void define_dlpack(nb::module_& module) {
  module.def("to_dlpack", to_dlpack);
  module.def("from_dlpack", from_dlpack, nb::arg().none(), nb::arg(), nb::arg());
  define(module, "unshared", detail::unshared);
  define(
      module, "has_addresses",
      +[](Device device) { return alignment_of(device, DType::uint8) != 0; });
}

}  // namespace samebits::python
