// build and fold: tracing their functions, and checking what those return.

#include "graph/loops.h"

#include <samebits/loops.h>
#include <samebits/ops.h>

#include <algorithm>
#include <unordered_set>

#include "graph/complex.h"
#include "ops/lifting.h"
#include "ops/loop_derivatives.h"
#include "ops/reads.h"
#include "ops/scalars.h"

namespace samebits {

using namespace ops;

namespace {

using Step = std::function<Tuple(const Array&, const std::vector<Array>&)>;

// A loop stays in one kernel with all that is nested in it. These bound that kernel.
constexpr size_t kMaxStates = 32;
constexpr size_t kMaxBodyNodes = 2048;
constexpr size_t kMaxBodyReads = 128;
constexpr size_t kMaxBodyLoops = 16;

/// Runs `trace` with `device` as the default. If that was only a guess, and clashed with the device
/// of some array, runs it again with that one.
template <typename Trace>
std::vector<Array> on_device(Device device, bool is_guess, const Trace& trace) {
  const auto attempt = [&](Device chosen) {
    const DefaultDevice scope(chosen);
    return trace(chosen);
  };
  if (!is_guess || lazy::is_in_formula()) return attempt(device);
  take_device_clash();
  try {
    return attempt(device);
  } catch (...) {
    const auto clash = take_device_clash();
    if (!clash) throw;
    return attempt(clash->first == device ? clash->second : clash->first);
  }
}

std::vector<Array> build_on(Device device, const Shape& shape,
                            const detail::ElementFormula& formula) {
  constexpr Name kName = "build";
  const lazy::FormulaScope scope;
  const Array model = scope.variable(DType::int64, {}, device);
  std::vector<Array> indices(shape.size());
  for (Array& index : indices) index = scope.variable(DType::int64, {}, device);
  std::vector<Array> elements;
  for (const Operand& result : formula(indices)) {
    const Scalar* number = result.scalar();
    elements.push_back(number ? fill(kName, *number, default_dtype(*number), {}, device)
                              : result.array());
    require_same_device(kName, model, elements.back());
    if (elements.back().ndim() == 0) continue;
    fail(ErrorKind::value, kName,
         fmt::format("the formula gives shape {}, not one element",
                     shape_text(elements.back().shape())),
         "give each axis of the arrays that it reads an index");
  }
  if (element_count(shape) == 0) {
    for (Array& element : elements) element = zeros(shape, element.dtype(), device);
    return elements;
  }
  Lifting lifting(shape, scope.bit());
  for (size_t axis = 0; axis < shape.size(); ++axis) lifting.bind_to_axis(indices[axis], axis);
  return lazy::joined_like(elements, guard_reads(lifting.run(lazy::real_arrays(elements))));
}

/// One value of a loop's state.
struct Slot {
  Operand initial;
  DType dtype;
  /// If it starts as a number, and so has no dtype or shape of its own: one like it.
  std::optional<Scalar> number;
  bool is_weak = false;  ///< No array has given it a dtype yet.

  explicit Slot(const Operand& operand) : initial(operand) {
    if (const Scalar* scalar = operand.scalar()) {
      number = *scalar;
      const bool needs_uint64 = scalar->kind() == Scalar::Kind::integer &&
                                !fits(*scalar, DType::int64) && fits(*scalar, DType::uint64);
      dtype = needs_uint64 ? DType::uint64 : default_dtype(*scalar);
      is_weak = !needs_uint64;
      return;
    }
    dtype = operand.array().dtype();
    is_weak = lazy::is_weak(operand.array());
    if (is_weak) number = number_like(dtype);
  }

  [[nodiscard]] bool may_become(DType other) const {
    return number && result_type(other, *number) == other &&
           (!is_integer(other) || fits(*number, other));
  }
};

/// One call of a loop's function.
struct Body {
  lazy::Unknowns variables = 0;
  Array counter;
  std::vector<Array> state;
  Tuple next;
};

class Loop {
 public:
  Loop(const Tuple& initial, const Step& step, Device device)
      : slots_(initial.begin(), initial.end()), step_(step), device_(device) {
    for (const Slot& slot : slots_) {
      if (slot.initial.scalar() != nullptr) continue;
      const Shape& shape = slot.initial.array().shape();
      if (slot.number) {
        if (!has_own_shape_) shape_ = common_shape(kName, shape_, shape);
        continue;
      }
      if (std::exchange(has_own_shape_, true) && shape != shape_) {
        fail(ErrorKind::value, kName,
             fmt::format("the state has shapes {} and {}", shape_text(shape_), shape_text(shape)),
             "give its arrays one shape, with broadcast_to");
      }
      shape_ = shape;
    }
  }

