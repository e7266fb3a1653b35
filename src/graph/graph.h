#pragma once

#include <samebits/array.h>

#include <array>
#include <cstdint>
#include <vector>

#include "base/index.h"
#include "base/operation.h"

/// Graph, the specification of a program: a pure DAG whose every bit the reference interpreter
/// defines.
namespace samebits {

using NodeId = uint32_t;

/// Only an `input` or a `constant` may have no elements, and no node has an empty operand.
enum class NodeKind : uint8_t {
  input,     ///< Row-major buffer number `payload`.
  constant,  ///< Every element has the bits `payload`.
  scalar,    ///< Every element is scalar argument number `payload`, which a plan takes at launch.
  iota,      ///< Element i of one axis is i. An integer word.
  view,      ///< The operand seen through `views[payload]`.

  // A counted loop has one more axis than its results, the *step axis*, and its body is written for
  // all steps at once. The nodes that depend on a state reach it element by element, and are never
  // stored.

  /// (initial). A value that a loop carries: at k on the step axis `payload`, its value before step
  /// k. Two states are never the same node, however equal they look.
  state,
  /// (state, next, earlier), all of one shape and step axis `payload`: `next` at k is the state at
  /// k + 1. `earlier` is the loop's previous update, or the state again for its first. No value.
  update,
  loop,  ///< (state, the loop's last update): the state after the last step.

  map,  ///< `operation` on operands of the node's own shape.
  /// Folds the last axis away with add, multiply, minimum or maximum, on words, in the order of
  /// orders.h. A float sum ends by adding +0. Float results are arithmetic, even of one element.
  reduce,
  /// Inclusive prefixes along the last axis, in Brent-Kung order, for the same operations. Float
  /// results are arithmetic, the first too. With kExclusive, each leaves out its own element.
  scan,
  /// (..., m, k) by (..., k, n) with equal leading axes, on words, in the order of orders.h, ending
  /// by adding +0. With kTensorOrder or kAnyOrder, float32 or half operands give float32.
  dot,
  /// (source, indices). The int64 indices have the node's shape. They are the coordinate on the
  /// source's axis `payload`, and a fault outside it. Its other extents are the node's, or 1.
  gather,
  /// (terms, factors), both float32, folded along the last axis by Horner's rule: from +0, each
  /// step is fma(total, factor, term). It ends by adding +0.
  decay,
};

/// The bits of the `payload` of a map, a fold or a loop.
using Marks = uint64_t;

// These change a node's meaning.
inline constexpr Marks kTensorOrder = 1;  ///< A dot in the tensor cores' arithmetic, as modelled.
inline constexpr Marks kAnyOrder = 2;     ///< A dot on the device's own tensor cores.
inline constexpr Marks kExclusive = 4;

// These only guide fusion.
inline constexpr Marks kStored = 8;   ///< A map that ends its kernel.
inline constexpr Marks kNested = 16;  ///< A decay that takes the so marked folds into its kernel.
inline constexpr Marks kStepwise = 1 << 9;  ///< A map or a loop in the body of a loop.

// These tell what the `fast` tier may rewrite, and by which rules it has.
inline constexpr Marks kSoftmax = 1 << 5;  ///< The result of a softmax over the last axis.
inline constexpr Marks kShifted = 1 << 6;  ///< That softmax's input less its maximum.
inline constexpr Marks kContracted = 1 << 7;
inline constexpr Marks kAttention = 1 << 8;

/// Element c of a view is its source's element at `coordinates(c)` where every condition is at
/// least zero, and has all bits zero elsewhere. Variable i is the view's own axis i. Where the
/// conditions hold, the coordinates lie within the source.
struct View {
  std::vector<Index> coordinates;
  std::vector<Index> conditions;
};

struct Node {
  NodeKind kind = NodeKind::constant;
  DType dtype = DType::float32;
  Tier tier = Tier::exact;
  Operation operation = Operation::add;
  uint32_t shape = 0;  ///< Position in `Graph::shapes`.
  std::array<NodeId, 3> operands{};
  uint64_t payload = 0;
  friend bool operator==(const Node&, const Node&) = default;
};

/// Operands come before their users.
struct Graph {
  std::vector<Node> nodes;
  std::vector<Shape> shapes;
  std::vector<View> views;
  std::vector<NodeId> outputs;

  [[nodiscard]] const Shape& shape_of(NodeId node) const { return shapes[nodes[node].shape]; }
};

inline int operand_count(const Node& node) {
  switch (node.kind) {
    case NodeKind::input:
    case NodeKind::constant:
    case NodeKind::scalar:
    case NodeKind::iota: return 0;
    case NodeKind::view:
    case NodeKind::state:
    case NodeKind::reduce:
    case NodeKind::scan: return 1;
    case NodeKind::dot:
    case NodeKind::gather:
    case NodeKind::loop:
    case NodeKind::decay: return 2;
    case NodeKind::update: return 3;
    case NodeKind::map: break;
  }
  return operand_count(node.operation);
}

constexpr bool takes_marks(NodeKind kind) {
  return kind >= NodeKind::loop && kind != NodeKind::gather;
}

inline bool has_mark(const Node& node, Marks marks) {
  return takes_marks(node.kind) && (node.payload & marks) != 0;
}

inline bool is_true(const Node& node) {
  return node.kind == NodeKind::constant && node.dtype == DType::bool_ && node.payload == 1;
}

/// The arithmetic of a dot, which is exact in any tier for integers and float64.
inline Tier arithmetic_of(const Node& node) {
  if (node.kind != NodeKind::dot || !has_mark(node, kTensorOrder | kAnyOrder)) return Tier::exact;
  return has_mark(node, kTensorOrder) ? Tier::tensor : Tier::fast;
}

inline int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

}  // namespace samebits
