#include "emit/ptx/elements.h"

#include <fmt/core.h>

#include <algorithm>

namespace samebits::ptx {
namespace {

size_t elements_per_register(DType dtype) { return std::max<size_t>(1, 4 / size_of(dtype)); }

/// "ld.global.v4.b32", "st.shared.u16".
std::string access_opcode(std::string_view verb, const Run& run, size_t count) {
  const size_t bits = count * bits_of(run.dtype);
  if (bits < 32) return fmt::format("{}.{}.u{}", verb, run.space, bits);
  const size_t registers = count / elements_per_register(run.dtype);
  const std::string vector = registers == 1 ? "" : fmt::format(".v{}", registers);
  return fmt::format("{}.{}{}.b{}", verb, run.space, vector, bits / registers);
}

}  // namespace

Operand pack(Code& code, DType dtype, std::span<const Element> elements) {
  const int bytes = static_cast<int>(size_of(dtype));
  constexpr int kInPlace = 0x3210;  // `prmt` takes a nibble for each byte: 0-3 from a, 4-7 from b.
  const Element first = as_bits(code, elements[0]);
  Operand word = first.name;
  if (first.shift != 0 && elements.size() == 1)
    return code.pure(Width::b32, "shr.b32", {word, immediate(first.shift)});
  for (int i = 1; i < std::ssize(elements); ++i) {
    const Element next = as_bits(code, elements[i]);
    const int moved = i == 1 ? first.shift / 8 : 0;  // The first `prmt` brings the first down.
    if (moved == 0 && next.name == word && next.shift == 8 * bytes * i) continue;
    int selector = kInPlace + (moved * (bytes == 2 ? 0x11 : 1));
    for (int byte = 0; byte < bytes; ++byte) {
      const int nibble = 4 * ((bytes * i) + byte);
      selector = (selector & ~(0xF << nibble)) | ((4 + (next.shift / 8) + byte) << nibble);
    }
    word = code.pure(Width::b32, "prmt.b32", {word, next.name, immediate(selector)});
  }
  return word;
}

Element constant(Code& code, DType dtype, Bits bits) {
  if (dtype == DType::bool_) return from_condition(bits != 0 ? kAlways : kNever);
  const Width width = width_of(dtype);
  return {code.copy(width, immediate(static_cast<int64_t>(bits), width))};
}

Operand as_condition(Code& code, const Element& element) {
  if (element.is_condition) return element.name;
  return code.has_bits(Width::b32, element.name, int64_t{1} << element.shift);
}

Element as_bits(Code& code, const Element& element) {
  if (!element.is_condition) return element;
  if (element.name == kAlways || element.name == kNever) {
    return constant(code, DType::uint8, element.name == kAlways ? 1 : 0);
  }
  return {code.select(Width::b32, element.name, "1", "0")};
}

Element select(Code& code, DType dtype, const Operand& condition, const Element& yes,
               const Element& no) {
  if (dtype == DType::bool_) {
    const Operand first = as_condition(code, yes);
    return from_condition(code.select(Width::predicate, condition, first, as_condition(code, no)));
  }
  if (yes.shift == no.shift) {
    return {code.select(width_of(dtype), condition, yes.name, no.name), yes.shift};
  }
  const Operand first = pack(code, dtype, {&yes, 1});
  return {code.select(Width::b32, condition, first, pack(code, dtype, {&no, 1}))};
}

Element shuffle(Code& code, DType dtype, std::string_view mode, const Element& element,
                std::string_view lane) {
  const std::string opcode = fmt::format("shfl.sync.{}.b32", mode);
  const auto move = [&](const Operand& word) {
    return code.pure(Width::b32, opcode, {word, lane, immediate(kLanes - 1), kAllLanes});
  };
  const Element source = as_bits(code, element);
  if (width_of(dtype) == Width::b32) return {move(source.name), source.shift};
  const auto halves = code.split(Width::b32, source.name);
  const Operand low = move(halves[0]);
  return {code.join(Width::b64, low, move(halves[1]))};
}

std::vector<Element> load_run(Code& code, const Run& run, size_t count) {
  const Width width = width_of(run.dtype);
  const size_t together = elements_per_register(run.dtype);
  std::vector<Operand> registers;
  std::vector<Element> elements;
  for (size_t i = 0; i < count; ++i) {
    if (i % together == 0) {
      registers.push_back(code.fresh(width));
      if (run.condition != kAlways) code.assign(width, registers.back(), "0");
    }
    elements.push_back({registers.back(), static_cast<int>(i % together) * bits_of(run.dtype)});
  }
  code.emit(access_opcode("ld", run, count), {vector_of(registers), run.address.text()},
            run.condition);
  return elements;
}

void store_run(Code& code, const Run& run, std::span<const Element> elements) {
  const size_t together = std::min(elements_per_register(run.dtype), elements.size());
  std::vector<Operand> registers;
  for (size_t i = 0; i < elements.size(); i += together) {
    registers.push_back(pack(code, run.dtype, elements.subspan(i, together)));
  }
  code.emit(access_opcode("st", run, elements.size()), {run.address.text(), vector_of(registers)},
            run.condition);
}

}  // namespace samebits::ptx
