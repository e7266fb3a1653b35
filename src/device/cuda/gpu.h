#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "device/cuda/driver.h"

namespace samebits::cuda {

/// Zero if there is no usable driver.
int gpu_count();

struct Properties {
  std::string name;
  int capability = 0;  ///< 86 for compute capability 8.6.
  int multiprocessors = 0;
  int64_t shared_bytes = 0;  ///< The most that one block can ask for.
};

/// An entry of a module, with its launch geometry.
struct Function {
  FunctionHandle handle = nullptr;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  /// It may start before the kernel ahead of it has ended, since its code waits for that.
  bool starts_early = false;
};

/// An array that the copy engine moves a box at a time, into swizzled rows of 128 bytes. The first
/// axis is contiguous. What lies outside the extents arrives as zeros.
struct TiledArray {
  static constexpr size_t kMaxRank = 5;
  const void* memory = nullptr;
  size_t element_bytes = 0;  ///< 2 or 4.
  unsigned rank = 0;
  std::array<uint64_t, kMaxRank> extents{};
  std::array<uint64_t, kMaxRank> strides{};  ///< In bytes.
  std::array<uint32_t, kMaxRank> box{};
  /// If 2, a box's rows are `box[1]` windows, which slide along axes 1 and 2 by their `steps`: from
  /// `first` to `overhang` past the last element.
  unsigned slides = 0;
  std::array<int, 2> first{};
  std::array<int, 2> overhang{};
  std::array<uint32_t, kMaxRank> steps{1, 1, 1, 1, 1};
};

/// One GPU's primary context, which other CUDA libraries in the process share, and one stream on
/// which all work runs in order. Any thread may call any member, and keeps its current context.
class Gpu {
 public:
  explicit Gpu(int ordinal);

  [[nodiscard]] const Properties& properties() const { return properties_; }

  /// Null if there is no room.
  [[nodiscard]] void* allocate(size_t bytes) const;
  /// Waits for the work under way.
  void free(void* memory) const noexcept;
  /// Zeroed host memory that kernels reach at the same address. It is never freed.
  [[nodiscard]] void* allocate_mapped(size_t bytes) const;

  void upload(void* memory, std::span<const std::byte> bytes) const;
  void download(std::span<std::byte> bytes, const void* memory) const;
  void fill_with_zeros(void* memory, size_t bytes) const;
  /// Writes the 128 bytes by which a kernel refers to the array.
  void describe(const TiledArray& array, void* map) const;
  /// The function takes one parameter, whose bytes are at `parameter`.
  void launch(const Function& function, int64_t blocks, void* parameter) const;
  void synchronize() const;
  /// Waits for the streams of other libraries too.
  void synchronize_all_streams() const;

  [[nodiscard]] StreamHandle stream() const { return stream_; }
  /// Moves to another stream, or back to its own, after the work so far.
  void use_stream(std::optional<StreamHandle> stream);
  /// Makes the later work of `waiting` wait for what `ahead` has been given.
  void order(StreamHandle ahead, StreamHandle waiting) const;

 private:
  friend class Module;
  friend class LaunchGraph;
  class Current;

  /// Runs `release` once the work under way has ended. If the driver has failed, has shut down or
  /// was left behind by a fork, there is nothing to release and nobody to tell.
  template <typename Release>
  void release_when_idle(Release release) const noexcept;

  Properties properties_;
  std::shared_ptr<OpaqueContext> context_;
  std::shared_ptr<OpaqueStream> own_stream_;
  std::atomic<StreamHandle> stream_ = nullptr;
};

/// PTX that the driver has compiled. Destroying it waits for the work under way. It is loaded as a
/// library, since threads can compile those at the same time, and plain modules only in turn.
class Module {
 public:
  Module(std::shared_ptr<const Gpu> gpu, const std::string& ptx);
  ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  [[nodiscard]] Function function(const std::string& name, int64_t threads, int64_t shared_bytes,
                                  bool starts_early) const;

 private:
  std::shared_ptr<const Gpu> gpu_;
  /// The driver may compile the library again for another context, and use these three then.
  std::array<char, 2048> log_{};
  std::array<int, 2> options_{};
  std::array<void*, 2> values_{};
  LibraryHandle library_ = nullptr;
  ModuleHandle handle_ = nullptr;
};

/// A chain of launches that the driver starts as one. Destroying it waits for the work under way.
class LaunchGraph {
 public:
  explicit LaunchGraph(std::shared_ptr<const Gpu> gpu);
  ~LaunchGraph();
  LaunchGraph(const LaunchGraph&) = delete;
  LaunchGraph& operator=(const LaunchGraph&) = delete;

  // Nodes are added before the first launch.
  void add_zero_fill(void* memory, size_t bytes);
  NodeHandle add_launch(const Function& function, int64_t blocks, void* parameter);
  /// Changes a node's parameter for the launches to come.
  void update(NodeHandle node, const Function& function, int64_t blocks, void* parameter);
  void launch();

 private:
  std::shared_ptr<const Gpu> gpu_;
  GraphHandle graph_ = nullptr;
  NodeHandle last_ = nullptr;
  bool ends_in_launch_ = false;
  InstanceHandle instance_ = nullptr;
};

}  // namespace samebits::cuda
