#pragma once

#include <map>
#include <optional>
#include <vector>

#include "emit/ptx/frame.h"
#include "emit/ptx/queues.h"
#include "emit/ptx/searches.h"
#include "emit/ptx/subtrees.h"
#include "emit/ptx/tickets.h"

namespace samebits::ptx {

/// Loops, and the instructions that carry values through them, or fold or scan over loops,
/// registers, lanes and blocks.
class Folds {
 public:
  Folds(Frame& frame, Tickets& tickets, Queues& queues)
      : frame_(frame), code_(frame.code), tickets_(tickets), queues_(queues) {}

  /// `runs` tells the instructions of the current role.
  void open_loop(ValueId id, const std::vector<bool>& runs);
  void leave(ValueId id);
  /// At a loop's `end`: if its body is due once more, with masks, returns its `loop`, else kNone.
  ValueId start_tail();
  void close_loop();
  [[nodiscard]] bool in_loop() const { return !loops_.empty(); }

  void reduce(ValueId id);
  void accumulator(ValueId id);
  void accumulate(ValueId id);
  void total(ValueId id);
  void prefix(ValueId id);
  void previous(ValueId id);

  void carry(ValueId id);
  void current(ValueId id);
  void update(ValueId id);

 private:
  struct Loop {
    VariableId variable = kNone;
    Operand counter;  ///< After the loop, how often it ran.
    Operand count;
    Operand head;
    Operand exit;
    ValueId start = kNone;
    bool has_tail = false;  ///< The iteration that meets the end of the axis has its own code.
  };
  /// What an `accumulator`, a `prefix` or a `carry` keeps between iterations, for each position.
  struct State {
    Fold fold;
    size_t depth = 0;  ///< The loops around an accumulator.
    std::vector<Operand> running;
    std::optional<Subtrees> subtrees;  ///< Absent if a chain gives the same bits.
    Operand counter;                   ///< Of a tree's loop.
    std::vector<Operand> previous;
    std::optional<Search> search;
  };

  void enter(Loop& loop, const Operand& count);
  void repeat(const Loop& loop, const Operand& count);
  [[nodiscard]] bool needs_tree(Fold fold, VariableId loop) const;
  Operand reduce_registers(ValueId id, Fold fold);
  void start_prefix(ValueId id);
  std::vector<Operand> operand_at_positions_of(ValueId id, size_t which, ValueId shape);
  void define(ValueId id, const std::vector<Operand>& values);

  Frame& frame_;
  Code& code_;
  Tickets& tickets_;
  Queues& queues_;
  std::vector<Loop> loops_;
  std::map<ValueId, State> states_;
};

}  // namespace samebits::ptx
