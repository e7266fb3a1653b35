#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/operation.h"
#include "emit/cpu/code.h"

/// All that the CPU emitter asks of an instruction set. The folder x86/ supplies it.
namespace samebits::cpu {

inline constexpr size_t kMaxLaneBits = 4;
inline constexpr size_t kMaxLanes = size_t{1} << kMaxLaneBits;
inline constexpr int64_t kMaxVectorBytes = 4 * kMaxLanes;

/// A number for each lane.
using PerLane = std::array<int64_t, kMaxLanes>;

// Scalars are 64-bit integers.

enum class Scalar : uint8_t {
  add,
  multiply,
  divide,  ///< Unsigned, by a positive number.
  bit_and,
  bit_xor,
  minimum,
  maximum,
};

enum class Comparison : uint8_t { less, greater_equal, equal, not_equal };

constexpr Comparison opposite(Comparison comparison) {
  return static_cast<Comparison>(static_cast<uint8_t>(comparison) ^ 1);
}

/// The function's two pointer arguments. This comes before any other step.
std::array<Register, 2> arguments(Code& code);
Register scalar_constant(Code& code, int64_t value);
/// `b` is a register or an immediate of any size.
Register scalar(Code& code, Scalar operation, Register a, const Operand& b);
/// `a` if `test` is at least zero and at most `most`, which is absent or a small immediate; else
/// `b`.
Register choose_within(Code& code, Register test, const Operand& most, Register a, Register b);
Register pointer_to(Code& code, const Operand& address);
Register trailing_zeros(Code& code, Register a);
/// Word `number` of an array that stays the same while the function runs.
Register fixed_word(Code& code, Register words, size_t number);
void increment(Code& code, Register variable, int32_t amount);
/// Sets the 32-bit word to 1.
void raise_flag(Code& code, Register address);
void jump(Code& code, const Operand& label);
void jump_if(Code& code, Comparison comparison, Register a, const Operand& b, const Operand& label);

/// One element for each lane. A 64-bit type has its lower lanes in part 0 and the rest in part 1,
/// and any other has part 0 alone. Narrow types are zero-extended to 32 bits.
struct Vector {
  DType dtype = DType::float32;
  std::array<Register, 2> parts;
  bool is_uniform = false;  ///< All lanes are known to be equal.

  [[nodiscard]] bool exists() const { return parts[0].exists(); }
  [[nodiscard]] size_t part_count() const { return size_of(dtype) == 8 ? 2 : 1; }
};

Vector splat(Code& code, DType dtype, Bits bits);
/// Wraps each number to the dtype. A bool is true where it is not zero.
Vector per_lane(Code& code, DType dtype, const PerLane& values);
/// The low bits of a scalar, which are zero-extended if the dtype is narrow, in every lane.
Vector broadcast(Code& code, DType dtype, Register source);
/// Lane 0 of a 64-bit type.
Register first_lane(Code& code, const Vector& source);

/// Any primitive, except that a NaN from arithmetic may be any NaN.
Vector map(Code& code, Operation operation, DType dtype, const Vector& a, const Vector& b = {},
           const Vector& c = {});
Vector canonicalize_nan(Code& code, const Vector& source);
/// Lane i takes lane `sources[i]`. Each half of the result draws on one half only.
Vector permute(Code& code, const Vector& source, const PerLane& sources);

Vector variable(Code& code, DType dtype);
void assign(Code& code, const Vector& target, const Vector& source);
void freeze(Code& code, const Vector& target);
/// Adds a * b to a variable, with one rounding.
void add_product(Code& code, const Vector& target, const Vector& a, const Vector& b);
void jump_if_any(Code& code, const Vector& mask, const Operand& label);

// Accesses need no alignment. With a mask that exists they touch only its lanes, and load zeros in
// the others.

Vector load_uniform(Code& code, DType dtype, const Operand& address);
Vector load(Code& code, DType dtype, const Operand& address, const Vector& mask = {});
/// `offsets` is int32 or int64, and counts elements.
Vector gather(Code& code, DType dtype, Register base, const Vector& offsets, const Vector& mask);
/// Starts to bring the line into the cache. No address can fault.
void prefetch(Code& code, const Operand& address);
void store_first_lane(Code& code, const Operand& address, const Vector& source);
void store(Code& code, const Operand& address, const Vector& source, const Vector& mask = {});
void scatter(Code& code, Register base, const Vector& offsets, const Vector& source,
             const Vector& mask);

/// The fewest columns that a transposing access moves.
inline constexpr size_t kShortRow = 4;

/// Lane i of result j is element j at `rows[i]`, for a 32-bit type. There are kShortRow columns, or
/// as many as lanes.
std::vector<Vector> load_columns(Code& code, DType dtype, std::span<const Operand> rows,
                                 size_t columns);
void store_columns(Code& code, std::span<const Operand> rows, std::span<const Vector> columns);

/// Position-independent functions and their constants.
struct Assembly {
  std::vector<std::byte> bytes;
  std::vector<size_t> entries;
  std::string text;  ///< Only if asked for.
};

Assembly assemble(std::span<const Code> functions, bool with_text);

}  // namespace samebits::cpu
