#pragma once

#include <optional>
#include <vector>

#include "emit/ptx/frame.h"

namespace samebits::ptx {

/// The accumulator of a float's `argmax` or `argmin`: a maximum of 64-bit words that hold a key
/// above an inverted position. A thread meets its positions in rising order, so it can keep the
/// best float and where that last changed, in three instructions, and make one word at the end.
class Search {
 public:
  /// Starts one if the accumulator has that form.
  static std::optional<Search> start(Frame& frame, ValueId accumulator);

  void accumulate(Frame& frame) const;
  /// The word for each position of the accumulator.
  [[nodiscard]] std::vector<Operand> total(Frame& frame) const;

 private:
  bool match(const Frame& frame);
  bool match_key(const Frame& frame, ValueId key);
  bool match_position(const Frame& frame, ValueId inverted);

  ValueId accumulator_ = kNone;
  ValueId floats_ = kNone;  ///< Their zeros all have one sign.
  bool negates_ = false;
  ValueId pad_ = kNone;
  AxisId axis_ = kNone;
  std::vector<VariableId> folded_;  ///< The loop, and then registers by falling strides.
  Affine first_;                    ///< The thread's first position.
  Affine distance_;                 ///< From there to the current one.
  std::vector<Operand> bests_;
  std::vector<Operand> distances_;
};

}  // namespace samebits::ptx
