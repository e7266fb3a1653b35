#pragma once

#include "schedule/builder.h"

namespace samebits::scheduling {

/// One side of a tile. An axis that the tile lacks is kNone, with a span of 1.
struct TileSide {
  AxisId axis = kNone;
  int64_t span = 1;
};

/// How threads move a factor's tiles into a region: a vector along the inner side for each, threads
/// next, then more registers.
class Filling {
 public:
  /// The lanes take part, and the lowest `warp_bits`.
  Filling(StageBuilder& builder, ExpressionId dot, ExpressionId source, TileSide inner,
          TileSide outer, int warp_bits);

  /// The threads' point within the tile that holds `point`.
  [[nodiscard]] Point within_tile_of(Point point) const;
  /// By asynchronous copies if the source is a plain load, else through registers.
  void fill(uint32_t region, const Point& point, std::vector<Affine> cell) const;

 private:
  [[nodiscard]] bool is_plain_load() const;

  StageBuilder& builder_;
  ExpressionId dot_;
  ExpressionId source_;
  std::array<TileSide, 2> sides_;
  std::array<Affine, 2> within_;
};

}  // namespace samebits::scheduling
