#pragma once

#include "schedule/filling.h"
#include "schedule/fragments.h"

namespace samebits::scheduling {

struct QueueShape {
  TileSide own;
  int64_t depth_span = 0;  ///< Along the contracted axis.
  int slots = 2;
  bool as_matrix = true;    ///< The tensor cores read it, and not the threads.
  bool in_cluster = false;  ///< Both blocks of a cluster need the same tiles.
};

/// The tiles of one factor, on their way from the producer to the tensor cores: in swizzled rows of
/// 128 bytes along the side on which the factor is contiguous.
class Queue {
 public:
  Queue(StageBuilder& builder, ExpressionId dot, ExpressionId factor, QueueShape shape);

  /// The tile that holds the point, from `acquire` to `await`.
  void pass(const Point& point);
  void release();
  /// For `on_tensor_cores`.
  [[nodiscard]] Side side() const;

  /// Whether the factor's tiles are contiguous along the contracted axis, if they may choose.
  static bool runs_along_depth(const Analysis& analysis, ExpressionId dot, ExpressionId factor,
                               AxisId own);

 private:
  [[nodiscard]] std::vector<Affine> cell_at(const Point& point) const;
  void fetch(Point point);

  StageBuilder& builder_;
  ExpressionId dot_;
  ExpressionId factor_;
  QueueShape shape_;
  int64_t row_;  ///< Elements in 128 bytes.
  TileSide inner_;
  TileSide outer_;
  bool is_fetched_;
  uint32_t region_;
};

}  // namespace samebits::scheduling
