#include "interp/view_reader.h"

#include <algorithm>

#include "base/error.h"
#include "interp/primitives.h"

namespace samebits::interp {
namespace {

int64_t floor_quotient(int64_t dividend, int64_t divisor) {
  return (dividend / divisor) - (dividend % divisor < 0 ? 1 : 0);
}

/// For how many steps a value that starts at `slack`, which is not negative, stays so.
int64_t steps_within(int64_t slack, int64_t slope) {
  return slope < 0 ? (slack / -slope) + 1 : INT64_MAX;
}

}  // namespace

ViewReader::ViewReader(const View& view, const Shape& shape, const Shape& source_shape,
                       bool uniform)
    : shape_(shape.empty() ? Shape{1} : shape), source_count_(element_count(source_shape)) {
  expect(view.coordinates.size() == source_shape.size(), "a view gives each source coordinate");
  int64_t stride = 1;
  for (size_t axis = source_shape.size(); !uniform && axis-- > 0;) {
    add_to(offset_, view.coordinates[axis], stride);
    stride *= source_shape[axis];
  }
  for (const Index& condition : view.conditions) add_to(conditions_.emplace_back(), condition, 1);
  // A reshape's quotients cancel in its offset.
  const auto is_axis = [&](const auto& term) { return term.first < shape_.size(); };
  if (conditions_.empty() && std::ranges::all_of(offset_.coefficients, is_axis)) divisions_.clear();
  merge_last_axes();
  atoms_.resize(shape_.size() + divisions_.size());
}

void ViewReader::add_to(Sum& sum, const Index& index, int64_t factor) {
  sum.constant += factor * index.constant;
  for (const IndexTerm& term : index.terms) {
    const size_t atom = term.quotient ? atom_of(*term.quotient) : term.variable;
    if (!term.quotient && shape_.at(atom) == 1) continue;
    sum.coefficients[atom] += factor * term.coefficient;
    if (sum.coefficients[atom] == 0) sum.coefficients.erase(atom);
  }
}

size_t ViewReader::atom_of(const IndexQuotient& quotient) {
  if (const auto known = known_.find(&quotient); known != known_.end()) return known->second;
  Division division{.divisor = quotient.divisor};
  add_to(division.dividend, quotient.dividend, 1);
  const size_t position = std::ranges::find(divisions_, division) - divisions_.begin();
  if (position == divisions_.size()) divisions_.push_back(std::move(division));
  return known_[&quotient] = shape_.size() + position;
}

/// Lengthens the runs: an axis joins the last one if every sum treats the two as one.
void ViewReader::merge_last_axes() {
  last_ = shape_.size() - 1;
  while (last_ > 0 && shape_[last_] == 1) --last_;
  for (size_t axis = last_; axis-- > 0;) {
    const auto continues = [&](const Sum& sum) {
      const auto coefficient = [&](size_t atom) {
        const auto found = sum.coefficients.find(atom);
        return found == sum.coefficients.end() ? 0 : found->second;
      };
      return shape_[axis] == 1 || coefficient(axis) == coefficient(last_) * shape_[last_];
    };
    if (!continues(offset_) || !std::ranges::all_of(conditions_, continues) ||
        !std::ranges::all_of(divisions_, continues, &Division::dividend)) {
      return;
    }
    shape_[last_] *= shape_[axis];
    shape_[axis] = 1;
  }
}

ViewReader::Line ViewReader::line_of(const Sum& sum) const {
  Line line{sum.constant, 0};
  for (const auto& [atom, coefficient] : sum.coefficients) {
    line.value += coefficient * atoms_[atom].value;
    line.slope += coefficient * atoms_[atom].slope;
  }
  return line;
}

ViewReader::Run ViewReader::run_at(int64_t position, int64_t most) {
  for (size_t axis = last_ + 1; axis-- > 0;) {
    atoms_[axis] = {position % shape_[axis], axis == last_ ? 1 : 0};
    position /= shape_[axis];
  }
  Run run{.length = std::min(most, shape_[last_] - atoms_[last_].value)};
  for (size_t i = 0; i < divisions_.size(); ++i) {
    const int64_t divisor = divisions_[i].divisor;
    const Line dividend = line_of(divisions_[i].dividend);
    const Line quotient{floor_quotient(dividend.value, divisor), dividend.slope / divisor};
    atoms_[shape_.size() + i] = quotient;
    // The quotient follows that line while the remainder stays in [0, divisor).
    const int64_t remainder = dividend.value - (quotient.value * divisor);
    const int64_t drift = dividend.slope % divisor;
    run.length = std::min({run.length, steps_within(remainder, drift),
                           steps_within(divisor - 1 - remainder, -drift)});
  }
  for (const Sum& condition : conditions_) {
    const auto [value, slope] = line_of(condition);
    run.valid = run.valid && value >= 0;
    run.length = std::min(
        run.length, value >= 0 ? steps_within(value, slope) : steps_within(-1 - value, -slope));
  }
  run.offset = line_of(offset_);
  return run;
}

void ViewReader::read(const std::byte* source, size_t size, int64_t first, int64_t count,
                      std::byte* result) {
  for (int64_t done = 0; done < count;) {
    const auto [length, valid, offset] = run_at(first + done, count - done);
    if (valid) {
      const int64_t end = offset.value + (offset.slope * (length - 1));
      expect(std::min(offset.value, end) >= 0 && std::max(offset.value, end) < source_count_,
             "a view stays within its source");
      copy_strided(result + (done * size), size, source + (offset.value * size), offset.slope,
                   length);
    } else {
      fill(result + (done * size), size, 0, length);
    }
    done += length;
  }
}

}  // namespace samebits::interp
