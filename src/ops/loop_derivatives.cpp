#include "ops/loop_derivatives.h"

#include <algorithm>
#include <unordered_set>

#include "graph/store.h"
#include "ops/lifting.h"
#include "ops/reads.h"
#include "ops/views.h"

namespace samebits::ops {
namespace {

constexpr int64_t kMaxUnrolledNodes = int64_t{1} << 20;

/// Whether each next value is its own state plus a term that depends on no state.
bool only_adds(const TracedLoop& loop, const Arrays& body) {
  std::unordered_set<uint32_t> stateful;
  for (const Array& state : loop.state) stateful.insert(ArrayAccess::id(state));
  const auto is_stateful = [&](const Array& x) { return stateful.contains(ArrayAccess::id(x)); };
  for (const Array& x : body) {
    const auto call = tape::call_behind(x);
    if (std::ranges::any_of(lazy::origin_of(x).operands, is_stateful) ||
        (call && std::ranges::any_of(call->inputs, is_stateful))) {
      stateful.insert(ArrayAccess::id(x));
    }
  }
  for (size_t i = 0; i < loop.next.size(); ++i) {
    const auto [node, operands] = lazy::origin_of(loop.next[i]);
    if (node.kind != NodeKind::map || std::ranges::count_if(operands, is_stateful) != 1)
      return false;
    const auto is_state = [&](const Array& x) {
      return ArrayAccess::id(x) == ArrayAccess::id(loop.state[i]);
    };
    const bool adds =
        (node.operation == Operation::add && std::ranges::any_of(operands, is_state)) ||
        (node.operation == Operation::subtract && is_state(operands[0])) ||
        (node.operation == Operation::fma && is_state(operands[2]));
    if (!adds) return false;
  }
  return true;
}

Arrays as_sums(const TracedLoop& loop) {
  Lifting lifting({loop.count}, loop.variables);
  lifting.bind_to_axis(loop.counter, 0);
  for (const Array& state : loop.state) {
    Shape shape = state.shape();
    shape.insert(shape.begin(), loop.count);
    lifting.bind(state, zeros(shape, state.dtype(), state.device()));
  }
  Arrays sums = lifting.run(loop.next);
  for (size_t i = 0; i < sums.size(); ++i) {
    sums[i] = loop.initial[i] + sum(sums[i], 0, false, sums[i].dtype());
  }
  return sums;
}

Arrays unrolled(const TracedLoop& loop) {
  const Array steps = lazy::draft_iota(loop.count, loop.counter.device());
  Arrays state = loop.initial;
  for (int64_t k = 0; k < loop.count; ++k) {
    Lifting lifting({}, loop.variables);
    lifting.bind(loop.counter, lazy::view(steps, {}, {{Index{k, {}}}}));
    for (size_t i = 0; i < state.size(); ++i) lifting.bind(loop.state[i], state[i]);
    state = lifting.run(loop.next);
  }
  return state;
}

/// The floats that the loop starts from or reads, and that a derivative may pass through.
Arrays followed_sources(const TracedLoop& loop, const Arrays& body) {
  Arrays sources = loop.initial;
  sources.insert(sources.end(), loop.next.begin(), loop.next.end());
  for (const Array& x : body) {
    const auto [node, operands] = lazy::origin_of(x);
    sources.insert(sources.end(), operands.begin(), operands.begin() + operand_count(node));
    if (const auto call = tape::call_behind(x))
      sources.insert(sources.end(), call->inputs.begin(), call->inputs.end());
  }
  std::erase_if(sources, [&](const Array& x) {
    return (lazy::unknowns_of(x) & loop.variables) != 0 || !is_float(x.dtype()) ||
           !tape::is_followed(x);
  });
  return sources;
}

}  // namespace

Arrays with_derivatives(Arrays results, const TracedLoop& loop) {
  const auto is_real_number = [](const Array& x) { return is_float(x.dtype()); };
  if (!tape::is_recording() || std::ranges::none_of(results, is_real_number)) return results;
  const Arrays body = tape::dependents(loop.next, loop.variables);
  const Arrays sources = followed_sources(loop, body);
  if (sources.empty()) return results;
  const bool is_sum = only_adds(loop, body);
  if (!is_sum && loop.count > kMaxUnrolledNodes / (std::ssize(body) + 1)) {
    return with_rule(results, sources, {}, [count = loop.count](const Backward&) -> Cotangents {
      fail(ErrorKind::value, "fold",
           fmt::format("a derivative writes out all {} steps, which have over {} operations", count,
                       kMaxUnrolledNodes),
           "take fewer steps, or give the loop its derivative with custom_vjp");
    });
  }
  const Arrays stand_ins = guard_reads(is_sum ? as_sums(loop) : unrolled(loop));
  for (size_t i = 0; i < results.size(); ++i) {
    if (is_real_number(results[i])) results[i] = with_derivative_of(results[i], stand_ins[i]);
  }
  return results;
}

}  // namespace samebits::ops
