#include "emit/cpu/allocate.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>
#include <optional>
#include <queue>
#include <span>
#include <utility>

#include "base/error.h"

namespace samebits::cpu {
namespace {

using Position = uint32_t;
constexpr Position kNever = std::numeric_limits<Position>::max();

// How often a step is taken to run, relative to the code around its loop or branch.
constexpr double kLoopFrequency = 8;
constexpr double kColdFrequency = 1.0 / 16;
constexpr size_t kDeepestWeighedLoop = 10;

struct Use {
  Position position;
  double earlier_weight;  ///< Of all the uses before this one.
};

struct Life {
  Position start = kNever;
  Position end = 0;
  Position split = kNever;  ///< From here on the value is in `home`.
  Register physical;
  Operand home;
  std::span<Use> uses;
  uint32_t mentions = 0;
  double weight = 0;

  [[nodiscard]] double weight_from(Position position) const {
    const auto use = std::ranges::lower_bound(uses, position, {}, &Use::position);
    return use == uses.end() ? 0 : weight - use->earlier_weight;
  }
};

/// Until when a place in the frame is busy, and its offset.
using Slot = std::pair<Position, int64_t>;

/// A step's register fields: each operand's base, each operand's index, then the mask.
constexpr size_t kFields = 9;

template <typename AnyStep>
auto& field(AnyStep& step, size_t number) {
  if (number < 4) return step.operands[number].base;
  return number < 8 ? step.operands[number - 4].index : step.mask;
}

/// The numbers of the fields that name a register.
class Fields {
 public:
  explicit Fields(const Step& step) {
    for (uint8_t number = 0; number < kFields; ++number) {
      numbers_[count_] = number;
      count_ += field(step, number).exists() ? 1 : 0;
    }
  }
  [[nodiscard]] const uint8_t* begin() const { return numbers_.data(); }
  [[nodiscard]] const uint8_t* end() const { return numbers_.data() + count_; }

 private:
  std::array<uint8_t, kFields> numbers_{};
  uint8_t count_ = 0;
};

bool sets_target(const Step& step) {
  return step.form != Form::read && step.operands[0].kind == OperandKind::direct;
}

bool is_read(const Step& step, size_t number) {
  return number != 0 || !sets_target(step) || step.form == Form::update;
}

bool is_foldable(const Step& step, size_t number) {
  return number != 0 && number == step.foldable &&
         step.operands[number].kind == OperandKind::direct;
}

class Allocator {
 public:
  Allocator(const Code& code, const std::array<uint32_t, kBanks>& available)
      : available_(available),
        vector_bytes_(static_cast<int64_t>(code.vector_bytes())),
        lives_(code.register_count()),
        chosen_(code.steps().size()),
        result_{.frame_bytes = code.frame_bytes()} {
    steps_.reserve(code.steps().size());
    fields_.reserve(code.steps().size());
    size_t mentions = 0;
    for (const Step& step : code.steps()) {
      steps_.push_back(&step);
      for (const size_t number : fields_.emplace_back(step)) {
        ++life(field(step, number)).mentions;
        ++mentions;
      }
    }
    uses_.resize(mentions);
    Use* next = uses_.data();
    for (Life& each : lives_) each.uses = {std::exchange(next, next + each.mentions), 0};
  }

  Allocated run() && {
    measure_lives();
    for (now_ = 0; now_ < steps_.size(); ++now_) choose_registers(*steps_[now_]);
    std::ranges::sort(evicted_, {}, [&](Register value) { return life(value).split; });
    result_.steps.reserve(2 * steps_.size());
    auto next = evicted_.begin();
    for (now_ = 0; now_ < steps_.size(); ++now_) {
      for (; next != evicted_.end() && life(*next).split == now_; ++next) {
        const Life& saved = life(*next);
        if (saved.home.kind == OperandKind::stack) move(saved.home, saved.physical);
      }
      rewrite(*steps_[now_]);
    }
    return std::move(result_);
  }

 private:
  Life& life(Register value) { return lives_[value.number()]; }
  bool in_memory(Register value) { return life(value).split <= now_; }

