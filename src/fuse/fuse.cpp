#include "fuse/fuse.h"

#include "fuse/group.h"
#include "fuse/order.h"

namespace samebits {

std::vector<Fusion> fuse(const Graph& graph, const Profile& profile) {
  std::vector<Fusion> fusions;
  for (fusion::Group& group : fusion::partition(graph, profile)) {
    fusion::Lowered lowered = fusion::lower(graph, group);
    if (fusion::reshape_axes(group, std::move(lowered.indices), std::move(lowered.extents))) {
      lowered = fusion::lower(graph, group);
    }
    fusions.push_back(std::move(lowered.fusion));
  }
  return fusion::in_frugal_order(graph, std::move(fusions));
}

}  // namespace samebits
