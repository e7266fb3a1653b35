#pragma once

#include <samebits/array.h>

#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"

/// Builds pending nodes, one function for each NodeKind. This is all that operations are made of.
///
/// Callers have already told users about bad arguments: a broken rule of graph.h is an internal
/// error here. The exceptions are operands on different devices and shapes past the limits, which
/// throw errors for users. A result without elements becomes a constant.
namespace samebits::lazy {

/// A value that is compiled into kernels.
Array constant(Bits bits, DType dtype, const Shape& shape, Device device);
/// A value that is passed at launch, so that changing it makes no new plan: for users' floats.
Array scalar(Bits bits, DType dtype, const Shape& shape, Device device);
Array iota(int64_t length, DType dtype, Device device);
Array view(const Array& source, const Shape& shape, const View& view);
/// The view that keeps row-major order. Evaluating it shares the source's buffer.
Array reshape(const Array& source, const Shape& shape);
Array map(Operation operation, DType dtype, const Array& a, const Array& b = {},
          const Array& c = {});
Array reduce(Operation operation, const Array& x, Marks marks = 0);
Array scan(Operation operation, const Array& x, Marks marks = 0);
Array dot(const Array& a, const Array& b, Marks marks = 0);
Array gather(const Array& source, const Array& indices, int axis);
Array decay(const Array& terms, const Array& factors, Marks marks = 0);

/// What a node depends on that has no value yet. Bit i stands for the variables of the `build` or
/// `fold` that i others surround.
using Unknowns = uint8_t;
inline constexpr int kMaxFormulaDepth = 6;
inline constexpr Unknowns kVariables = (1 << kMaxFormulaDepth) - 1;
/// It belongs to a formula whose reads have not been guarded yet.
inline constexpr Unknowns kDraft = 1 << kMaxFormulaDepth;

Unknowns unknowns_of(const Array& x);

/// Whether it is made of weak variables and numbers alone, and so promotes as a Scalar does.
bool is_weak(const Array& x);

/// While one lives, this thread traces the function of a `build` or a `fold`.
class FormulaScope {
 public:
  /// Throws for users if too many are open.
  FormulaScope();
  ~FormulaScope();
  FormulaScope(const FormulaScope&) = delete;
  FormulaScope& operator=(const FormulaScope&) = delete;

  [[nodiscard]] Unknowns bit() const { return bit_; }
  /// Stands for an argument of the function. Evaluating what depends on it is an error, and so is
  /// building on it after the scope has ended.
  [[nodiscard]] Array variable(DType dtype, const Shape& shape, Device device,
                               bool weak = false) const;

 private:
  Unknowns bit_;
};
bool is_in_formula();

/// The error for using a variable, or what depends on one, where it has no meaning.
[[noreturn]] void refuse_escaped_value();

/// An int64 iota that is a draft, as is all that is built on it.
Array draft_iota(int64_t length, Device device);
/// It is taken to depend on `unknowns`, which are those of its whole loop.
Array state(const Array& initial, int axis, int64_t steps, Unknowns unknowns);
Array update(const Array& state, const Array& next, const Array& earlier);
Array loop(const Array& state, const Array& last_update, Marks marks = 0);

/// How an array is to be computed. One that has been is an `input`.
struct Origin {
  Node node;  ///< Without its shape, its operands or a view's payload.
  std::array<Array, 3> operands;
};
Origin origin_of(const Array& x);
/// The View of a pending view, or nothing if it is none.
std::optional<View> view_behind(const Array& x);

/// The nodes under the roots that depend on any of `unknowns`, operands first.
std::vector<Array> dependents(std::span<const Array> roots, Unknowns unknowns);

/// The same pending map with further marks. Anything else stays as it is.
Array marked(const Array& x, Marks marks);

/// The tier of the nodes that this thread builds.
Tier current_tier();

/// While one lives, this thread's long chains are not cut, which would store an intermediate.
class Uncut {
 public:
  Uncut();
  ~Uncut();
  Uncut(const Uncut&) = delete;
  Uncut& operator=(const Uncut&) = delete;
};

}  // namespace samebits::lazy