  [[nodiscard]] std::vector<Position> region_ends() const {
    std::vector<Position> ends(steps_.size());
    std::vector<Position> open;
    for (Position position = 0; position < steps_.size(); ++position) {
      const Form form = steps_[position]->form;
      if (form == Form::open_loop || form == Form::open_branch) open.push_back(position);
      if (form != Form::close) continue;
      ends[open.back()] = position;
      open.pop_back();
    }
    return ends;
  }

  void measure_lives() {
    const std::vector<Position> ends = region_ends();
    std::vector<Position> loops;
    for (Position position = 0; position < steps_.size(); ++position) {
      const Step& step = *steps_[position];
      if (step.form == Form::open_loop) loops.push_back(position);
      if (!loops.empty() && ends[loops.back()] == position) loops.pop_back();
      double frequency = step.coldness > 0 ? kColdFrequency : 1;
      for (size_t depth = std::min(loops.size(), kDeepestWeighedLoop); depth > 0; --depth) {
        frequency *= kLoopFrequency;
      }
      for (const size_t number : fields_[position]) {
        Life& used = life(field(step, number));
        used.start = std::min(used.start, position);
        const auto loop = std::ranges::upper_bound(loops, used.start);
        used.end = std::max(used.end, loop == loops.end() ? position : ends[*loop]);
        if (position == used.start) continue;
        used.uses = {used.uses.data(), used.uses.size() + 1};
        used.uses.back() = {position, used.weight};
        // Memory that an instruction can name as its operand costs no instruction of its own.
        used.weight += is_foldable(step, number) ? frequency / 2 : frequency;
        if (number == 0 && step.form == Form::update) used.weight += frequency;
      }
      if (step.operands[1].kind == OperandKind::pool && step.form == Form::move) {
        life(step.operands[0].base).home = step.operands[1];
      }
    }
  }

  void choose_registers(const Step& step) {
    if (step.form == Form::open_loop || step.form == Form::open_branch) regions_.push_back(now_);
    if (step.form == Form::close) regions_.pop_back();
    std::array<Register, kFields>& chosen = chosen_[now_];
    locked_ = {};
    for (const size_t number : fields_[now_]) {
      const Register value = field(step, number);
      if (life(value).start == now_ || in_memory(value)) continue;
      chosen[number] = lock(life(value).physical);
    }
    const Register target = step.operands[0].base;
    const bool moves = step.form == Form::move;
    for (const size_t number : fields_[now_]) {
      const Register value = field(step, number);
      if (!in_memory(value) || !is_read(step, number)) continue;
      if (is_foldable(step, number) || (moves && !in_memory(target))) continue;
      chosen[number] = lock(take(value.bank()));
    }
    if (!sets_target(step) || chosen[0].exists() || (moves && in_memory(target))) return;

    const std::optional<Register> reused = dying_source(step, target.bank());
    chosen[0] = reused ? *reused : take(target.bank());
    if (in_memory(target)) return;
    life(target).physical = chosen[0];
    owner(chosen[0]) = target;
  }

  /// The register of a source that nothing reads after this step.
  std::optional<Register> dying_source(const Step& step, Bank bank) {
    for (size_t number = 1; number < kFields; ++number) {
      const Register value = field(step, number);
      const Register physical = chosen_[now_][number];
      if (!physical.exists() || physical.bank() != bank) continue;
      if (in_memory(value) || life(value).end == now_) return physical;
    }
    return std::nullopt;
  }

  Register& owner(Register physical) {
    return owners_[static_cast<size_t>(physical.bank())][physical.number()];
  }

  Register lock(Register physical) {
    locked_[static_cast<size_t>(physical.bank())] |= uint32_t{1} << physical.number();
    return physical;
  }

