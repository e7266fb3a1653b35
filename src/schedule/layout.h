#pragma once

#include <span>
#include <vector>

#include "schedule/analysis.h"
#include "tile/tile.h"

namespace samebits::scheduling {

/// One digit of a coordinate, and the part of the machine that counts it.
struct Digit {
  VariableKind kind = VariableKind::unrolled;
  int64_t extent = 2;
  int64_t stride = 1;
  int bit = 0;  ///< Which lane, warp or cluster bit.
  VariableId variable =
      kNone;  ///< Set by the stage. A loop gets a new one each time that it opens.
};

using Digits = std::vector<Digit>;

constexpr bool is_hardware_bit(VariableKind kind) {
  return kind == VariableKind::lane || kind == VariableKind::warp || kind == VariableKind::cluster;
}

/// Writes each axis as a mixed radix of digits, from the lowest up.
class Layout {
 public:
  explicit Layout(const Analysis& analysis)
      : digits(analysis.nest.axes.size()), analysis_(&analysis) {}

  std::vector<Digits> digits;

  /// The coordinates that an axis's digits reach so far.
  [[nodiscard]] int64_t span(AxisId axis) const;
  /// How many of those coordinates one block has.
  [[nodiscard]] int64_t in_block(AxisId axis) const;
  /// How many spans cover the axis at its longest, and the bits that it takes to count them.
  [[nodiscard]] int64_t remaining(AxisId axis) const;
  [[nodiscard]] int remaining_bits(AxisId axis) const { return bits_for(remaining(axis)); }
  /// The spans that cover the parallel axes at their typical extents.
  [[nodiscard]] double parallel_tiles() const;
  /// The lane, warp or cluster bits that have been given out.
  [[nodiscard]] int used_bits(VariableKind kind) const;
  [[nodiscard]] int free_lanes() const {
    return bits_for(analysis_->profile.lanes) - used_bits(VariableKind::lane);
  }

  /// Adds a register, loop or grid digit, unless its extent is 1.
  void add(AxisId axis, VariableKind kind, int64_t extent);
  /// Adds these bits, however short the axis. Other axes may use the same lanes and warps.
  void add_digits(AxisId axis, std::span<const Variable> bits);
  /// Adds up to `count` binary digits, stopping once the axis is covered. Returns how many are
  /// left.
  int add_bits(AxisId axis, VariableKind kind, int count);
  /// Gives each bit to the first of the axes that it does not pad much, else to the one that it
  /// pads least. Returns how many are left once all are covered.
  int spread_bits(std::span<const AxisId> axes, VariableKind kind, int count);
  /// Gives a CPU's lanes to one axis, however short: an access is a vector along one axis only.
  void add_simd_lanes(AxisId axis);
  /// Covers what remains of the parallel axes with the grid.
  void add_grid();

 private:
  void add_bit(AxisId axis, VariableKind kind);
  const Analysis* analysis_;
};

/// Adds `coefficient * variable`.
void add_term(Affine& affine, VariableId variable, int64_t coefficient);

/// The part of a coordinate that falls within one digit, counted in that digit's strides.
Affine part_within(const Affine& coordinate, const Digit& digit);

/// Drops the digits below `span`.
void round_down(Affine& coordinate, int64_t span);

/// The sum of the digits that have variables.
Affine coordinate_of(const Digits& digits);

}  // namespace samebits::scheduling
