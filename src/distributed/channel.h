#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace samebits::distributed {

/// What a rank tells the others as its process ends.
inline constexpr std::string_view kFarewell = "exit";

/// Bytes between the ranks of one MPI communicator. MPI is loaded at run time, and a lone rank
/// never calls it.
class Channel {
 public:
  /// An integer in MPICH's ABI, and a pointer in Open MPI's.
  using Handle = uintptr_t;

  static std::shared_ptr<Channel> world();
  static std::shared_ptr<Channel> from_fortran(int handle);

  Channel() = default;
  /// Duplicates the communicator, so that no message meets one of the caller's.
  explicit Channel(Handle communicator);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  /// Each rank's text.
  [[nodiscard]] std::vector<std::string> share(std::string_view text) const;

  struct Message {
    int rank = 0;
    std::span<std::byte> bytes;
  };
  /// Messages between two ranks are matched in order, and have the same sizes at both ends.
  void exchange(std::span<const Message> sent, std::span<const Message> received) const;

  int64_t bytes_sent = 0;
  /// From the ranks' agreement to the end of its messages. If a rank fails then, they are out of
  /// step.
  bool is_busy = false;

 private:
  Handle communicator_ = 0;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace samebits::distributed
