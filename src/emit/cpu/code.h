#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

/// Machine code on virtual registers, for any instruction set.
namespace samebits::cpu {

enum class Bank : uint8_t { scalar, vector, mask };
inline constexpr size_t kBanks = 3;

/// Virtual while code is built, and physical after `allocate_registers`.
class Register {
 public:
  Register() = default;
  Register(Bank bank, uint32_t number) : bits_((number << 2) | static_cast<uint32_t>(bank)) {}
  [[nodiscard]] bool exists() const { return bits_ != ~uint32_t{0}; }
  [[nodiscard]] Bank bank() const { return static_cast<Bank>(bits_ & 3); }
  [[nodiscard]] uint32_t number() const { return bits_ >> 2; }
  friend auto operator<=>(Register, Register) = default;

 private:
  uint32_t bits_ = ~uint32_t{0};
};

enum class OperandKind : uint8_t {
  none,
  direct,     ///< The register `base`.
  immediate,  ///< `value`.
  label,      ///< Label number `value`.
  memory,     ///< At `base` + (`index` << `shift`) + `value`.
  stack,      ///< Likewise, from the start of the frame.
  pool,       ///< At byte `value` of the constants.
};

struct Operand {
  OperandKind kind = OperandKind::none;
  uint8_t bytes = 0;  ///< How much of the register or memory is used; 0 for a whole register.
  uint8_t shift = 0;
  Register base;
  Register index;
  int64_t value = 0;

  Operand() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): operand lists read like assembly.
  Operand(Register direct) : kind(OperandKind::direct), base(direct) {}
  // NOLINTNEXTLINE(google-explicit-constructor)
  Operand(int64_t immediate) : kind(OperandKind::immediate), value(immediate) {}
  Operand(OperandKind place, int64_t number) : kind(place), value(number) {}

  /// The first `count` bytes.
  [[nodiscard]] Operand first(size_t count) const;
  /// The memory `distance` bytes further on.
  [[nodiscard]] Operand after(int64_t distance) const;
  friend bool operator==(const Operand&, const Operand&) = default;
};

enum class Form : uint8_t {
  read,     ///< An instruction that changes none of its registers.
  write,    ///< Sets operand 0, which may share a register with another operand.
  update,   ///< Reads and sets operand 0.
  move,     ///< Copies operand 1 to operand 0.
  declare,  ///< Starts the life of operand 0.
  label,
  open_loop,    ///< Control enters a region at its `open` only, and leaves it at its `close`.
  open_branch,  ///< A region that only jumps forward.
  close,
};

struct Step {
  Form form = Form::write;
  uint32_t opcode = 0;
  std::array<Operand, 4> operands;
  Register mask;  ///< The lanes that the instruction acts on, where it has such a field.
  bool zeroing = false;
  uint8_t foldable = 0;  ///< A source that may be in memory instead of a register, or 0.
  uint8_t coldness = 0;  ///< How many unlikely branches lead here. Colder code is placed later.
  friend bool operator==(const Step&, const Step&) = default;
};

/// Builds one function in nested scopes. A pure step is made once, and in the outermost scope that
/// has its operands, so callers get common subexpressions and loop invariants for nothing. It
/// leaves an unlikely branch only if it also leaves a loop.
class Code {
 public:
  explicit Code(int lanes) : lanes_(lanes), scopes_(1) {}

  [[nodiscard]] int lanes() const { return lanes_; }
  [[nodiscard]] size_t vector_bytes() const { return static_cast<size_t>(lanes_) * 4; }

  /// The result of a step that cannot fail and depends on its operands alone. If operand 0 names a
  /// register, the step updates a copy of it.
  Register compute(Bank bank, const Step& step);
  /// As `compute`, but here and now: for a step that reads memory that changes or may be absent.
  Register perform(Bank bank, const Step& step);
  void append(Step step);

  /// A vector register with these 32-bit words.
  Register constant(std::span<const uint32_t> words);
  /// Constant memory with at least so many zero bytes.
  Operand zeros(size_t bytes);
  /// The words of a register that came from `constant`; empty for any other.
  [[nodiscard]] std::span<const uint32_t> words_of(Register source) const;
  /// Records the true lanes of a constant bool: bit i is lane i.
  void note_lanes(Register mask, uint32_t lanes) { origins_[mask.number()].lanes = lanes; }
  /// What was recorded, or 0.
  [[nodiscard]] uint32_t noted_lanes(Register mask) const { return origins_[mask.number()].lanes; }

  /// A register that may be assigned many times, in this scope and those within it.
  Register variable(Bank bank);
  Register variable_from(Register initial);
  void assign(Register target, Register source);
  /// Promises that a variable keeps its value for the rest of this scope.
  void freeze(Register target);
  /// The depth of the scope in which a register got its value.
  [[nodiscard]] size_t level(Register source) const;

  void open(Form form);
  /// Starts the unlikely alternative of a branch region, which sees nothing of the likely one.
  void turn_cold();
  /// `exit` is placed at the region's end.
  void close(const Operand& exit);
  Operand new_label() { return {OperandKind::label, labels_++}; }
  void place(const Operand& label) { append({.form = Form::label, .operands = {label}}); }

  /// Space in the frame, aligned for vectors.
  Operand reserve(size_t bytes);

  [[nodiscard]] const std::list<Step>& steps() const { return scopes_.front().steps; }
  [[nodiscard]] size_t register_count() const { return origins_.size(); }
  [[nodiscard]] int64_t label_count() const { return labels_; }
  [[nodiscard]] int64_t frame_bytes() const { return frame_bytes_; }
  [[nodiscard]] const std::vector<uint32_t>& pool() const { return pool_; }

 private:
  struct Scope {
    std::list<Step> steps;
    uint32_t serial = 0;
    uint8_t coldness = 0;
    bool repeats = false;
  };
  struct Origin {
    size_t level = 0;
    uint32_t serial = 0;  ///< Of its scope: the value is gone once that has ended.
    bool changes = false;
    int64_t pool_word = -1;
    uint32_t lanes = 0;
  };
  struct StepHash {
    size_t operator()(const Step& step) const;
  };

  Register define(Bank bank, Step step, size_t level);
  Register new_register(Bank bank, size_t level);
  void append_to(size_t level, Step step);

  int lanes_;
  std::vector<Scope> scopes_;
  std::vector<Origin> origins_;
  std::unordered_map<Step, Register, StepHash> computed_;
  std::map<std::vector<uint32_t>, Register> constants_;
  std::vector<uint32_t> pool_;
  Operand zeros_;
  size_t zero_bytes_ = 0;
  uint32_t serials_ = 0;
  int64_t labels_ = 0;
  int64_t frame_bytes_ = 0;
};

}  // namespace samebits::cpu
