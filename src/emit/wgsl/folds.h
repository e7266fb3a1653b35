#pragma once

#include <map>
#include <vector>

#include "emit/wgsl/frame.h"

namespace samebits::wgsl {

/// A stage's loops, and the instructions that keep state across their iterations.
class Folds {
 public:
  explicit Folds(Frame& frame) : frame_(frame), code_(frame.code) {}

  void open_loop(ValueId id);
  void leave(ValueId id);
  void reduce(ValueId id);
  void accumulator(ValueId id);
  void accumulate(ValueId id);
  void total(ValueId id);
  void prefix(ValueId id);
  void carry(ValueId id);
  void current(ValueId id);
  void update(ValueId id);
  /// Starts the next copy of an unrolled loop's body.
  void start_step(ValueId id, int64_t copy);
  void previous(ValueId id) {
    frame_.tiles[id] = states_.at(frame_.instruction(id).operands[0]).previous;
  }

 private:
  /// A tree over neighbours is kept like a binary counter: after n values, level j of each stack
  /// holds the total of 2^j of them if bit j of n is set. A prefix has further stacks, for what
  /// came before each subtree.
  struct State {
    Tile running;  ///< Variables.
    Tile previous;
    std::vector<Name> stacks;
    Name count;  ///< A variable: how many values the stacks hold.
    ValueId fold = kNone;
  };

  Tile fold(ValueId id, Tile left, Tile right);
  void start(ValueId id, Bits bits, VariableId tree_loop, size_t stacks_each);
  Tile values_of(const Tile& variables);
  Tile variables_from(Tile values);
  void assign(const Tile& variables, const Tile& values);
  static Tile level_of(const State& state, size_t first, size_t count, const Name& level);
  Tile push(State& state, Tile entry);
  Tile add_products(ValueId id, Tile totals);

  Frame& frame_;
  Code& code_;
  std::map<ValueId, State> states_;
};

/// The identity, but +0 for a float sum.
Bits start_of(const Instruction& fold);

}  // namespace samebits::wgsl
