// einsum, as diagonals, sums and pairwise products.

#include <samebits/linalg.h>

#include <algorithm>
#include <array>

#include "ops/arguments.h"

namespace samebits {

using namespace ops;

namespace {

constexpr Name kName = "einsum";
constexpr size_t kMostOperands = 64;

/// One character for each axis. Letters stand for themselves, and the axes of an ellipsis have the
/// codes below kMaxRank, counted from its end, so that they broadcast.
using Labels = std::string;

bool is_letter(char label) {
  return (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z');
}

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

/// Those of `labels` that are among `others`, or that are not.
Labels filtered(Labels labels, const Labels& others, bool among = true) {
  std::erase_if(labels, [&](char label) { return has(others, label) != among; });
  return labels;
}

Labels without(const Labels& labels, const Labels& others) {
  return filtered(labels, others, false);
}

Labels ellipsis_labels(size_t count) {
  Labels labels;
  while (count-- > 0) labels.push_back(static_cast<char>(count));
  return labels;
}

/// The subscripts of one array, as they are written.
struct Subscripts {
  Labels letters;
  std::optional<size_t> ellipsis;  ///< Its position among the letters.

  explicit Subscripts(std::string_view text) : letters(text) {
    if (const size_t dots = letters.find("..."); dots != Labels::npos) {
      ellipsis = dots;
      letters.erase(dots, 3);
    }
    if (!std::ranges::all_of(letters, is_letter)) {
      fail(ErrorKind::value, kName, fmt::format("\"{}\" are not the subscripts of an array", text),
           R"(write letters and at most one "..." for each, as in "...ij,jk->...ik")");
    }
  }

  [[nodiscard]] Labels labels(size_t unnamed) const {
    return Labels(letters).insert(ellipsis.value_or(0), ellipsis_labels(unnamed));
  }
};

/// An array with a label for each axis.
struct Factor {
  Array array;
  Labels labels;

  [[nodiscard]] std::vector<int> axes_of(const Labels& chosen) const {
    std::vector<int> axes;
    for (const char label : chosen) axes.push_back(static_cast<int>(labels.find(label)));
    return axes;
  }

  [[nodiscard]] Shape extents_of(const Labels& chosen) const {
    Shape shape;
    for (const int axis : axes_of(chosen)) shape.push_back(array.shape()[axis]);
    return shape;
  }

  /// The axes of `batch`, then those of `rows` merged into one, then those of `columns`.
  [[nodiscard]] Array matrices(const Labels& batch, const Labels& rows,
                               const Labels& columns) const {
    Shape shape = extents_of(batch);
    for (const Labels& merged : {rows, columns}) {
      shape.push_back(1);
      for (const int64_t extent : extents_of(merged)) shape.back() *= extent;
    }
    return reshape(permute_dims(array, axes_of(batch + rows + columns)), shape);
  }
};

[[noreturn]] void fail_extents(char label, int64_t a, int64_t b) {
  fail(ErrorKind::value, kName,
       fmt::format("{} has the extents {} and {}",
                   is_letter(label) ? fmt::format("subscript {}", label) : "an axis of \"...\"", a,
                   b),
       "give the axes that share a subscript the same extent");
}

std::vector<Factor> label_operands(std::string_view text, const std::vector<Array>& operands) {
  const size_t count = std::ranges::count(text, ',') + 1;
  if (count != operands.size() || count > kMostOperands) {
    fail(
        ErrorKind::value, kName,
        fmt::format("the subscripts are for {} operands, and there are {}", count, operands.size()),
        fmt::format("give subscripts for each operand, and at most {} operands", kMostOperands));
  }
  const DType dtype = result_type(std::vector<Operand>(operands.begin(), operands.end()));
  std::vector<Factor> factors;
  for (const Array& x : operands) {
    require_same_device(kName, operands.front(), x);
    const std::string_view own = text.substr(0, text.find(','));
    text.remove_prefix(std::min(own.size() + 1, text.size()));
    const Subscripts subscripts(own);
    const int64_t unnamed = x.ndim() - std::ssize(subscripts.letters);
    if (unnamed < 0 || (unnamed > 0 && !subscripts.ellipsis)) {
      fail(ErrorKind::value, kName,
           fmt::format("the subscripts \"{}\" do not fit shape {}", own, shape_text(x.shape())),
           R"(write one letter for each axis, or "..." for those without one)");
    }
    factors.push_back({astype(x, dtype), subscripts.labels(unnamed)});
  }
  return factors;
}

/// Without subscripts for the result, it has the ellipsis and then the letters that occur once.
Labels result_labels(const std::optional<std::string>& text, const std::vector<Factor>& factors) {
  Labels all;
  for (const Factor& factor : factors) all += factor.labels;
  size_t unnamed = 0;
  while (unnamed < kMaxRank && has(all, static_cast<char>(unnamed))) ++unnamed;
  if (!text) {
    Labels single;
    for (const char label : all) {
      if (is_letter(label) && std::ranges::count(all, label) == 1) single.push_back(label);
    }
    std::ranges::sort(single);
    return ellipsis_labels(unnamed) + single;
  }
  const Subscripts subscripts(*text);
  if (unnamed > 0 && !subscripts.ellipsis) {
    fail(ErrorKind::value, kName, R"(the result has no place for the axes of "...")",
         R"(write "..." in the result too, or give those axes letters)");
  }
  for (const char label : subscripts.letters) {
    if (!has(all, label) || std::ranges::count(subscripts.letters, label) > 1) {
      fail(ErrorKind::value, kName,
           fmt::format("subscript {} of the result is repeated, or in no operand", label),
           "give the result distinct subscripts from among those of the operands");
    }
  }
  return subscripts.labels(unnamed);
}

void take_diagonals(Factor& factor) {
  for (const char label : Labels(factor.labels)) {
    const size_t first = factor.labels.find(label);
    const size_t second = factor.labels.rfind(label);
    if (first == second) continue;
    const Shape& shape = factor.array.shape();
    if (shape[first] != shape[second]) fail_extents(label, shape[first], shape[second]);
    const std::vector<int> pair = {static_cast<int>(first), static_cast<int>(second)};
    factor.array = moveaxis(linalg::diagonal(moveaxis(factor.array, pair, {-2, -1})), -1, pair[0]);
    factor.labels.erase(second, 1);
  }
}

/// Drops each axis of extent 1 whose label has another extent elsewhere.
void drop_broadcast_axes(std::vector<Factor>& factors) {
  std::array<int64_t, 128> extents{};
  extents.fill(1);
  for (const Factor& factor : factors) {
    for (size_t axis = 0; axis < factor.labels.size(); ++axis) {
      const int64_t own = factor.array.shape()[axis];
      int64_t& extent = extents.at(factor.labels[axis]);
      if (extent == 1) extent = own;
      if (own != 1 && own != extent) fail_extents(factor.labels[axis], extent, own);
    }
  }
  for (Factor& factor : factors) {
    Labels dropped;
    for (size_t axis = 0; axis < factor.labels.size(); ++axis) {
      const char label = factor.labels[axis];
      if (factor.array.shape()[axis] != extents.at(label)) dropped.push_back(label);
    }
    factor = {squeeze(factor.array, factor.axes_of(dropped)), without(factor.labels, dropped)};
  }
}

/// The labels that something other than two of the factors needs.
Labels needed_beyond(const std::vector<Factor>& factors, size_t a, size_t b, Labels result) {
  for (size_t i = 0; i < factors.size(); ++i) {
    if (i != a && i != b) result += factors[i].labels;
  }
  return result;
}

void sum_unneeded(Factor& factor, const Labels& needed) {
  const Labels summed = without(factor.labels, needed);
  if (summed.empty()) return;
  factor = {sum(factor.array, factor.axes_of(summed), false, factor.array.dtype()),
            filtered(factor.labels, needed)};
}

/// The pair whose product has the fewest letters, then that which contracts the most, then the
/// first. Extents have no say, or a row's bits would depend on the size of its batch.
std::pair<size_t, size_t> next_pair(const std::vector<Factor>& factors, const Labels& result) {
  std::vector<std::tuple<int64_t, int64_t, size_t, size_t>> costs;
  for (size_t a = 0; a < factors.size(); ++a) {
    for (size_t b = a + 1; b < factors.size(); ++b) {
      const Labels both = factors[a].labels + without(factors[b].labels, factors[a].labels);
      const Labels kept = filtered(both, needed_beyond(factors, a, b, result));
      costs.emplace_back(std::ranges::count_if(kept, is_letter),
                         std::ssize(kept) - std::ssize(both), a, b);
    }
  }
  const auto best = std::ranges::min(costs);
  return {std::get<2>(best), std::get<3>(best)};
}

Factor product_of(const Factor& a, const Factor& b, const Labels& needed) {
  const Labels shared = filtered(a.labels, b.labels);
  const Labels batch = filtered(shared, needed);
  const Labels depth = without(shared, needed);
  const Labels rows = without(a.labels, shared);
  const Labels columns = without(b.labels, shared);
  const Array left = a.matrices(batch, rows, depth);
  const Array right = b.matrices(batch, depth, columns);
  Shape shape = a.extents_of(batch + rows);
  std::ranges::copy(b.extents_of(columns), std::back_inserter(shape));
  return {reshape(depth.empty() ? left * right : matmul(left, right), shape),
          batch + rows + columns};
}

}  // namespace

Array einsum(std::string_view subscripts, const std::vector<Array>& operands) {
  std::string inputs(subscripts);
  std::erase(inputs, ' ');
  std::optional<std::string> output;
  if (const size_t arrow = inputs.find("->"); arrow != std::string::npos) {
    output = inputs.substr(arrow + 2);
    inputs.resize(arrow);
  }
  std::vector<Factor> factors = label_operands(inputs, operands);
  const Labels result = result_labels(output, factors);
  std::ranges::for_each(factors, take_diagonals);
  drop_broadcast_axes(factors);
  for (size_t i = 0; i < factors.size(); ++i) {
    sum_unneeded(factors[i], needed_beyond(factors, i, i, result));
  }
  while (factors.size() > 1) {
    const auto [a, b] = next_pair(factors, result);
    factors[a] = product_of(factors[a], factors[b], needed_beyond(factors, a, b, result));
    factors.erase(factors.begin() + static_cast<std::ptrdiff_t>(b));
  }
  return permute_dims(factors.front().array, factors.front().axes_of(result));
}

}  // namespace samebits
