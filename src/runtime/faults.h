#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/backend.h"

/// Ties indices out of range to the values that they spoil, without waiting for the device.
///
/// Each launch that can fault gets the next word of a *batch*. A value carries the set of words
/// that it depends on. The launch that fills a batch waits for the device, notes which words were
/// set and recycles them, so a set has a fixed size however long the history of its value.
namespace samebits {

inline constexpr size_t kFaultBatchWords = 512;

class FaultLog;
struct FaultBatch;

/// The launches whose faults would spoil one value.
class Faults {
 public:
  /// Those of a value that is known to be spoiled.
  static Faults certain();

  /// Whether the value is known to be sound.
  [[nodiscard]] bool is_clear() const { return !is_certain_ && batch_ == nullptr; }

  /// Adds those of an operand on the same device.
  void include(const Faults& other);

  /// Whether the value is spoiled. Waits for the device if need be.
  [[nodiscard]] bool occurred() const;

 private:
  friend class FaultLog;
  std::shared_ptr<FaultBatch> batch_;
  std::bitset<kFaultBatchWords> words_;
  bool is_certain_ = false;
};

/// The fault words of one device.
class FaultLog {
 public:
  explicit FaultLog(Backend& backend) : backend_(backend) {}

  /// Launches with a fault word, and returns what the results depend on.
  Faults launch(const Executable& executable, Launch launch);

  /// The same in two halves, for launches that start together. `take_word` gives an empty Faults
  /// its word. It may be used after `finish_launch`, which is due even if the launch fails.
  uint32_t* take_word(Faults& faults);
  void finish_launch(const Faults& faults);

 private:
  friend class Faults;

  Backend& backend_;
  // Guarded by Table::faults.
  std::shared_ptr<FaultBatch> current_;
  std::vector<uint32_t*> spare_words_;
  uint64_t batch_count_ = 0;
};

}  // namespace samebits
