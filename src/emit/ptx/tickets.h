#pragma once

#include "emit/ptx/frame.h"
#include "emit/ptx/subtrees.h"

namespace samebits::ptx {

struct Prefixes {
  Operand inclusive;
  Operand exclusive;
};

/// What the blocks of a ticketed stage do together.
class Tickets {
 public:
  explicit Tickets(Frame& frame) : frame_(frame), code_(frame.code) {}

  /// The block's number, which is the count of those that started before it.
  Operand take();

  /// The Brent-Kung prefixes of each block's `value` over the innermost grid variable, in one pass.
  ///
  /// The cell of block k holds the total of the aligned subtree of lowbit(k + 1) values that ends
  /// at k. So the values before k are covered by one cell for each set bit of k, and lane i of the
  /// first warp polls the one for bit i. Those of k's trailing ones complete its own subtree, which
  /// it publishes before it waits for the others. A flag travels in the same word as the data, so
  /// no fence is needed.
  Prefixes prefix(const Instruction& instruction, const Operand& value);

 private:
  Address next_exchange();
  Address cell_of(const Operand& ticket);
  void publish(Fold fold, const Operand& value);
  void poll(Fold fold, const Address& cell, const Operand& found, const Operand& pending,
            const Operand& lanes);
  Operand fold_lanes(Fold fold, const Operand& start, const Operand& values, const Operand& lanes,
                     bool descending);
  Prefixes look_back(Fold fold, const Operand& digit, const Operand& value);

  Frame& frame_;
  Code& code_;
  Operand ticket_;
  int exchanges_ = 0;
  int64_t cell_offset_ = kFirstCellOffset;
};

}  // namespace samebits::ptx
