#pragma once

#include <functional>

#include "emit/ptx/frame.h"

namespace samebits::ptx {

/// In a loop with two multiplications by warpgroups, the *ending* runs from the second one's
/// `retire` to the loop's `end`. It moves into the next iteration: the `retire` to just before the
/// first multiplication, and the rest to just after it. The last iteration's follows the loop. So
/// the loop's own work and the ending's arithmetic run beside the tensor cores.
///
/// The ending computes from copies of its operands, into accumulators that nothing else in the loop
/// reads. A slot that it releases is awaited again only after the first multiplication.
class Rotation {
 public:
  using Emit = std::function<void(ValueId)>;

  explicit Rotation(Frame& frame);

  [[nodiscard]] bool rotates() const { return rotates_; }
  /// Emits the consumers' instructions from `id` on, one at least. Returns the last.
  ValueId emit_from(ValueId id, const Emit& emit);

 private:
  [[nodiscard]] bool can_move() const;
  void emit_host(const Emit& emit);
  void emit_ending(const Emit& emit);
  /// Returns the tests among them, which are computed again.
  std::vector<ValueId> copy_operands();

  Frame& frame_;
  ValueId loop_ = kNone;
  ValueId host_ = kNone;  ///< The first `multiply`.
  ValueId ending_ = kNone;
  ValueId end_ = kNone;
  bool rotates_ = false;
  Operand is_due_;   ///< A variable: whether an iteration has left its ending.
  Operand moved_;    ///< The label of the ending within the loop.
  Operand resumed_;  ///< That of what follows the host's `retire`.
};

}  // namespace samebits::ptx
