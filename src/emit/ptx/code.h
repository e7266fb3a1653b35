#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace samebits::ptx {

/// Registers are untyped: instructions say how to read them.
enum class Width : uint8_t { predicate, b16, b32, b64 };

/// A register, an immediate or an address, as PTX spells it.
using Operand = std::string;
using Operands = std::initializer_list<std::string_view>;

/// A condition is a predicate register, or one of these two.
inline constexpr const char* kAlways = "1";
inline constexpr const char* kNever = "0";

inline constexpr int kLaneBits = 5;
inline constexpr int kLanes = 1 << kLaneBits;
inline constexpr const char* kAllLanes = "0xffffffff";

/// `stem` with the number of bits after it: "add.s" becomes "add.s32".
std::string sized(std::string_view stem, Width width);

/// The number, wrapped to the width.
Operand immediate(int64_t number, Width width = Width::b32);

/// "{a, b}", or the only operand.
Operand vector_of(std::span<const Operand> operands);

struct Address {
  Operand base;
  int64_t offset = 0;  ///< In bytes. Fits in 32 bits.

  [[nodiscard]] Operand text() const;
};

/// The body of one entry. Pure instructions are shared: asking for one twice emits it once.
class Code {
 public:
  explicit Code(int architecture) : architecture_(architecture) {}

  [[nodiscard]] int architecture() const { return architecture_; }

  /// A register that keeps its value once it is first read.
  Operand fresh(Width width);
  /// A register that may be assigned again. Instructions that read one are never shared.
  Operand variable(Width width, std::string_view initial);
  void assign(Width width, std::string_view variable, std::string_view value,
              std::string_view condition = kAlways);

  /// The result of an instruction that has no effect.
  Operand pure(Width width, std::string_view opcode, Operands operands);
  void emit(std::string_view opcode, Operands operands, std::string_view condition = kAlways);

  Operand copy(Width width, std::string_view value);
  Operand select(Width width, const Operand& condition, const Operand& yes, const Operand& no);
  Operand compare(std::string_view relation, Width width, std::string_view a, std::string_view b);
  Operand both(const Operand& a, const Operand& b);
  Operand either(const Operand& a, const Operand& b);
  Operand negation(const Operand& condition);
  /// Whether any bit of `mask` is set in `value`.
  Operand has_bits(Width width, std::string_view value, int64_t mask);
  /// For words below 2^31. An immediate divisor of zero, which the assembler refuses, counts as 1.
  Operand quotient(const Operand& dividend, const Operand& divisor);
  Operand remainder(const Operand& dividend, const Operand& divisor);
  /// The low and the high half of a register.
  std::array<Operand, 2> split(Width half, const Operand& whole);
  Operand join(Width whole, const Operand& low, const Operand& high);

  Operand label();
  void place(std::string_view label);
  /// The condition must be the same in the whole warp.
  void branch(std::string_view label, std::string_view condition = kAlways);
  /// Starts a loop's body, and returns the label that `repeat_while` goes back to.
  Operand open_loop();
  void repeat_while(std::string_view label, std::string_view condition);
  /// Encloses code that may not run: what it computes is not shared with the code after it.
  void open_scope();
  void close_scope();

  /// Slot `slot` of the entry's parameters, or its low half.
  Operand parameter(Width width, uint32_t slot);
  /// The thread's number within its role.
  Operand thread();
  void set_thread(Operand number) { thread_ = std::move(number); }
  Operand shared_base();
  void set_shared_base(Operand address) { shared_base_ = std::move(address); }
  /// A 32-bit zero that the assembler cannot know, since grids are flat.
  Operand hidden_zero();
  /// The 32-bit address of new thread-local memory, aligned to 16 bytes.
  Operand reserve_local(int64_t bytes);

  /// Declarations and instructions.
  [[nodiscard]] std::string text() const;

 private:
  static constexpr size_t kWidths = 4;

  int architecture_;
  std::string body_;
  std::string locals_;
  Operand thread_;
  Operand shared_base_;
  std::array<int, kWidths> registers_{};
  std::array<int, kWidths> variables_{};
  int labels_ = 0;
  std::unordered_map<std::string, Operand> shared_;
  std::vector<std::vector<std::string>> scopes_{1};  ///< The keys that each open scope added.
};

}  // namespace samebits::ptx
