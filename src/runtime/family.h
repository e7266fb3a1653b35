#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tile/nest.h"

/// Decides which sizes become parameters. A *family* is all the Nests that differ in sizes alone.
/// Nothing here is trusted: `bind` holds each launch to its kernel's assumptions.
namespace samebits {

/// A guard that pins an axis to one position is two conditions, but at either end of the axis one
/// of them always holds and is left out. This puts it back, so that all positions are one family.
void complete_pins(Nest& nest);

/// The Nest with its sizes blanked. A stride of 1 is structure, and stays.
Nest family_key(Nest nest);

struct HashNest {
  size_t operator()(const Nest& nest) const;
};

/// The sizes that one kernel of a family takes, in the order of `for_each_size`.
struct Pattern {
  std::vector<Parameter> ranges;  ///< A range of one value is compiled in.
  std::vector<uint32_t> leaders;  ///< The first size that always equals this one.

  [[nodiscard]] size_t parameter_count() const;
};

/// A Nest that needs a kernel.
struct Request {
  std::vector<int64_t> sizes;
  Pattern widest;  ///< The most general kernel that would still be fast enough.
};

/// Whether a kernel takes the request's sizes, and assumes at least as much as it asks.
bool serves(const Pattern& pattern, const Request& request);

/// A Nest of the family, with the pattern's parameters in place of its sizes.
Nest with_parameters(Nest nest, const Pattern& pattern);

/// What the sizes of one family have been so far.
class SizeHistory {
 public:
  /// Records a Nest without parameters. A size that has ever differed is a parameter from then on.
  /// With `fixes_steps` the counts of `fold`s stay compiled in: their ranges would multiply to more
  /// iterations than a device with a cap allows.
  Request observe(const Nest& nest, bool fixes_steps = false);

 private:
  struct Record {
    int64_t first = 0;
    int64_t alignment = 0;  ///< The largest power of two, up to 16, that divided every value.
    uint32_t leader = 0;
    bool has_differed = false;
  };
  std::vector<Record> records_;
};

}  // namespace samebits
