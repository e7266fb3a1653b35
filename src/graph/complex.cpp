#include "graph/complex.h"

#include <fmt/core.h>
#include <samebits/error.h>

#include <algorithm>
#include <utility>

namespace samebits::lazy {
namespace {

Index coordinate(size_t axis, int64_t coefficient = 1) {
  return {0, {{coefficient, static_cast<int32_t>(axis), nullptr}}};
}

View leading_axes(size_t rank) {
  View view;
  for (size_t axis = 0; axis < rank; ++axis) view.coordinates.push_back(coordinate(axis));
  return view;
}

Shape without_last(const Shape& shape) { return {shape.begin(), shape.end() - 1}; }

Shape interleaved_shape(const Shape& shape) {
  Shape pairs = shape.size() < kMaxRank ? shape : Shape{element_count(shape)};
  pairs.push_back(2);
  return pairs;
}

Array as_complex(const Array& pairs, const Shape& shape) {
  return add_node({.kind = NodeKind::view,
                   .dtype = complex_dtype(pairs.dtype()),
                   .device = pairs.device(),
                   .shape = &shape,
                   .operands = {id_of(pairs)}});
}

bool is_complex_node(uint32_t id) { return id != 0 && is_complex(node_at(id).dtype); }

[[noreturn]] void refuse_complex(DType dtype) {
  throw Error(ErrorKind::type,
              fmt::format("this operation takes real numbers, and not {}.", name_of(dtype)),
              "apply it to real(x), imag(x) or abs(x).");
}

void require_partwise(const NodeRequest& request) {
  for (const uint32_t id : request.operands) {
    if (is_complex_node(id) && !is_complex(request.dtype)) refuse_complex(node_at(id).dtype);
  }
  switch (request.kind) {
    case NodeKind::input:
    case NodeKind::constant:
    case NodeKind::scalar:
    case NodeKind::view:
    case NodeKind::gather: break;
    case NodeKind::map:
    case NodeKind::reduce:
    case NodeKind::scan: lazy::require_partwise(request.operation, request.dtype); break;
    default: refuse_complex(request.dtype);
  }
}

}  // namespace

Array interleaved(const Array& x) {
  return is_complex(x.dtype()) && x.size() > 0 ? origin_of(x).operands[0] : x;
}

Array from_parts(const Array& real, const Array& imag) {
  const Device device = real.device();
  if (real.size() == 0) return constant(0, complex_dtype(real.dtype()), real.shape(), device);
  const Shape shape = interleaved_shape(real.shape());
  const size_t last = shape.size() - 1;
  const auto twice = [&](const Array& part) {
    return view(reshape(part, without_last(shape)), shape, leading_axes(last));
  };
  const Array is_first =
      view(constant(1, DType::bool_, {}, device), shape, {{}, {coordinate(last, -1)}});
  return as_complex(map(Operation::select, real.dtype(), is_first, twice(real), twice(imag)),
                    real.shape());
}

std::array<Array, 2> parts_of(const Array& z) {
  if (z.size() == 0) {
    const Array empty = constant(0, real_dtype(z.dtype()), z.shape(), z.device());
    return {empty, empty};
  }
  const Array pairs = interleaved(z);
  const Origin selection = origin_of(pairs);
  const auto part = [&](int which) {
    if (selection.node.kind == NodeKind::map) {
      const Origin twice = origin_of(selection.operands.at(1 + which));
      if (twice.node.kind == NodeKind::view) return twice.operands[0];
    }
    View column = leading_axes(pairs.shape().size() - 1);
    column.coordinates.push_back({which, {}});
    return view(pairs, without_last(pairs.shape()), column);
  };
  return {reshape(part(0), z.shape()), reshape(part(1), z.shape())};
}

std::vector<Array> real_arrays(std::span<const Array> arrays) {
  std::vector<Array> reals;
  for (const Array& x : arrays) {
    if (is_complex(x.dtype())) {
      std::ranges::move(parts_of(x), std::back_inserter(reals));
    } else {
      reals.push_back(x);
    }
  }
  return reals;
}

std::vector<Array> joined_like(std::span<const Array> models, std::span<const Array> arrays) {
  std::vector<Array> joined;
  for (const Array& model : models) {
    const bool is_pair = is_complex(model.dtype());
    joined.push_back(is_pair ? from_parts(arrays[0], arrays[1]) : arrays[0]);
    arrays = arrays.subspan(is_pair ? 2 : 1);
  }
  return joined;
}

void require_partwise(Operation operation, DType dtype) {
  using enum Operation;
  constexpr std::array kPartwise = {add, subtract, negate, round, select};
  if (std::ranges::count(kPartwise, operation) == 0) refuse_complex(dtype);
}

bool has_parts(const NodeRequest& request) {
  if (!is_complex(request.dtype)) return std::ranges::any_of(request.operands, is_complex_node);
  if (request.kind == NodeKind::view) return !request.view.empty();
  return request.shape == nullptr || element_count(*request.shape) > 0;
}

Array add_complex_node(const NodeRequest& request, Buffer buffer) {
  require_partwise(request);
  NodeRequest first = request;
  first.dtype = real_dtype(request.dtype);
  first.is_weak = false;
  if (request.kind == NodeKind::input && request.unknowns == 0) {
    const Shape shape = interleaved_shape(*request.shape);
    first.shape = &shape;
    return as_complex(add_node(first, std::move(buffer)), *request.shape);
  }
  NodeRequest second = first;
  if (request.kind == NodeKind::constant || request.kind == NodeKind::scalar) {
    second.kind = NodeKind::constant;  // The bits are those of the real part.
    second.payload = 0;
  }
  std::array<std::array<Array, 2>, 3> parts;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!is_complex_node(request.operands.at(i))) continue;
    parts.at(i) = parts_of(handle_to(request.operands.at(i)));
    first.operands.at(i) = id_of(parts.at(i)[0]);
    second.operands.at(i) = id_of(parts.at(i)[1]);
  }
  return from_parts(add_node(first), add_node(second));
}

}  // namespace samebits::lazy
