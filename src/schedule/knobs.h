#pragma once

namespace samebits {

/// What tuning may change in a schedule. Zero leaves a choice to the generator, which also ignores
/// those that its form does not have.
struct Knobs {
  int warps = 0;   ///< In a block of a map, a row or a scan.
  int items = 0;   ///< The elements for each lane there.
  int tile = 0;    ///< A product's tile, counting from 1 among those that its form has.
  int stages = 0;  ///< The slots of a product's rings or queues.
  friend bool operator==(const Knobs&, const Knobs&) = default;
};

}  // namespace samebits
