#include "graph/lazy.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/locks.h"
#include "graph/complex.h"
#include "graph/store.h"
#include "graph/structure.h"

namespace samebits::lazy {
namespace {

void check_same_device(const Array& a, const Array& b) {
  if (a.device() == b.device()) return;
  throw Error(ErrorKind::value,
              fmt::format("the operands are on different devices, {} and {}.", a.device().name(),
                          b.device().name()),
              "move one of them with to_device.");
}

/// Adds a node with a new shape, or a constant if that shape has no elements.
Array add_shaped(const NodeRequest& request) {
  check_shape(*request.shape);
  if (element_count(*request.shape) > 0) return add_node(request);
  return add_node({.dtype = request.dtype, .device = request.device, .shape = request.shape});
}

Array uniform(NodeKind kind, Bits bits, DType dtype, const Shape& shape, Device device) {
  const size_t width = dtype == DType::bool_ ? 1 : 8 * size_of(dtype);
  expect(width >= 64 || bits >> width == 0, "an element's bits are zero-extended");
  return add_shaped(
      {.kind = kind, .dtype = dtype, .device = device, .shape = &shape, .payload = bits});
}

void check_fold(Operation operation, const Array& x) {
  using enum Operation;
  expect(operation == add || operation == multiply || operation == minimum || operation == maximum,
         "a fold adds, multiplies, or takes the minimum or maximum");
  expect(is_word(x.dtype()) && x.ndim() > 0, "a fold runs along an axis of words");
}

}  // namespace

Array constant(Bits bits, DType dtype, const Shape& shape, Device device) {
  return uniform(NodeKind::constant, bits, dtype, shape, device);
}

Array scalar(Bits bits, DType dtype, const Shape& shape, Device device) {
  return uniform(NodeKind::scalar, bits, dtype, shape, device);
}

Array iota(int64_t length, DType dtype, Device device) {
  expect(is_integer(dtype) && is_word(dtype), "an iota is an integer word");
  const Shape shape = {length};
  return add_shaped({.kind = NodeKind::iota, .dtype = dtype, .device = device, .shape = &shape});
}

Array view(const Array& source, const Shape& shape, const View& view) {
  expect(view.coordinates.size() == source.shape().size(),
         "a view has a coordinate for each axis of its source");
  if (source.size() == 0) return constant(0, source.dtype(), shape, source.device());
  const std::vector<int64_t> words = encode(view, shape.size());
  return add_shaped({.kind = NodeKind::view,
                     .dtype = source.dtype(),
                     .device = source.device(),
                     .shape = &shape,
                     .operands = {id_of(source)},
                     .view = words});
}

Array reshape(const Array& source, const Shape& shape) {
  if (shape == source.shape()) return source;
  check_shape(shape);
  expect(element_count(shape) == source.size(), "a reshape keeps the number of elements");
  return add_shaped({.kind = NodeKind::view,
                     .dtype = source.dtype(),
                     .device = source.device(),
                     .shape = &shape,
                     .operands = {id_of(source)}});
}

Array map(Operation operation, DType dtype, const Array& a, const Array& b, const Array& c) {
  const std::array<const Array*, 3> operands = {&a, &b, &c};
  const auto count = static_cast<size_t>(operand_count(operation));
  const DType last = operands[count - 1]->dtype();
  if (is_complex(dtype) || is_complex(last)) {
    require_partwise(operation, is_complex(last) ? last : dtype);
  }
  expect(is_defined(operation, real_dtype(dtype), real_dtype(last)),
         "a map's primitive exists for its dtypes");
  NodeRequest request = {
      .kind = NodeKind::map, .dtype = dtype, .device = a.device(), .operation = operation};
  for (size_t i = 0; i < operands.size(); ++i) {
    const Array& operand = *operands[i];
    if (i >= count) {
      expect(ArrayAccess::id(operand) == 0, "a map has no spare operand");
      continue;
    }
    check_same_device(a, operand);
    const bool is_condition = operation == Operation::select && i == 0;
    expect(operand.dtype() == (is_condition ? DType::bool_ : last), "a map's operand dtypes agree");
    // Equal shapes are one interned object.
    expect(&operand.shape() == &a.shape(), "a map's operands have one shape");
    request.operands[i] = id_of(operand);
  }
  return a.size() == 0 ? constant(0, dtype, a.shape(), a.device()) : add_node(request);
}

Array reduce(Operation operation, const Array& x, Marks marks) {
  check_fold(operation, x);
  const Shape shape(x.shape().begin(), x.shape().end() - 1);
  if (x.size() == 0) {
    const Bits empty = operation == Operation::add ? 0 : identity_of(operation, x.dtype());
    return constant(empty, x.dtype(), shape, x.device());
  }
  return add_node({.kind = NodeKind::reduce,
                   .dtype = x.dtype(),
                   .device = x.device(),
                   .shape = &shape,
                   .operation = operation,
                   .operands = {id_of(x)},
                   .payload = marks});
}

Array scan(Operation operation, const Array& x, Marks marks) {
  check_fold(operation, x);
  if (x.size() == 0) return x;
  return add_node({.kind = NodeKind::scan,
                   .dtype = x.dtype(),
                   .device = x.device(),
                   .operation = operation,
                   .operands = {id_of(x)},
                   .payload = marks});
}

Array dot(const Array& a, const Array& b, Marks marks) {
  check_same_device(a, b);
  const bool is_tensor = (marks & (kTensorOrder | kAnyOrder)) != 0;
  expect(a.dtype() == b.dtype() && (is_tensor ? is_tensor_operand(a.dtype()) : is_word(a.dtype())),
         "a dot takes one dtype that its arithmetic has");
  const DType dtype = is_tensor ? DType::float32 : a.dtype();
  const Shape& left = a.shape();
  const Shape& right = b.shape();
  expect(left.size() >= 2 && left.size() == right.size() &&
             std::equal(left.begin(), left.end() - 2, right.begin()) &&
             left.back() == right[right.size() - 2],
         "a dot takes (..., m, k) by (..., k, n)");
  Shape shape = left;
  shape.back() = right.back();
  if (left.back() == 0) return constant(0, dtype, shape, a.device());
  return add_shaped({.kind = NodeKind::dot,
                     .dtype = dtype,
                     .device = a.device(),
                     .shape = &shape,
                     .operands = {id_of(a), id_of(b)},
                     .payload = marks});
}

Array gather(const Array& source, const Array& indices, int axis) {
  check_same_device(source, indices);
  expect(indices.dtype() == DType::int64, "a gather's indices are int64");
  expect(axis >= 0 && axis < source.ndim() && source.ndim() == indices.ndim(),
         "a gather runs along an axis of both operands");
  const Shape& shape = indices.shape();
  for (int other = 0; other < source.ndim(); ++other) {
    expect(other == axis || source.shape()[other] == shape[other] || source.shape()[other] == 1,
           "a gather's operands agree on the other axes");
  }
  expect(source.size() > 0 || indices.size() == 0, "a gather's source is not empty");
  return add_shaped({.kind = NodeKind::gather,
                     .dtype = source.dtype(),
                     .device = source.device(),
                     .shape = &shape,
                     .operands = {id_of(source), id_of(indices)},
                     .payload = static_cast<uint64_t>(axis)});
}

Array decay(const Array& terms, const Array& factors, Marks marks) {
  check_same_device(terms, factors);
  expect(terms.dtype() == DType::float32 && factors.dtype() == DType::float32 &&
             terms.shape() == factors.shape() && terms.ndim() > 0 && terms.size() > 0,
         "a decay takes float32 terms and factors of one shape");
  const Shape shape(terms.shape().begin(), terms.shape().end() - 1);
  return add_node({.kind = NodeKind::decay,
                   .device = terms.device(),
                   .shape = &shape,
                   .operands = {id_of(terms), id_of(factors)},
                   .payload = marks});
}

Unknowns unknowns_of(const Array& x) { return node_at(id_of(x)).unknowns; }

bool is_weak(const Array& x) { return node_at(id_of(x)).is_weak; }

Array draft_iota(int64_t length, Device device) {
  const Shape shape = {length};
  return add_shaped({.kind = NodeKind::iota,
                     .dtype = DType::int64,
                     .device = device,
                     .shape = &shape,
                     .unknowns = kDraft});
}

Array state(const Array& initial, int axis, int64_t steps, Unknowns unknowns) {
  expect(axis >= 0 && axis <= initial.ndim() && steps > 0 && initial.size() > 0,
         "a state has elements and steps");
  Shape shape = initial.shape();
  shape.insert(shape.begin() + axis, steps);
  return add_shaped({.kind = NodeKind::state,
                     .dtype = initial.dtype(),
                     .device = initial.device(),
                     .shape = &shape,
                     .operands = {id_of(initial)},
                     .payload = static_cast<uint64_t>(axis),
                     .unknowns = unknowns});
}

Array update(const Array& state, const Array& next, const Array& earlier) {
  check_same_device(state, next);
  expect(next.dtype() == state.dtype() && next.shape() == state.shape() &&
             earlier.shape() == state.shape(),
         "an update keeps its state's dtype and its loop's shape");
  return add_node({.kind = NodeKind::update,
                   .dtype = state.dtype(),
                   .device = state.device(),
                   .operands = {id_of(state), id_of(next), id_of(earlier)},
                   .payload = origin_of(state).node.payload});
}

Array loop(const Array& state, const Array& last_update, Marks marks) {
  const Array initial = origin_of(state).operands[0];
  return add_node({.kind = NodeKind::loop,
                   .dtype = state.dtype(),
                   .device = state.device(),
                   .shape = &initial.shape(),
                   .operands = {id_of(state), id_of(last_update)},
                   .payload = marks});
}

Origin origin_of(const Array& x) {
  const LazyNode& node = node_at(id_of(x));
  Origin origin;
  const auto lock = lock_table(Table::nodes);
  origin.node = {node.kind, node.dtype, node.tier, node.operation};
  if (node.kind != NodeKind::view) origin.node.payload = node.payload;
  for (size_t i = 0; i < node.operands.size() && node.operands[i] != 0; ++i) {
    origin.operands[i] = handle_to(node.operands[i]);
  }
  return origin;
}

std::optional<View> view_behind(const Array& x) {
  const LazyNode& node = node_at(id_of(x));
  const auto lock = lock_table(Table::nodes);
  if (node.kind != NodeKind::view) return std::nullopt;
  return node.is_reshape ? reshape_view(node_at(node.operands[0]).shape->words, node.shape->words)
                         : decode_view(node.view->words.data());
}

// A node with unknowns is never evaluated, so its operands stay as they are.
std::vector<Array> dependents(std::span<const Array> roots, Unknowns unknowns) {
  std::vector<Array> order;
  std::unordered_set<uint32_t> seen;
  std::vector<uint32_t> path;
  const auto enter = [&](uint32_t id) {
    const bool is_new = id != 0 && (node_at(id).unknowns & unknowns) != 0 && seen.insert(id).second;
    if (is_new) path.push_back(id);
    return is_new;
  };
  for (const Array& root : roots) {
    enter(id_of(root));
    while (!path.empty()) {
      if (std::ranges::any_of(node_at(path.back()).operands, enter)) continue;
      order.push_back(handle_to(path.back()));
      path.pop_back();
    }
  }
  return order;
}

Array marked(const Array& x, Marks marks) {
  const auto [node, operands] = origin_of(x);
  if (node.kind != NodeKind::map) return x;
  NodeRequest request = {.kind = node.kind,
                         .dtype = node.dtype,
                         .device = x.device(),
                         .operation = node.operation,
                         .payload = node.payload | marks};
  std::ranges::transform(operands, request.operands.begin(), ArrayAccess::id);
  return add_node(request);
}

}  // namespace samebits::lazy