  /// A free register, or else that of the value with the fewest uses for the time that it holds it.
  Register take(Bank bank) {
    const auto which = static_cast<size_t>(bank);
    const uint32_t offered = available_[which] & ~locked_[which];
    expect(offered != 0, "a step needs no more registers than there are");
    for (uint32_t rest = offered; rest != 0; rest &= rest - 1) {
      const Register physical(bank, static_cast<uint32_t>(std::countr_zero(rest)));
      if (!owner(physical).exists() || life(owner(physical)).end < now_) return physical;
    }
    Register best;
    double least = std::numeric_limits<double>::infinity();
    for (uint32_t rest = offered; rest != 0; rest &= rest - 1) {
      const Register physical(bank, static_cast<uint32_t>(std::countr_zero(rest)));
      const Life& held = life(owner(physical));
      const Position split = split_for(held);
      const double cost = held.weight_from(split) / (held.end - split + 1);
      if (cost < least) {
        least = cost;
        best = physical;
      }
    }
    evict(owner(best));
    owner(best) = {};
    return best;
  }

  /// The start of the outermost open region that began after the value did, or else this step.
  [[nodiscard]] Position split_for(const Life& held) const {
    const auto region = std::ranges::upper_bound(regions_, held.start);
    return region == regions_.end() ? now_ : *region;
  }

  /// Uses between the split and now still have the register to themselves, as a temporary.
  void evict(Register value) {
    Life& held = life(value);
    held.split = split_for(held);
    evicted_.push_back(value);
    if (held.home.kind == OperandKind::pool) return;
    int64_t offset = result_.frame_bytes;
    if (!slots_.empty() && slots_.top().first < held.split) {
      offset = slots_.top().second;
      slots_.pop();
    } else {
      result_.frame_bytes += vector_bytes_;
    }
    slots_.emplace(held.end, offset);
    held.home = {OperandKind::stack, offset};
  }

  void move(const Operand& target, const Operand& source) {
    if (target == source) return;
    result_.steps.push_back(
        {.form = Form::move, .operands = {target, source}, .coldness = steps_[now_]->coldness});
  }

  void rewrite_move(const Step& step) {
    const Register target = step.operands[0].base;
    const std::array<Register, kFields>& chosen = chosen_[now_];
    if (step.operands[1].kind == OperandKind::pool) {
      const Life& constant = life(target);
      const bool used = !constant.uses.empty() && constant.uses.front().position < constant.split;
      if (used) move(chosen[0], constant.home);
      return;
    }
    const Register source = step.operands[1].base;
    const Operand from = in_memory(source) ? life(source).home : chosen[1];
    if (!in_memory(target)) {
      move(chosen[0], from);
      return;
    }
    const Register between = chosen[1].exists() ? chosen[1] : chosen[0];
    move(between, from);
    move(life(target).home, between);
  }

  void rewrite(const Step& step) {
    if (step.form == Form::move) {
      rewrite_move(step);
      return;
    }
    if (step.form > Form::move && step.form != Form::label) return;
    Step placed = step;
    for (const size_t number : fields_[now_]) {
      const Register value = field(step, number);
      field(placed, number) = chosen_[now_][number];
      if (!in_memory(value) || !is_read(step, number)) continue;
      if (is_foldable(step, number)) {
        const size_t whole = value.bank() == Bank::vector ? static_cast<size_t>(vector_bytes_) : 8;
        const size_t bytes = step.operands[number].bytes;
        placed.operands[number] = life(value).home.first(bytes != 0 ? bytes : whole);
      } else {
        move(chosen_[now_][number], life(value).home);
      }
    }
    result_.steps.push_back(placed);
    if (sets_target(step) && in_memory(step.operands[0].base)) {
      move(life(step.operands[0].base).home, chosen_[now_][0]);
    }
  }

  std::vector<const Step*> steps_;
  std::vector<Fields> fields_;
  std::vector<Use> uses_;  ///< Those of all lives.
  std::array<uint32_t, kBanks> available_;
  int64_t vector_bytes_;
  std::vector<Life> lives_;
  std::vector<std::array<Register, kFields>> chosen_;
  Allocated result_;

  Position now_ = 0;
  std::vector<Position> regions_;
  std::array<std::array<Register, 32>, kBanks> owners_;
  std::array<uint32_t, kBanks> locked_{};  ///< In use by this step.
  std::vector<Register> evicted_;
  std::priority_queue<Slot, std::vector<Slot>, std::greater<>> slots_;
};

}  // namespace

Allocated allocate_registers(const Code& code, const std::array<uint32_t, kBanks>& available) {
  return Allocator(code, available).run();
}

}  // namespace samebits::cpu
