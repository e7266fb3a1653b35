#pragma once

#include <mpfr.h>
#include <samebits/ops.h>

#include <cstdint>
#include <functional>
#include <vector>

/// The functions that have too many arguments to try them all, against MPFR.
namespace samebits {

/// A unary function ignores its second argument.
struct Sampled {
  const char* name;
  DType dtype;
  std::function<Array(const Array&, const Array&)> ours;
  std::function<void(mpfr_ptr, mpfr_srcptr, mpfr_srcptr)> exact;
  double bound;
  /// If it is set, the error counts in the last place of this where that is the greater.
  double (*scale)(double, double) = nullptr;
};

std::vector<Sampled> sampled_functions();

/// Prints the worst error on the special values and on `count` seeded arguments.
bool keeps_bound_on_samples(const Sampled& function, uint64_t count);

}  // namespace samebits
