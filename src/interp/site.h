#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "interp/machine.h"

namespace samebits::interp {

using Indices = std::vector<int64_t>;
using Flags = std::vector<uint8_t>;

/// An instruction's point and cell over a layout: where it acts, and the indices that it uses.
class Site {
 public:
  /// `formula` and `guard` are those that the instruction evaluates. The formula may be null.
  Site(Machine& machine, ValueId id, const VariableSet& layout, const Formula* formula,
       std::span<const Formula> guard);

  /// Computes the public arrays for the current digits.
  void evaluate();
  /// Holds the instruction's claim of a vector access against `offsets` and `flags`.
  void require_vectors(const Indices& offsets, const Flags& flags) const;

  [[nodiscard]] size_t count() const { return running.size(); }
  [[nodiscard]] Thread thread(size_t element) const;

  Flags running;  ///< The thread is still in all the loops.
  Flags masked;   ///< It is, and the mask holds.
  Flags guarded;  ///< The guard holds.
  Flags active;   ///< All of those.
  Indices formula_values;
  Indices cells;  ///< Offsets in the instruction's region, where `running`.

 private:
  void note_quotients(const Formula& formula);
  void prepare_vectors(const VariableSet& layout);
  void evaluate(const Formula& formula, Indices& result) const;
  void evaluate_cells();
  void require_fit(const Indices& indices, const Flags& flags) const;

  Machine& machine_;
  const Instruction& instruction_;
  const Formula* formula_;
  std::span<const Formula> guard_;
  std::vector<Ramp> point_;
  std::vector<Ramp> cell_;
  std::vector<Limit> loops_;
  std::vector<Limit> mask_;  ///< With the loops' limits.
  Operand operand_;
  const int64_t* operand_values_ = nullptr;
  std::map<uint32_t, Indices> quotients_;
  Indices condition_;
  Ramp rank_;
  Ramp warp_;
  Ramp lane_;
  /// For a vector access: each element's place in its run, and its distance from the run's first.
  Ramp place_;
  Ramp distance_;
};

}  // namespace samebits::interp
