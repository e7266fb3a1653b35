#pragma once

#include <array>
#include <vector>

#include "prove/smt.h"
#include "tile/tile.h"

namespace samebits::proving {

/// One term of 64 bits for each axis of a Nest.
using Coordinates = std::vector<smt::Term>;

/// Which invocation stores which elements of an output, as a map kernel's Tile program has it. No
/// proof rests on these: a wrong hint only makes it slow or unknown.
class Hints {
 public:
  Hints(const Kernel& kernel, uint32_t output);

  /// The block and the thread.
  [[nodiscard]] std::array<smt::Term, 2> writer_of(const Coordinates& point) const;
  /// Some may lie outside the output.
  [[nodiscard]] std::vector<Coordinates> points_of(smt::Term block, smt::Term thread) const;

 private:
  /// What a variable's step is worth in the block's or the thread's number.
  struct Digit {
    VariableId variable;
    int64_t step;
    int64_t extent;
    bool is_of_block;
  };

  const Stage& stage_;
  Point point_;
  std::vector<Digit> digits_;
};

}  // namespace samebits::proving
