#pragma once

#include <vector>

#include "check/fact.h"
#include "check/scope.h"

namespace samebits::checker {

/// Where a ring is filled and read. The main loops count k = 0, 1, ... K - 1 for some K.
struct RingLoops {
  ValueId prologue = kNone;  ///< The innermost loop around the first write, if there is one.
  ValueId body = kNone;      ///< The innermost main loop.
  int64_t ahead = 0;  ///< The prologue fills that many slots, and iteration k fills k + ahead.
};

/// Infers what one region holds from the instruction that writes it, and so what each read gives.
/// That the data is there in time is for synchronization.h to show. Cells are simplified.
class Content {
 public:
  explicit Content(const Region& region) : region_(region) {}

  /// `varies` are the variables that the written value may vary with.
  void write(const Scope& scope, const Instruction& write, const Point& cell, Fact fact,
             const VariableSet& varies);
  [[nodiscard]] Fact read(const Scope& scope, const Point& cell);

  [[nodiscard]] bool is_complete() const { return writes_ == (region_.ring ? 2 : 1); }
  [[nodiscard]] const RingLoops& ring_loops() const { return ring_; }

 private:
  /// How many of the open levels lie outside the writer's own.
  [[nodiscard]] size_t scope_depth(const Scope& scope, const Instruction& write) const;
  [[nodiscard]] VariableSet check_cells(const Scope& scope, const Point& cell,
                                        const VariableSet& leaders, const VariableSet& varies,
                                        size_t depth) const;
  void allow_skipped(const Scope& scope, const Level& level, const Affine& limit, const Point& cell,
                     Fact& fact);
  void infer(const Point& cell, const Fact& fact);
  [[nodiscard]] Fact at(const Point& cell) const;

  void start_ring(const Scope& scope, const Affine& sequence, size_t depth);
  void continue_ring(const Scope& scope, const Point& cell, const Fact& fact, size_t depth);
  void enter_main_loops(const Scope& scope, size_t depth);
  void check_ring_read(const Scope& scope, const Affine& sequence);

  const Region& region_;
  int writes_ = 0;
  bool was_read_ = false;
  const Stage* stage_ = nullptr;
  ValueId scope_ = kNone;                    ///< The level in which the content lives.
  ValueId writer_loop_ = kNone;              ///< The outermost loop that fills it.
  Fact base_;                                ///< Of the cell at the origin.
  std::vector<std::vector<int64_t>> steps_;  ///< By axis and dimension: how far one cell moves.
  AxisSet added_axes_ = 0;  ///< Axes that the fact has only to exclude cells that were skipped.
  RingLoops ring_;
  Affine counter_;  ///< A ring's k.
};

}  // namespace samebits::checker
