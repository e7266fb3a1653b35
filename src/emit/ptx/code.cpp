#include "emit/ptx/code.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <optional>

#include "emit/reciprocal.h"

namespace samebits::ptx {
namespace {

constexpr std::array<std::string_view, 4> kTypes = {"pred", "b16", "b32", "b64"};
constexpr std::string_view kLetters = "phrd";
constexpr std::string_view kVariablePrefix = "%v";

size_t rank(Width width) { return static_cast<size_t>(width); }

std::string move_opcode(Width width) { return fmt::format("mov.{}", kTypes.at(rank(width))); }

std::optional<uint32_t> value_of_immediate(const Operand& operand) {
  uint32_t value = 0;
  const char* const end = operand.data() + operand.size();
  return std::from_chars(operand.data(), end, value).ptr == end ? std::optional(value)
                                                                : std::nullopt;
}

template <typename Range>
std::string comma_separated(const Range& operands) {
  std::string text;
  for (const auto& operand : operands) {
    if (!text.empty()) text += ", ";
    text += operand;
  }
  return text;
}

}  // namespace

std::string sized(std::string_view stem, Width width) {
  return std::string(stem).append(kTypes.at(rank(width)).substr(1));
}

Operand immediate(int64_t number, Width width) {
  if (width != Width::b64) return std::to_string(static_cast<int32_t>(number));
  // PTX reads a minus sign as an operator, and the least integer has no magnitude to apply it to.
  return number == INT64_MIN ? "0x8000000000000000" : std::to_string(number);
}

Operand vector_of(std::span<const Operand> operands) {
  return operands.size() == 1 ? operands[0] : fmt::format("{{{}}}", comma_separated(operands));
}

Operand Address::text() const {
  return offset == 0 ? fmt::format("[{}]", base) : fmt::format("[{}+{}]", base, offset);
}

Operand Code::fresh(Width width) {
  return fmt::format("%{}{}", kLetters[rank(width)], registers_.at(rank(width))++);
}

Operand Code::variable(Width width, std::string_view initial) {
  Operand name =
      fmt::format("{}{}{}", kVariablePrefix, kLetters[rank(width)], variables_.at(rank(width))++);
  assign(width, name, initial);
  return name;
}

void Code::assign(Width width, std::string_view variable, std::string_view value,
                  std::string_view condition) {
  emit(move_opcode(width), {variable, value}, condition);
}

Operand Code::pure(Width width, std::string_view opcode, Operands operands) {
  const std::string sources = comma_separated(operands);
  std::string key = fmt::format("{} {}", opcode, sources);
  if (const auto found = shared_.find(key); found != shared_.end()) return found->second;
  Operand result = fresh(width);
  emit(opcode, {result, sources});
  if (sources.find(kVariablePrefix) == std::string::npos) {
    shared_.emplace(key, result);
    scopes_.back().push_back(std::move(key));
  }
  return result;
}

void Code::emit(std::string_view opcode, Operands operands, std::string_view condition) {
  if (condition == kNever) return;
  body_ += "  ";
  if (condition != kAlways) body_.append("@").append(condition).append(" ");
  body_ += opcode;
  if (operands.size() != 0) body_.append(" ").append(comma_separated(operands));
  body_ += ";\n";
}

Operand Code::copy(Width width, std::string_view value) {
  return pure(width, move_opcode(width), {value});
}

Operand Code::select(Width width, const Operand& condition, const Operand& yes, const Operand& no) {
  if (condition == kAlways || yes == no) return yes;
  if (condition == kNever) return no;
  if (width == Width::predicate) return either(both(condition, yes), both(negation(condition), no));
  return pure(width, sized("selp.b", width), {yes, no, condition});
}

Operand Code::compare(std::string_view relation, Width width, std::string_view a,
                      std::string_view b) {
  return pure(Width::predicate, sized(fmt::format("setp.{}", relation), width), {a, b});
}

Operand Code::both(const Operand& a, const Operand& b) {
  if (a == kAlways || b == kNever) return b;
  if (b == kAlways || a == kNever) return a;
  return pure(Width::predicate, "and.pred", {a, b});
}

Operand Code::either(const Operand& a, const Operand& b) {
  if (a == kNever || b == kAlways) return b;
  if (b == kNever || a == kAlways) return a;
  return pure(Width::predicate, "or.pred", {a, b});
}

Operand Code::negation(const Operand& condition) {
  if (condition == kAlways) return kNever;
  if (condition == kNever) return kAlways;
  return pure(Width::predicate, "not.pred", {condition});
}

Operand Code::has_bits(Width width, std::string_view value, int64_t mask) {
  const Operand bits = pure(width, sized("and.b", width), {value, immediate(mask, width)});
  return compare("ne.b", width, bits, "0");
}

// The assembler divides in floats, even by a constant power of two.
Operand Code::quotient(const Operand& dividend, const Operand& divisor) {
  const std::optional<uint32_t> value = value_of_immediate(divisor);
  if (!value) return pure(Width::b32, "div.u32", {dividend, divisor});
  if (*value <= 1) return dividend;
  const auto bits = static_cast<int>(std::bit_width(*value - 1));
  if (std::has_single_bit(*value)) return pure(Width::b32, "shr.u32", {dividend, immediate(bits)});
  const Reciprocal<int64_t> reciprocal(
      *value, bits, [](uint64_t number) { return static_cast<int64_t>(number); });
  return pure(Width::b32, "shr.u32",
              {pure(Width::b32, "mul.hi.u32", {dividend, immediate(reciprocal.multiplier)}),
               immediate(reciprocal.shift)});
}

Operand Code::remainder(const Operand& dividend, const Operand& divisor) {
  const uint32_t value = value_of_immediate(divisor).value_or(0);
  if (std::has_single_bit(value))
    return pure(Width::b32, "and.b32", {dividend, immediate(value - 1)});
  const Operand whole = pure(Width::b32, "mul.lo.s32", {quotient(dividend, divisor), divisor});
  return pure(Width::b32, "sub.s32", {dividend, whole});
}

std::array<Operand, 2> Code::split(Width half, const Operand& whole) {
  std::array<Operand, 2> halves{fresh(half), fresh(half)};
  emit(half == Width::b16 ? "mov.b32" : "mov.b64", {vector_of(halves), whole});
  return halves;
}

Operand Code::join(Width whole, const Operand& low, const Operand& high) {
  return copy(whole, vector_of(std::array{low, high}));
}

Operand Code::label() { return fmt::format("L{}", labels_++); }

void Code::place(std::string_view label) { body_.append(label).append(":\n"); }

void Code::branch(std::string_view label, std::string_view condition) {
  emit("bra.uni", {label}, condition);
}

Operand Code::open_loop() {
  Operand head = label();
  place(head);
  // The schedule has unrolled what it wants unrolled; more only costs compile time and registers.
  emit(".pragma \"nounroll\"", {});
  open_scope();
  return head;
}

void Code::repeat_while(std::string_view label, std::string_view condition) {
  branch(label, condition);
  close_scope();
}

void Code::open_scope() { scopes_.emplace_back(); }

void Code::close_scope() {
  for (const std::string& key : scopes_.back()) shared_.erase(key);
  scopes_.pop_back();
}

Operand Code::parameter(Width width, uint32_t slot) {
  return pure(width, sized("ld.param.b", width), {Address{"slots", int64_t{8} * slot}.text()});
}

Operand Code::thread() { return thread_.empty() ? copy(Width::b32, "%tid.x") : thread_; }

Operand Code::shared_base() {
  return shared_base_.empty() ? copy(Width::b32, "shared_memory") : shared_base_;
}

Operand Code::hidden_zero() { return copy(Width::b32, "%ctaid.z"); }

Operand Code::reserve_local(int64_t bytes) {
  const std::string name = fmt::format("local{}", labels_++);
  locals_ += fmt::format("  .local .align 16 .b8 {}[{}];\n", name, bytes);
  return copy(Width::b32, name);
}

std::string Code::text() const {
  std::string text = locals_;
  const auto declare = [&](size_t width, std::string_view prefix, int count) {
    if (count == 0) return;
    text += fmt::format("  .reg .{} {}{}<{}>;\n", kTypes.at(width), prefix, kLetters[width], count);
  };
  for (size_t width = 0; width < kWidths; ++width) {
    declare(width, "%", registers_.at(width));
    declare(width, kVariablePrefix, variables_.at(width));
  }
  return text + body_;
}

}  // namespace samebits::ptx
