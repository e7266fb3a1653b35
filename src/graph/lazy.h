#pragma once

#include <samebits/array.h>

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

/// How an array is to be computed. One that has been is an `input`.
struct Origin {
  Node node;  ///< Without its shape, its operands or a view's payload.
  std::array<Array, 3> operands;
};
Origin origin_of(const Array& x);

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
