#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "emit/cpu/control.h"
#include "emit/cpu/emit.h"

/// Index arithmetic. It stays symbolic as long as it is linear, so that register variables end up
/// in displacements, and what an access is (uniform, contiguous, scattered) can be read off.
namespace samebits::cpu {

/// The function of one stage, while it is built.
struct Function {
  Function(const Kernel& whole, const Stage& part, Code& target);

  /// Gives the body of a branch its own copy of a counter, so that what follows from the counter is
  /// computed only where the branch is taken.
  template <typename Body>
  void confine(VariableId variable, Body body) {
    const Register shared =
        std::exchange(counters[variable], code.variable_from(counters[variable]));
    code.freeze(counters[variable]);
    body();
    counters[variable] = shared;
  }

  const Kernel& kernel;
  const Stage& stage;
  Code& code;
  LaunchWords layout;
  Register launch;
  Register task;
  std::vector<Register> counters;  ///< For each grid and loop variable.
  std::vector<Register> counts;    ///< For each loop variable, its number of iterations.
  AxisSet inside = 0;  ///< The axes whose masks and pads are known to hold in every lane.
};

/// A value for each of a stage's variables, of which those of the register variables count.
using Digits = std::vector<int64_t>;

/// A linear function of scalar registers.
struct Sum {
  int64_t constant = 0;
  std::vector<std::pair<Register, int64_t>> terms;  ///< Sorted, and none is zero.

  void add(Register source, int64_t coefficient);
  void add(const Sum& other, int64_t factor);
};

Sum sum_of(const Function& function, Size size);
/// Adds the terms of outer scopes first, so that those partial sums leave the loops.
Register materialize(Code& code, const Sum& sum);
/// The memory at a sum of bytes that includes a pointer.
Operand address_of(Code& code, const Sum& bytes);

/// A `branch` whose likely case is that each sum is at least zero.
template <typename Likely, typename Unlikely>
void if_all_hold(Code& code, std::span<const Sum> conditions, Likely likely, Unlikely unlikely) {
  const auto test = [&](const Operand& fails) {
    for (const Sum& condition : conditions) {
      const Register known = materialize(code, {.terms = condition.terms});
      jump_if(code, Comparison::less, known, -condition.constant, fails);
    }
  };
  branch(code, test, likely, unlikely);
}

/// An integer for each lane: `base`, plus `steps[b]` for each set bit b of the lane, plus `rest`.
struct Offset {
  Sum base;
  std::array<int64_t, kMaxLaneBits> steps{};
  Vector rest;

  [[nodiscard]] bool is_uniform() const { return !rest.exists() && steps == decltype(steps){}; }
};

/// The dtype in which a Nest's indices fit.
DType index_type(const Nest& nest);
Vector to_vector(Code& code, DType dtype, const Offset& offset);

/// Where all of some conditions hold.
struct Predicate {
  bool never = false;
  std::vector<Sum> uniform;  ///< Each must be at least zero.
  Vector lanes;              ///< Absent if all lanes agree.

  [[nodiscard]] bool is_always() const { return !never && uniform.empty() && !lanes.exists(); }
};

/// Adds the condition that `offset` is at least zero.
void require(Function& function, Predicate& predicate, const Offset& offset);
Vector to_vector(Code& code, const Predicate& predicate);

/// One element of one instruction: a place at which to evaluate its formulas.
class Site {
 public:
  /// With a `lane`, all offsets are that lane's.
  Site(Function& function, const Instruction& instruction, const Digits& digits,
       std::optional<int> lane = std::nullopt);

  /// Gives the `operand` atom its value.
  void set_operand(const Vector& value);

  Offset of(const Affine& affine);
  Offset of(const Formula& formula);
  /// The instruction's cell, in elements from the start of its region.
  Offset cell();
  /// How many more coordinates the axis has after this one. Negative outside it.
  Offset room(AxisId axis, const Affine& coordinate);
  /// The instruction's mask, and these conditions.
  Predicate where(std::span<const Formula> guard);

 private:
  void add(Offset& total, const Offset& term, Size factor);
  Offset quotient(uint32_t id);

  Function& function_;
  const Instruction& instruction_;
  const Digits& digits_;
  std::optional<int> lane_;
  Offset operand_;
  std::vector<std::optional<Offset>> quotients_;
};

}  // namespace samebits::cpu
