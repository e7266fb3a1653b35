#include "ops/arguments.h"

#include <algorithm>

namespace samebits::ops {
namespace {

constinit thread_local std::optional<std::pair<Device, Device>> device_clash;

}  // namespace
namespace {

[[noreturn]] void fail_extent(Name name, int64_t a, char operation, int64_t b) {
  fail(ErrorKind::value, name,
       fmt::format("a size of {} {} {} does not fit in 64 bits", a, operation, b),
       "ask for a smaller array");
}

}  // namespace

void fail(ErrorKind kind, Name name, std::string_view cause, std::string_view fix) {
  throw Error(kind, fmt::format("{}: {}.", name, cause), fmt::format("{}.", fix));
}

void fail_dtype(Name name, DType dtype, std::string_view wanted) {
  require_real(name, dtype);  // No astype converts that.
  fail(ErrorKind::type, name, fmt::format("{} is not supported", name_of(dtype)),
       fmt::format("use {}; astype converts an array", wanted));
}

void require_integer(Name name, DType dtype) {
  if (!is_integer(dtype)) fail_dtype(name, dtype, "an integer dtype");
}

void require_float(Name name, DType dtype) {
  if (!is_float(dtype)) fail_dtype(name, dtype, "a float dtype");
}

void require_real(Name name, DType dtype) {
  if (!is_complex(dtype)) return;
  fail(ErrorKind::type, name, fmt::format("{} is not supported", name_of(dtype)),
       "use real numbers, such as real(x), imag(x) or abs(x)");
}

void require_rank(Name name, const Array& x, int least) {
  if (x.ndim() >= least) return;
  fail(ErrorKind::value, name, fmt::format("shape {} has too few axes", shape_text(x.shape())),
       fmt::format("give it at least {} with expand_dims or reshape", least));
}

void require_same_device(Name name, const Array& a, const Array& b) {
  if (a.device() == b.device()) return;
  device_clash.emplace(a.device(), b.device());
  fail(ErrorKind::value, name,
       fmt::format("the arrays are on different devices, {} and {}", a.device().name(),
                   b.device().name()),
       "move one of them with to_device");
}

std::optional<std::pair<Device, Device>> take_device_clash() {
  return std::exchange(device_clash, std::nullopt);
}

void require_shape(Name name, const Shape& shape) {
  if (std::ranges::all_of(shape, [](int64_t extent) { return extent >= 0; })) return;
  fail(ErrorKind::value, name, fmt::format("shape {} has a negative extent", shape_text(shape)),
       "give extents of 0 or more");
}

int resolve_axis(Name name, int axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail(ErrorKind::axis, name,
         fmt::format("axis {} is out of range for an array of rank {}", axis, rank),
         rank == 0 ? "give the array an axis with expand_dims"
                   : fmt::format("give an axis from {} to {}", -rank, rank - 1));
  }
  return axis < 0 ? axis + rank : axis;
}

std::vector<int> resolve_axes(Name name, const Axes& axes, int rank) {
  if (axes.list() == nullptr) return other_axes({}, rank);
  std::vector<int> resolved;
  for (const int given : *axes.list()) {
    const int axis = resolve_axis(name, given, rank);
    if (std::ranges::count(resolved, axis) != 0) {
      fail(ErrorKind::value, name, fmt::format("axis {} is repeated", axis), "name each axis once");
    }
    resolved.push_back(axis);
  }
  return resolved;
}

std::vector<int> other_axes(const std::vector<int>& axes, int rank) {
  std::vector<int> others;
  for (int axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(axes, axis) == 0) others.push_back(axis);
  }
  return others;
}

int64_t add_extents(Name name, int64_t a, int64_t b) {
  int64_t total = 0;
  if (__builtin_add_overflow(a, b, &total)) fail_extent(name, a, '+', b);
  return total;
}

int64_t multiply_extents(Name name, int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail_extent(name, a, '*', b);
  return product;
}

bool broadcast_together(const Shape& a, const Shape& b) {
  const auto agree = [](int64_t x, int64_t y) { return x == y || x == 1 || y == 1; };
  const auto shared = std::min(std::ssize(a), std::ssize(b));
  return std::equal(a.end() - shared, a.end(), b.end() - shared, agree);
}

Shape common_shape(Name name, const Shape& a, const Shape& b) {
  if (!broadcast_together(a, b)) {
    fail(ErrorKind::value, name,
         fmt::format("shapes {} and {} do not broadcast", shape_text(a), shape_text(b)),
         "counting from the last axis, make each pair of extents equal, or one of them 1");
  }
  Shape shape = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  const auto tail = shape.end() - std::ssize(shorter);
  std::ranges::transform(shorter.begin(), shorter.end(), tail, shape.end(), tail,
                         [](int64_t x, int64_t y) { return x == 1 ? y : x; });
  return shape;
}

DType common_dtype(Name name, DType a, DType b) {
  if (a == b || b == DType::bool_) return a;
  if (a == DType::bool_) return b;
  if (is_complex(a) || is_complex(b)) return std::max(complex_dtype(a), complex_dtype(b));
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (is_half(a) && is_half(b)) return DType::float32;
  if (is_signed_integer(a) == is_signed_integer(b)) return size_of(a) > size_of(b) ? a : b;

  const DType with_sign = is_signed_integer(a) ? a : b;
  const DType without_sign = is_signed_integer(a) ? b : a;
  if (size_of(with_sign) > size_of(without_sign)) return with_sign;
  if (without_sign == DType::uint64) {
    fail(ErrorKind::type, name,
         fmt::format("no dtype holds both {} and {}", name_of(a), name_of(b)),
         "convert one operand with astype");
  }
  if (without_sign == DType::uint8) return DType::int16;
  return without_sign == DType::uint16 ? DType::int32 : DType::int64;
}

}  // namespace samebits::ops
