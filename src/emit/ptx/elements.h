#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/operation.h"
#include "emit/ptx/code.h"

/// How elements lie in registers, and how they move between registers, lanes and memory.
namespace samebits::ptx {

/// One element of one thread. A narrow element stays where a vector load or a conversion left it,
/// in a 32-bit register whose other bits are arbitrary. A bool is such a byte, or a condition.
struct Element {
  Operand name;
  int shift = 0;  ///< The position of its lowest bit.
  bool is_condition = false;
};

inline Element from_condition(Operand condition) { return {std::move(condition), 0, true}; }

constexpr Width width_of(DType dtype) { return size_of(dtype) == 8 ? Width::b64 : Width::b32; }
constexpr int bits_of(DType dtype) { return 8 * static_cast<int>(size_of(dtype)); }
constexpr int64_t bytes_of(DType dtype) { return static_cast<int64_t>(size_of(dtype)); }

Element constant(Code& code, DType dtype, Bits bits);

/// Up to 32 bits of elements side by side, from bit 0 of one register.
Operand pack(Code& code, DType dtype, std::span<const Element> elements);

Operand as_condition(Code& code, const Element& element);
/// The element in a register of bits, where a condition becomes 0 or 1.
Element as_bits(Code& code, const Element& element);

Element select(Code& code, DType dtype, const Operand& condition, const Element& yes,
               const Element& no);

/// `mode` is "bfly" or "idx". The whole warp must take part.
Element shuffle(Code& code, DType dtype, std::string_view mode, const Element& element,
                std::string_view lane);

/// A contiguous run of elements in memory: a power of two of them, of at most 16 bytes, and aligned
/// to its size.
struct Run {
  std::string_view space;  ///< What follows "ld." or "st.".
  Address address;
  DType dtype = DType::float32;
  Operand condition = kAlways;
};

inline constexpr int64_t kMaxRunBytes = 16;

/// Zero bits where the condition fails.
std::vector<Element> load_run(Code& code, const Run& run, size_t count);
void store_run(Code& code, const Run& run, std::span<const Element> elements);

}  // namespace samebits::ptx
