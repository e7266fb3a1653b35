#pragma once

#include <span>
#include <vector>

#include "emit/wgsl/frame.h"
#include "emit/wgsl/wgsl.h"

namespace samebits::wgsl {

/// A stage's accesses.
///
/// A buffer is an array of the shortest run with which the stage accesses it, and at least of
/// words. Narrow elements are packed. A thread that stores a run of whole words owns them;
/// otherwise it changes its own bits of a word with an atomic XOR, which no neighbour's can
/// disturb. In a region each cell has a word or two to itself.
class Memory {
 public:
  Memory(Frame& frame, const Placement& placement);

  void load(ValueId id);
  void store(ValueId id);
  void read(ValueId id);
  void write(ValueId id);
  void raise_fault(const Name& condition);

  /// Declares the buffers that were accessed.
  std::vector<Binding> bind();

 private:
  struct Buffer {
    uint32_t windows = 1;
    int64_t unit_bytes = 16;
    bool is_atomic = false;
    bool is_used = false;
    bool is_written = false;
    uint32_t pack = kNone;  ///< The buffer that holds it, from word `first` on.
    int64_t first = 0;
  };

  /// Calls `access` with the unit's place, in a branch for each window.
  void at_unit(uint32_t buffer, const Name& unit,
               const std::function<void(const std::string&)>& access);
  Name unit_of(uint32_t buffer, const Name& element, int64_t element_bytes, int64_t further = 0);
  std::vector<Name> load_words(uint32_t buffer, const Name& element, int64_t element_bytes,
                               int64_t bytes);
  void store_words(uint32_t buffer, const Name& element, int64_t element_bytes,
                   const std::vector<Name>& words);
  Name cell_of(ValueId id);
  Name shared_region(uint32_t region);

  Frame& frame_;
  Code& code_;
  std::vector<Buffer> buffers_;
  uint32_t scratch_;
  std::vector<int64_t> scratch_offsets_;
};

}  // namespace samebits::wgsl
