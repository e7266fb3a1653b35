#pragma once

#include <fmt/core.h>
#include <samebits/ops.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

/// Checks of users' arguments. `name` is always the public operation, which starts the message.
namespace samebits::ops {

using Name = std::string_view;

[[noreturn]] void fail(ErrorKind kind, Name name, std::string_view cause, std::string_view fix);

/// Refuses a dtype. `wanted` completes "convert it to".
[[noreturn]] void fail_dtype(Name name, DType dtype, std::string_view wanted);

void require_integer(Name name, DType dtype);
void require_float(Name name, DType dtype);
/// Refuses a complex dtype.
void require_real(Name name, DType dtype);
void require_rank(Name name, const Array& x, int least);
void require_same_device(Name name, const Array& a, const Array& b);
/// The devices that it last refused on this thread, if it has since the previous call.
std::optional<std::pair<Device, Device>> take_device_clash();
/// Refuses negative extents.
void require_shape(Name name, const Shape& shape);

/// The axis counted from the front.
int resolve_axis(Name name, int axis, int rank);
/// Distinct axes counted from the front, in the order given.
std::vector<int> resolve_axes(Name name, const Axes& axes, int rank);
/// The axes that are not among `axes`, ascending.
std::vector<int> other_axes(const std::vector<int>& axes, int rank);

/// Arithmetic on extents, which refuses results past 64 bits.
int64_t add_extents(Name name, int64_t a, int64_t b);
int64_t multiply_extents(Name name, int64_t a, int64_t b);

bool broadcast_together(const Shape& a, const Shape& b);
Shape common_shape(Name name, const Shape& a, const Shape& b);
DType common_dtype(Name name, DType a, DType b);

constexpr bool is_inexact(DType dtype) { return is_float(real_dtype(dtype)); }

/// The dtype of a quotient or an elementary function: float32 for bools and integers.
constexpr DType float_dtype(DType dtype) { return is_inexact(dtype) ? dtype : DType::float32; }

}  // namespace samebits::ops
