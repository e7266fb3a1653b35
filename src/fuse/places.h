#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "algebra/index.h"
#include "graph/graph.h"
#include "tile/nest.h"

namespace samebits::fusion {

/// Where a kernel needs a node: its coordinates as functions of the kernel's axes, and the
/// conditions of the views on the way there. Variables below kMaxAxes are axes; the others are
/// gathered indices.
struct Place {
  std::vector<Index> coordinates;
  std::vector<Index> guard;
};

using PlaceId = uint32_t;

/// A place as the source of a view sees it.
struct ThroughView {
  PlaceId source = 0;
  std::vector<Index> conditions;  ///< The view's own, but for those that always hold.
  bool never = false;             ///< Some condition never holds.
};

/// The axes of one kernel, and its places, each kept once.
class Places {
 public:
  AxisId add_axis(int64_t extent);
  /// A new variable that stands for a gathered index.
  Index add_gathered(int64_t extent);

  [[nodiscard]] algebra::Extents extents() const { return extents_; }
  [[nodiscard]] uint32_t axis_count() const { return axis_count_; }
  /// The number of points in the box over the axes.
  [[nodiscard]] int64_t volume(AxisSet axes) const;
  /// The coordinate that runs along an axis, which is 0 if there is only one.
  [[nodiscard]] Index along(AxisId axis) const;

  PlaceId intern(Place place);
  [[nodiscard]] const Place& operator[](PlaceId id) const { return *places_[id]; }

  ThroughView through(const View& view, PlaceId place);
  /// The place at which a fold that runs along `axis` needs its operand.
  PlaceId folded_operand(const Graph& graph, const Node& fold, int operand, PlaceId place,
                         AxisId axis);
  PlaceId gather_source(const Graph& graph, const Node& gather, PlaceId place, Index gathered);
  /// The place of the body of a loop whose results are at `place`, and whose steps `axis` counts.
  PlaceId loop_body(const Node& state, PlaceId place, AxisId axis);

 private:
  struct Less {
    bool operator()(const Place& a, const Place& b) const;
  };

  std::vector<int64_t> extents_ = std::vector<int64_t>(kMaxAxes, 1);
  uint32_t axis_count_ = 0;
  std::map<Place, PlaceId, Less> ids_;
  std::vector<const Place*> places_;
};

AxisSet axes_of(const Index& index);
AxisSet axes_of(const std::vector<Index>& indices);
int quotient_count(const std::vector<Index>& indices);

/// The length of the axis that a fold runs along.
inline int64_t folded_extent(const Graph& graph, const Node& fold) {
  return graph.shape_of(fold.operands[0]).back();
}

inline bool is_fold(const Node& node) {
  return node.kind > NodeKind::map && node.kind != NodeKind::gather;
}

}  // namespace samebits::fusion
