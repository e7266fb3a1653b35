// Operators that read or write at positions that come from data.

#include <samebits/loops.h>
#include <samebits/sorting.h>

#include "onnx/operators.h"

namespace samebits::onnx {
namespace {

Array gather(const Call& call) {
  const Array x = call[0];
  const int axis = axis_within(call.integer("axis", 0), x.ndim());
  if (!call.is_number(1) || call.prototype(1).ndim() != 0) return take(x, call[1], axis);
  std::vector<Subscript> subscripts(axis, Slice{});
  subscripts.emplace_back(call.known_integer(1));
  return get_item(x, subscripts);
}

Array gather_elements(const Call& call) {
  Array x = call[0];
  const Array indices = require_rank(call[1], x.ndim(), x.ndim());
  const int along = axis_within(call.integer("axis", 0), x.ndim());
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (axis != along) x = slice_along(x, axis, {.stop = extent(indices, axis)});
  }
  return take_along_axis(x, indices, along);
}

/// One index array for each leading axis, of which `batches` count the rows of `indices`.
std::vector<Array> tuples(const Array& x, const Array& indices, int batches) {
  const int64_t depth = extent(indices, -1);
  if (batches < 0 || batches >= indices.ndim() || depth < 1 || depth > x.ndim() - batches)
    malformed("its indices do not fit its data");
  std::vector<Array> positions = unstack(indices, -1);
  for (int axis = 0; axis < batches; ++axis)
    positions.insert(positions.begin() + axis, coordinates(positions.back(), axis));
  return positions;
}

Array gather_tuples(const Call& call) {
  const std::vector<Array> positions = tuples(call[0], call[1], call.integer("batch_dims", 0));
  return get_item(call[0], {positions.begin(), positions.end()});
}

/// `positions` index the leading axes of `x`.
Array scatter(const Call& call, const Array& x, const std::vector<Array>& positions,
              const Array& values) {
  const Name reduction = call.choice("reduction", {"none", "add", "mul", "max", "min"});
  if (reduction == "none") return set_item(x, {positions.begin(), positions.end()}, values);
  const auto depth = static_cast<int>(positions.size());
  const Array rows = reshape(x, {extent_product(x, 0, depth), extent_product(x, depth, x.ndim())});
  // Reading the rows' numbers checks each index against its own axis.
  const Array numbers =
      reshape(arange(extent(rows, 0)), Shape(x.shape().begin(), x.shape().begin() + depth));
  const Array found = get_item(numbers, {positions.begin(), positions.end()});
  const Array targets = reshape(found, {found.size()});
  const Array updates = reshape(values, {found.size(), extent(rows, 1)});
  if (reduction == "add") return reshape(scatter_add(rows, targets, updates), x.shape());
  const auto step = [&](const Array& k, const Array& state) -> Operand {
    const Array update = get_item(updates, {k});
    Array next = reduction == "max" ? maximum(state, update) : minimum(state, update);
    if (reduction == "mul") next = state * update;
    return where(coordinates(rows, 0) == get_item(targets, {k}), next, state);
  };
  return reshape(fold(found.size(), rows, step), x.shape());
}

Array scatter_elements(const Call& call) {
  const Array x = call[0];
  const Array indices = require_rank(call[1], x.ndim(), x.ndim());
  const int along = axis_within(call.integer("axis", 0), x.ndim());
  std::vector<Array> positions;
  positions.reserve(x.ndim());
  for (int axis = 0; axis < x.ndim(); ++axis)
    positions.push_back(axis == along ? indices : coordinates(indices, axis));
  return scatter(call, x, positions, call[2]);
}

Array update_cache(const Call& call) {
  Array cache = require_rank(call[0], 2);
  const Array update = require_rank(call[1], cache.ndim(), cache.ndim());
  const int axis = axis_within(call.integer("axis", -2), cache.ndim());
  Array offset = coordinates(cache, axis);
  if (call.has(2)) offset = offset - along_axis(call[2], 0, cache.ndim());
  if (call.choice("mode", {"linear", "circular"}) == "circular")
    offset = offset % extent(cache, axis);
  const int64_t length = extent(update, axis);
  if (length == 0) return cache;
  return where((offset >= 0) & (offset < length),
               take_along_axis(update, clip(offset, 0, length - 1), axis), cache);
}

Array one_hot(const Call& call) {
  const int64_t depth = call.known_integer(1);
  const Array indices = expand_dims(astype(call[0], DType::int64), call.integer("axis", -1));
  const Array classes = along_axis(arange(depth), call.integer("axis", -1), indices.ndim());
  return where(where(indices < 0, indices + depth, indices) == classes, get_item(call[2], {1}),
               get_item(call[2], {0}));
}

Array reverse_sequences(const Call& call) {
  const Array x = call[0];
  const int time_axis = call.integer("time_axis", 0);
  const Array time = coordinates(x, time_axis);
  const Array lengths = along_axis(call[1], call.integer("batch_axis", 1), x.ndim());
  return take_along_axis(x, where(time < lengths, lengths - 1 - time, time), time_axis);
}

Results top(const Call& call) {
  const Array x = call[0];
  const int axis = call.integer("axis", -1);
  const int64_t count = call.known_integer(1);
  if (call.flag("largest", true)) {
    const TopK best = top_k(x, count, axis);
    return {best.values, best.indices};
  }
  if (count < 0 || count > extent(x, axis)) malformed("its k does not fit the axis");
  const Array indices = slice_along(argsort(x, axis), axis, {.stop = count});
  return {take_along_axis(x, indices, axis), indices};
}

Array compress(const Call& call) {
  const bool is_flat = call.find("axis") == nullptr;
  return take(call[0], nonzero(require_rank(call[1], 1, 1))[0],
              is_flat ? std::nullopt : std::optional(call.integer("axis")));
}

Array nonzero_positions(const Call& call) {
  const Array x = call[0];
  return stack(nonzero(x.ndim() == 0 ? reshape(x, {1}) : x));
}

Results unique(const Call& call) {
  if (call.find("axis") != nullptr && call[0].ndim() != 1)
    unsupported("unique slices along an axis");
  const auto [values, indices, inverse, counts] = unique_all(reshape(call[0], {call[0].size()}));
  if (call.flag("sorted", true)) return {values, indices, inverse, counts};
  const Array order = argsort(indices);
  return {take(values, order), take(indices, order), take(argsort(order), inverse),
          take(counts, order)};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Compress", compress, Form::on_host},
    {"Gather", gather},
    {"GatherElements", gather_elements},
    {"GatherND", gather_tuples},
    {"NonZero", nonzero_positions, Form::on_host},
    {"OneHot", one_hot},
    {"ReverseSequence", reverse_sequences, Form::general, 10},
    {"Scatter", scatter_elements, Form::general, 9},
    {"ScatterElements", scatter_elements},
    {"ScatterND",
     [](const Call& call) { return scatter(call, call[0], tuples(call[0], call[1], 0), call[2]); }},
    {"TensorScatter", update_cache},
    {"TopK", top},
    {"Unique", unique, Form::on_host},
});

}  // namespace

std::span<const Operator> indexing_operators() { return kOperators; }

}  // namespace samebits::onnx