  std::vector<Array> run(int64_t count) {
    Body body = settled_body();
    std::vector<Array> initial;
    std::vector<Array> next;
    for (size_t i = 0; i < slots_.size(); ++i) {
      initial.push_back(initial_value(slots_[i]));
      require_same_device(kName, body.counter, initial.back());
      next.push_back(next_value(i, body.next[i]));
      require_same_device(kName, body.counter, next.back());
    }
    body.state = lazy::real_arrays(body.state);
    next = lazy::real_arrays(next);
    require_at_most(next.size(), kMaxStates, "real values in its state");
    check_body(body, next);
    if (count == 0 || element_count(shape_) == 0) return initial;
    const TracedLoop traced{
        count, body.variables, body.counter, body.state, lazy::real_arrays(initial), next};
    return lazy::joined_like(initial,
                             with_derivatives(repeat(count, body, traced.initial, next), traced));
  }

 private:
  static constexpr Name kName = "fold";

  static std::vector<Array> repeat(int64_t count, const Body& body,
                                   const std::vector<Array>& initial, std::vector<Array> next) {
    lazy::Unknowns unknowns = lazy::kDraft;
    for (size_t i = 0; i < initial.size(); ++i) {
      unknowns |= lazy::unknowns_of(initial[i]) | (lazy::unknowns_of(next[i]) & ~body.variables);
    }
    Lifting lifting({count}, body.variables, unknowns);
    lifting.bind_to_axis(body.counter, 0);
    std::vector<Array> states;
    for (size_t i = 0; i < initial.size(); ++i) {
      states.push_back(lazy::state(initial[i], 0, count, unknowns));
      lifting.bind(body.state[i], states.back());
    }
    next = lifting.run(next);
    Array last = states[0];
    for (size_t i = 0; i < initial.size(); ++i) last = lazy::update(states[i], next[i], last);
    for (Array& state : states) state = lazy::loop(state, last);
    return guard_reads(std::move(states));
  }

  [[nodiscard]] Body trace() const {
    const lazy::FormulaScope scope;
    Body body{scope.bit(), scope.variable(DType::int64, {}, device_)};
    for (const Slot& slot : slots_) {
      body.state.push_back(scope.variable(slot.dtype, shape_, device_, slot.is_weak));
    }
    body.next = step_(body.counter, body.state);
    if (body.next.size() != slots_.size()) {
      fail(ErrorKind::value, kName,
           fmt::format("the state has {} values, but the function returns {}", slots_.size(),
                       body.next.size()),
           "return one value for each");
    }
    for (Operand& next : body.next) {
      if (next.scalar() == nullptr && next.array().ndim() == 0) {
        next = broadcast_to(next.array(), shape_);
      }
    }
    return body;
  }

  /// Traces until the numbers in the state keep their dtypes and their shape. At first they are
  /// weak, as in a loop on the host, which only tells what to try: the last trace has none that is.
  Body settled_body() {
    const size_t most_rounds = slots_.size() + 4;
    for (size_t round = 0; round < most_rounds && std::ranges::any_of(slots_, &Slot::is_weak);
         ++round) {
      try {
        if (!adopt(trace())) break;
      } catch (...) {
        break;  // The dtype may have been too narrow. Any other error comes again below.
      }
    }
    for (Slot& slot : slots_) slot.is_weak = false;
    for (size_t round = 0;; ++round) {
      Body body = trace();
      if (round == most_rounds || !adopt(body)) return body;
    }
  }

  /// Gives the numbers in the state what a step makes of them. Returns whether any has changed.
  bool adopt(const Body& body) {
    bool changed = false;
    for (size_t i = 0; i < slots_.size(); ++i) {
      Slot& slot = slots_[i];
      const Scalar* number = body.next[i].scalar();
      const Array& next = body.next[i].array();
      const DType dtype = number ? result_type(slot.dtype, *number) : next.dtype();
      if (slot.may_become(dtype)) changed |= std::exchange(slot.dtype, dtype) != dtype;
      if (number) continue;
      if (!lazy::is_weak(next)) changed |= std::exchange(slot.is_weak, false);
      // Only its first shape is taken, so a state that keeps growing is an error.
      if (!has_own_shape_ && shape_.empty() && next.ndim() > 0) {
        shape_ = next.shape();
        changed = true;
      }
    }
    return changed;
  }

  [[nodiscard]] Array initial_value(const Slot& slot) const {
    if (const Scalar* number = slot.initial.scalar()) {
      return fill(kName, *number, slot.dtype, shape_, device_);
    }
    const Array& given = slot.initial.array();
    const bool moves = given.ndim() == 0 && given.device() != device_;
    return broadcast_to(astype(moves ? given.to_device(device_) : given, slot.dtype), shape_);
  }

  [[nodiscard]] Array next_value(size_t position, const Operand& next) const {
    const DType dtype = slots_[position].dtype;
    const Scalar* number = next.scalar();
    const DType given = number ? result_type(dtype, *number) : next.array().dtype();
    const std::string state =
        slots_.size() == 1 ? "the state" : fmt::format("value {} of the state", position);
    if (given != dtype) {
      fail(ErrorKind::type, kName,
           fmt::format("{} changes from {} to {}", state, name_of(dtype), name_of(given)),
           "convert the initial value, or what the function returns, with astype");
    }
    if (number) return fill(kName, *number, dtype, shape_, device_);
    if (next.array().shape() != shape_) {
      fail(ErrorKind::value, kName,
           fmt::format("{} changes from shape {} to {}", state, shape_text(shape_),
                       shape_text(next.array().shape())),
           "return the initial value's shape, or give it the other with broadcast_to");
    }
    return next.array();
  }

