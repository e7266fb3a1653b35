#pragma once

#include <cfenv>
#include <cstddef>
#include <cstdint>

#include "base/operation.h"

/// The primitives of operation.h on runs of elements, for both interpreters. Runs are untyped, and
/// aligned to their elements.
namespace samebits::interp {

/// Rounds to nearest, keeps subnormals and masks traps on this thread until the end of the scope.
/// The primitives are right only within one.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
  std::fenv_t saved_{};
};

/// Sets result[i] from a[i], b[i] and c[i]. Operands that the operation lacks may be null. The
/// result may take the place of an operand of its own dtype.
using MapFunction = void (*)(void* result, const void* a, const void* b, const void* c,
                             size_t count);

/// `operand` is the dtype of the last operand. The primitive must be defined.
MapFunction map_function(Operation operation, DType result, DType operand);

/// a[i] * b[i] + c[i] on words: one fma for floats.
MapFunction multiply_add_function(DType dtype);

/// The same with a[0] for every i.
MapFunction scale_add_function(DType dtype);

/// Sets `count` elements of `size` bytes to the low bytes of `bits`.
void fill(void* result, size_t size, Bits bits, size_t count);

/// Sets result[i] to source[i * stride].
void copy_strided(void* result, size_t size, const void* source, int64_t stride, size_t count);

/// Sets result[i] to source[offsets[i]].
void copy_indexed(void* result, size_t size, const void* source, const int64_t* offsets,
                  size_t count);

Bits read_element(const void* elements, size_t size, int64_t index);
void write_element(void* elements, size_t size, int64_t index, Bits bits);

}  // namespace samebits::interp
