#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "emit/cpu/subtrees.h"
#include "emit/cpu/values.h"

namespace samebits::cpu {

/// Emits what a stage keeps from one iteration to the next: accumulators, prefixes and carries.
class Folds {
 public:
  Folds(Function& function, Values& values);

  /// This comes just before a loop.
  void enter(VariableId loop);
  /// Does nothing for an instruction that is not part of a fold.
  void emit(ValueId id);

 private:
  /// The state of an `accumulator`, a `prefix` or a `carry`.
  struct Fold {
    std::vector<Vector> running;  ///< A chain's variables, the last prefix, or what is carried.
    std::optional<Subtrees> subtrees;
    VariableId loop = kNone;  ///< The innermost that it folds over.
    std::vector<Vector> previous;
  };

  void start_running(ValueId id, const Vector& initial);
  void start_subtrees(ValueId id, bool with_prefixes);
  void start_accumulator(ValueId id);
  void emit_accumulate(const Instruction& instruction);
  void accumulate_spilled(const Instruction& instruction, std::span<const Digits> some);
  void accumulate_pairs(const Instruction& instruction, const Digits& place);
  void replay(const Instruction& instruction, std::vector<Digits> places);
  const Vector& running_at(ValueId accumulator, const Digits& place);
  void emit_decay(const Instruction& decay);
  void order_for_products(std::vector<Digits>& places, ValueId first, ValueId second,
                          ValueId accumulator);
  bool next_step(std::vector<Digits>& places, const std::vector<VariableId>& folded);
  void accumulate_step(const Instruction& instruction, std::span<const Digits> places);
  void emit_total(ValueId id);
  void emit_carry(ValueId id);
  void emit_current(ValueId id);
  void emit_update(const Instruction& update);
  void start_prefix(ValueId id);
  void emit_prefix(ValueId id);

  Function& function_;
  Code& code_;
  const Stage& stage_;
  const std::vector<Instruction>& instructions_;
  Values& values_;
  std::map<ValueId, Fold> folds_;
};

}  // namespace samebits::cpu