  static void require_at_most(size_t count, size_t limit, std::string_view what) {
    if (count <= limit) return;
    fail(ErrorKind::value, kName,
         fmt::format("a step has {} {}, and may have {}", count, what, limit),
         "split the work among several folds, or turn a loop on the host into a nested fold");
  }

  /// Refuses a body that is too large for a kernel, or in which elements of the state meet.
  static void check_body(const Body& body, const std::vector<Array>& next) {
    const std::vector<Array> nodes = lazy::dependents(next, body.variables | lazy::kDraft);
    require_at_most(nodes.size(), kMaxBodyNodes, "primitive operations");
    std::unordered_set<uint32_t> stateful;
    for (const Array& state : body.state) stateful.insert(ArrayAccess::id(state));
    const auto is_stateful = [&](const Array& x) { return stateful.contains(ArrayAccess::id(x)); };
    std::unordered_set<uint32_t> reads;
    size_t loops = 0;
    bool moves = false;
    for (const Array& x : nodes) {
      const Recipe recipe(x);
      for (const Array& operand : std::span(recipe.operands).first(operand_count(recipe.node))) {
        const NodeKind kind = lazy::origin_of(operand).node.kind;
        if (lazy::unknowns_of(operand) == 0 && kind != NodeKind::constant &&
            kind != NodeKind::scalar) {
          reads.insert(ArrayAccess::id(operand));
        }
      }
      const auto& [first, second, third] = recipe.operands;
      if (recipe.node.kind == NodeKind::update &&
          ArrayAccess::id(first) == ArrayAccess::id(third)) {
        ++loops;
      }
      if (std::ranges::none_of(recipe.operands, is_stateful)) continue;
      stateful.insert(ArrayAccess::id(x));
      const NodeKind kind = recipe.node.kind;
      if (kind > NodeKind::map && kind != NodeKind::gather) {
        refuse_mixing("the function takes a reduction, a scan or a product of the state");
      }
      moves |= recipe.view ? !kept_axes(*recipe.view, recipe.shape, first.shape())
                           : kind == NodeKind::gather && is_stateful(first);
    }
    if (moves) refuse_mixing("the function indexes or rearranges the state");
    require_at_most(reads.size(), kMaxBodyReads, "reads of arrays");
    require_at_most(loops, kMaxBodyLoops, "loops");
  }

  [[noreturn]] static void refuse_mixing(std::string_view cause) {
    fail(ErrorKind::value, kName, cause,
         "each element of the state may depend on itself alone: make the state a tuple, or write "
         "the loop on the host");
  }

  std::vector<Slot> slots_;
  const Step& step_;
  Device device_;
  Shape shape_;
  bool has_own_shape_ = false;  ///< An array among the initial values has set it.
};

}  // namespace

std::vector<Array> detail::build(const Shape& shape, const ElementFormula& formula,
                                 std::optional<Device> device) {
  require_shape("build", shape);
  lazy::check_shape(shape);
  return on_device(device.value_or(Device()), !device,
                   [&](Device chosen) { return build_on(chosen, shape, formula); });
}

bool detail::is_number(const Array& x) { return lazy::is_weak(x); }

void detail::refuse_index_count(size_t taken, size_t given) {
  fail(ErrorKind::type, "build",
       fmt::format("the formula takes {} indices, but the shape has {} axes", taken, given),
       "take one index for each axis");
}

std::vector<Array> fold(int64_t count, const Tuple& initial, const Step& step) {
  constexpr Name kName = "fold";
  if (count < 0) {
    fail(ErrorKind::value, kName, fmt::format("the count is {}", count), "give 0 or more steps");
  }
  if (initial.empty() || initial.size() > kMaxStates) {
    fail(ErrorKind::value, kName, fmt::format("the state has {} values", initial.size()),
         fmt::format("give it from 1 to {}", kMaxStates));
  }
  if (!step) fail(ErrorKind::value, kName, "the function is empty", "pass one that can be called");
  // Like a number, an array without axes follows the others to their device.
  std::optional<Device> device;
  bool is_guess = true;
  for (const Operand& value : initial) {
    if (value.scalar() != nullptr || !is_guess) continue;
    device = value.array().device();
    is_guess = value.array().ndim() == 0;
  }
  return on_device(device.value_or(Device()), is_guess,
                   [&](Device chosen) { return Loop(initial, step, chosen).run(count); });
}

Array fold(int64_t count, const Operand& initial,
           const std::function<Operand(const Array&, const Array&)>& step) {
  const auto on_tuple = [&](const Array& k, const std::vector<Array>& state) {
    return Tuple{step(k, state[0])};
  };
  return fold(count, Tuple{initial}, step ? Step(on_tuple) : Step())[0];
}

}  // namespace samebits
