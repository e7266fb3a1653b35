#pragma once

#include <samebits/array.h>

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

/// Collectives on MPI, which only moves bytes, through host memory.
///
/// Every rank of a communicator makes the same calls in the same order, one at a time. If ranks
/// disagree on the call, a shape or a dtype, or if one fails or exits, all the others throw.
namespace samebits::distributed {

class Channel;

class Communicator {
 public:
  /// All the processes that `mpirun` or `srun` has started. The first call loads and initialises
  /// MPI. A process that was started alone is the only rank, and needs no MPI.
  static Communicator world();
  /// A duplicate of the caller's own, given by `MPI_Comm_c2f`. All its ranks make this call.
  static Communicator from_handle(int handle);

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  /// How many bytes of arrays this rank has sent.
  [[nodiscard]] int64_t bytes_sent() const;

  /// The root's arrays. The other ranks pass arrays of the same shapes and dtypes.
  [[nodiscard]] std::vector<Array> broadcast(const std::vector<Array>& arrays, int root = 0) const;

  /// Each array of all the ranks, stacked along a new first axis.
  [[nodiscard]] std::vector<Array> all_gather(const std::vector<Array>& arrays) const;

  /// The sums over all shards, which are numbered from 0 and held by one rank each. They are added
  /// in a binary tree over neighbouring numbers, so the bits do not depend on who holds which.
  [[nodiscard]] std::vector<Array> sum_shards(
      const std::map<int64_t, std::vector<Array>>& shards) const;

  /// This rank's even share of `count` shards: neighbours, which add up before they are sent.
  [[nodiscard]] std::vector<int64_t> own_shards(int64_t count) const;

 private:
  explicit Communicator(std::shared_ptr<Channel> channel);
  std::shared_ptr<Channel> channel_;
};

}  // namespace samebits::distributed
