#pragma once

#include <samebits/array.h>

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "graph/lazy.h"

/// The nodes behind Arrays. A node is *pending* until an evaluation gives it a Storage; it then
/// becomes an `input` and lets go of its operands.
namespace samebits {

/// Device memory, which only the runtime looks into.
class Storage;
using Buffer = std::shared_ptr<const Storage>;

struct ArrayAccess {
  static uint32_t id(const Array& array) { return array.id_; }
  /// Takes over one reference to the node.
  static Array adopt(uint32_t id) {
    Array array;
    array.id_ = id;
    return array;
  }
};

struct DeviceAccess {
  static constexpr uint8_t id(Device device) { return device.id_; }
  static constexpr Device from_id(uint8_t id) { return Device(id); }
};

namespace lazy {

/// The most elements that an array may have, not counting axes of extent zero.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

/// A chain of pending nodes is evaluated when it reaches this length, or about twice this length if
/// it offers only large elementwise results to store.
inline constexpr int kMaxDepth = 4096;

/// Throws for users unless an array may have this shape.
void check_shape(const Shape& shape);

/// An array whose row-major elements are in `buffer`. It has at least one.
Array stored(Buffer buffer, DType dtype, const Shape& shape, Device device);

/// Stands for an argument of a traced function. Evaluating what depends on it is an error.
Array placeholder(DType dtype, const Shape& shape, Device device);

/// The array's row-major elements, or null if it is pending or empty.
Buffer buffer_of(const Array& array);

/// Names the function that cuts long chains by evaluating their last node.
void set_evaluator(void (*evaluate)(const Array&));

/// Makes any float64 node on the device an error.
void refuse_float64(Device device);

/// While one lives, this thread's nodes belong to a trace, and chains are not cut.
class TraceScope {
 public:
  TraceScope();
  ~TraceScope();
  TraceScope(const TraceScope&) = delete;
  TraceScope& operator=(const TraceScope&) = delete;
};
bool is_tracing();

// The rest is for src/graph alone.

/// A shape or an encoded view, shared by the nodes that use it and freed with the last of them.
struct Interned {
  std::vector<int64_t> words;
  mutable uint32_t references = 0;
  mutable uint32_t visit = 0;  ///< Scratch for a walk.
};

/// `dtype`, `device`, `unknowns` and `shape` never change. The rest is guarded by Table::nodes.
struct alignas(64) LazyNode {
  std::atomic<uint32_t> references = 0;  ///< From Arrays and from pending nodes.
  uint32_t visit = 0;  ///< Scratch for a walk; the next node of a list of dead ones.
  std::array<uint32_t, 3> operands{};  ///< Then zeros.
  uint16_t depth = 0;                  ///< At least the longest chain of operands below.
  NodeKind kind = NodeKind::constant;
  DType dtype = DType::float32;
  Tier tier = Tier::exact;
  Operation operation = Operation::add;
  uint8_t device = 0;
  Unknowns unknowns = 0;
  bool is_weak = false;
  bool is_reshape : 1 = false;
  bool is_traced : 1 = false;     ///< It depends on a placeholder.
  bool is_in_trace : 1 = false;   ///< It was built under a TraceScope.
  bool is_stepwise : 1 = false;   ///< It lies in the body of a loop.
  bool was_computed : 1 = false;  ///< An evaluation has computed it without storing it.
  const Interned* shape = nullptr;
  union {
    uint64_t payload = 0;  ///< Bits, marks, or an axis.
    const Interned* view;  ///< Of a view that is not a reshape.
  };
  Buffer buffer;
};

LazyNode& node_at(uint32_t id);

/// Throws for users if the array holds no value.
uint32_t id_of(const Array& array);

/// A new handle to a node that something else keeps alive.
Array handle_to(uint32_t id);

/// What `add_node` needs. A node without a `shape` takes that of its first operand.
struct NodeRequest {
  NodeKind kind = NodeKind::constant;
  DType dtype = DType::float32;
  Device device;
  const Shape* shape = nullptr;
  Operation operation = Operation::add;
  std::array<uint32_t, 3> operands{};
  uint64_t payload = 0;
  std::span<const int64_t> view;  ///< Empty for a reshape.
  Unknowns unknowns = 0;          ///< Besides those of the operands.
  bool is_weak = false;
};
Array add_node(const NodeRequest& request, Buffer buffer = nullptr);

/// Throws for users if the node depends on a variable.
void require_known(const LazyNode& node);

/// The source of a pending reshape, else the node itself. Needs Table::nodes.
uint32_t without_reshape(uint32_t id);

/// Recomputes `depth` from the operands'. Needs Table::nodes.
void update_depth(LazyNode& node);

/// Gives a pending node its value, and moves its operands to `dropped`, which has room for them and
/// must outlive the lock. Needs Table::nodes.
void settle(LazyNode& node, const Buffer& buffer, std::vector<Array>& dropped);

/// How many nodes, and how many shapes and views, are alive.
struct Census {
  int64_t nodes = 0;
  int64_t interned = 0;
};
Census census();

}  // namespace lazy
}  // namespace samebits
