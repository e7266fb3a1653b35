#pragma once

#include <samebits/ops.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

/// Products and norms. Each contraction is a `matmul`, with its order, its tiers and its speed.
namespace samebits {

/// Contracts the last `count` axes of `a` with the first of `b`.
Array tensordot(const Array& a, const Array& b, int count = 2);
/// Contracts axes in pairs. They flatten in the order given.
Array tensordot(const Array& a, const Array& b, const std::vector<int>& a_axes,
                const std::vector<int>& b_axes);

/// Contracts one axis of `conj(a)` and `b`, and broadcasts the others.
Array vecdot(const Array& a, const Array& b, int axis = -1);

/// NumPy's `einsum`, such as `einsum("...ij,...jk->...ik", {a, b})`. Operands are multiplied in
/// pairs, in an order that follows from the subscripts and never from the extents.
Array einsum(std::string_view subscripts, const std::vector<Array>& operands);

namespace linalg {

using samebits::matmul;
using samebits::matrix_transpose;
using samebits::tensordot;
using samebits::vecdot;

/// Of vectors of three elements along `axis`. The other axes broadcast.
Array cross(const Array& a, const Array& b, int axis = -1);
/// Of two arrays of one axis.
Array outer(const Array& a, const Array& b);

/// A view of a diagonal of the last two axes, which is above the main one when `offset` is
/// positive.
Array diagonal(const Array& x, int64_t offset = 0);
Array trace(const Array& x, int64_t offset = 0, std::optional<DType> dtype = {});

/// By repeated squaring. A negative power of a singular matrix is not finite, and one of integers
/// is float32.
Array matrix_power(const Array& x, int64_t exponent);

/// `sum(abs(x) ** order) ** (1 / order)`. Order 0 counts what is not zero, and an infinite order
/// takes the extreme. Integers give float32.
Array vector_norm(const Array& x, const Axes& axes = {}, bool keepdims = false, double order = 2);

/// Of the last two axes: Frobenius's norm by default. Orders 1, 2 and inf take the largest sum of a
/// column, singular value and sum of a row, and their negatives the smallest.
Array matrix_norm(const Array& x, bool keepdims = false, std::optional<double> order = {});
/// The sum of the singular values: Python's `matrix_norm(x, ord="nuc")`.
Array nuclear_norm(const Array& x, bool keepdims = false);

}  // namespace linalg
}  // namespace samebits
