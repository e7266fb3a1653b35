#include "ops/search.h"

#include <samebits/ops.h>

#include <algorithm>
#include <bit>

#include "graph/lazy.h"
#include "ops/targets.h"
#include "ops/views.h"

namespace samebits::ops {
namespace {

Word stepwise(const Word& x) { return Word(lazy::marked(x.array(), kStepwise)); }

lazy::Unknowns unknowns_among(std::initializer_list<Word> words) {
  lazy::Unknowns unknowns = 0;
  for (const Word& word : words) unknowns |= lazy::unknowns_of(word.array());
  return unknowns;
}

/// A few long searches in cached arrays leave a GPU waiting for each probe, so they settle two
/// bits at a time.
int64_t bits_in_step(const SearchRange& range, std::initializer_list<Word> sources) {
  constexpr int64_t kFewElements = 1 << 19;
  constexpr int64_t kLongRange = 1024;
  const auto is_small = [](const Word& word) { return word.array().size() <= kFewElements; };
  const bool waits = is_cuda(range.first.array().device()) && range.most >= kLongRange &&
                     is_small(range.first) && std::ranges::all_of(sources, is_small);
  return waits ? 2 : 1;
}

}  // namespace

Word positions_in(const Shape& shape, DType dtype, Device device) {
  return Word(broadcast_to(lazy::iota(shape.back(), dtype, device), shape));
}

Word read_at(const Word& table, const Word& positions, int axis) {
  return Word(lazy::gather(table.array(), positions.cast(DType::int64).array(), axis));
}

CountedLoop::CountedLoop(int64_t steps, const Word& initial, std::initializer_list<Word> sources)
    : state_(lazy::state(initial.array(), 0, steps, unknowns_among(sources))),
      step_(lazy::view(lazy::iota(steps, DType::int64, initial.array().device()), state_.shape(),
                       {{coordinate(0)}})) {}

Word CountedLoop::counter(DType dtype, int64_t factor) const {
  const Word step = stepwise(step_.cast(dtype));
  return factor == 1 && dtype != DType::int64 ? step : stepwise(step * factor);
}

Word CountedLoop::constant(const Word& x) const {
  return Word(broadcast_to(x.array(), state_.shape()));
}

Word CountedLoop::table(const Word& x) { return Word(expand_dims(x.array())); }

Word CountedLoop::result(const Word& next, const std::optional<Word>& counts) const {
  const Word taken =
      counts ? select(stepwise(step_ < constant(counts->cast(DType::int64))), next, state_) : next;
  const Array& state = state_.array();
  return Word(lazy::loop(state, lazy::update(state, taken.array(), state)));
}

// It settles the bits of the distance from the highest down, so that searches which start at round
// positions probe the same few elements at first.
Word partition_point(const SearchRange& range, std::initializer_list<Word> sources,
                     const std::function<Word(const CountedLoop&, const Word&)>& precedes) {
  const int64_t bits = bits_in_step(range, sources);
  const int64_t steps = (std::bit_width(static_cast<uint64_t>(range.most)) + bits - 1) / bits;
  const CountedLoop loop(steps, range.first, sources);
  const Word& known = loop.state();
  const Word last = loop.constant(range.last);
  const Word stride =
      known.parameter(int64_t{1} << (bits * (steps - 1))) >> loop.counter(known.dtype(), bits);
  const auto passes = [&](const Word& further) {
    return (further <= last) & precedes(loop, maximum(minimum(further, last) - 1, 0));
  };
  const auto advance = [&](const Word& from) {
    const Word further = from + stride;
    return select(passes(further), further, from);
  };
  Word next = advance(known);
  if (bits == 2) {
    // The probes count as they would in two steps, since a user's table may be out of order.
    const Word middle = known + stride + stride;
    next = select(passes(middle), advance(middle), next);
  }
  std::optional<Word> counts;
  if (range.is_needed) counts = select(*range.is_needed, range.first.parameter(steps), 0);
  return loop.result(next, counts);
}

Word count_below(const Word& sorted, const Word& values, Operation comparison) {
  const int64_t length = sorted.shape().back();
  Word first = values.constant(0, position_dtype(length));
  if (length == 0 || values.array().size() == 0) return first;
  const auto is_below = [&](const CountedLoop& loop, const Word& position) {
    const Word element = read_at(CountedLoop::table(sorted), position, sorted.array().ndim());
    return compare(comparison, element, loop.constant(values));
  };
  return partition_point({first, first.parameter(length), length}, {sorted, values}, is_below);
}

}  // namespace samebits::ops
