#include "emit/cpu/code.h"

#include <algorithm>
#include <utility>

namespace samebits::cpu {

Operand Operand::first(size_t count) const {
  Operand part = *this;
  part.bytes = static_cast<uint8_t>(count);
  return part;
}

Operand Operand::after(int64_t distance) const {
  Operand later = *this;
  later.value += distance;
  return later;
}

size_t Code::StepHash::operator()(const Step& step) const {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  uint64_t hash = (uint64_t{step.mask.number()} << 32) | step.opcode;
  for (const Operand& operand : step.operands) {
    hash = (hash * kOdd) + operand.base.number();
    hash = (hash * kOdd) + static_cast<uint64_t>(operand.value) + operand.index.number();
  }
  return hash;
}

Register Code::compute(Bank bank, const Step& step) {
  size_t deepest = 0;
  bool changes = false;
  const auto note = [&](Register source) {
    if (!source.exists()) return;
    deepest = std::max(deepest, level(source));
    changes |= origins_[source.number()].changes;
  };
  note(step.mask);
  for (const Operand& operand : step.operands) {
    note(operand.base);
    note(operand.index);
  }
  if (changes) return perform(bank, step);

  Register& result = computed_[step];
  size_t home = deepest;
  for (size_t inner = deepest; inner < scopes_.size(); ++inner) {
    if (inner > deepest && scopes_[inner].repeats) break;
    if (result.exists() && origins_[result.number()].serial == scopes_[inner].serial) return result;
    if (scopes_[inner].coldness > scopes_[home].coldness) home = inner;
  }
  result = define(bank, step, home);
  return result;
}

Register Code::perform(Bank bank, const Step& step) {
  return define(bank, step, scopes_.size() - 1);
}

Register Code::define(Bank bank, Step step, size_t level) {
  const Register result = new_register(bank, level);
  Operand& target = step.operands[0];
  if (target.base.exists()) {
    append_to(level, {.form = Form::move, .operands = {result, target.base}});
    step.form = Form::update;
  }
  target = Operand(result).first(target.bytes);
  append_to(level, step);
  return result;
}

Register Code::new_register(Bank bank, size_t level) {
  origins_.push_back({.level = level, .serial = scopes_[level].serial});
  return {bank, static_cast<uint32_t>(origins_.size() - 1)};
}

void Code::append(Step step) { append_to(scopes_.size() - 1, step); }

void Code::append_to(size_t level, Step step) {
  step.coldness = scopes_[level].coldness;
  scopes_[level].steps.push_back(step);
}

Register Code::constant(std::span<const uint32_t> words) {
  Register& result = constants_[{words.begin(), words.end()}];
  if (result.exists()) return result;
  const auto word = static_cast<int64_t>(pool_.size());
  pool_.insert(pool_.end(), words.begin(), words.end());
  const Operand home(OperandKind::pool, word * 4);
  result = define(Bank::vector, {.form = Form::move, .operands = {Operand(), home}}, 0);
  origins_.back().pool_word = word;
  return result;
}

Operand Code::zeros(size_t bytes) {
  if (bytes > zero_bytes_) {
    zeros_ = {OperandKind::pool, std::ssize(pool_) * 4};
    zero_bytes_ = (bytes + vector_bytes() - 1) / vector_bytes() * vector_bytes();
    pool_.resize(pool_.size() + (zero_bytes_ / 4));
  }
  return zeros_;
}

std::span<const uint32_t> Code::words_of(Register source) const {
  const int64_t word = origins_[source.number()].pool_word;
  if (word < 0) return {};
  return std::span(pool_).subspan(static_cast<size_t>(word), static_cast<size_t>(lanes_));
}

Register Code::variable(Bank bank) {
  const Register result = perform(bank, {.form = Form::declare});
  origins_.back().changes = true;
  return result;
}

Register Code::variable_from(Register initial) {
  const Register result =
      perform(initial.bank(), {.form = Form::move, .operands = {Operand(), initial}});
  origins_.back().changes = true;
  return result;
}

void Code::assign(Register target, Register source) {
  append({.form = Form::move, .operands = {target, source}});
}

void Code::freeze(Register target) {
  origins_[target.number()] = {.level = scopes_.size() - 1, .serial = scopes_.back().serial};
}

size_t Code::level(Register source) const { return origins_[source.number()].level; }

void Code::open(Form form) {
  scopes_.push_back({.serial = ++serials_,
                     .coldness = scopes_.back().coldness,
                     .repeats = form == Form::open_loop});
  append({.form = form});
}

void Code::turn_cold() {
  scopes_.back().serial = ++serials_;
  ++scopes_.back().coldness;
}

void Code::close(const Operand& exit) {
  std::list<Step> inner = std::move(scopes_.back().steps);
  scopes_.pop_back();
  std::list<Step>& outer = scopes_.back().steps;
  outer.splice(outer.end(), inner);
  place(exit);
  append({.form = Form::close});
}

Operand Code::reserve(size_t bytes) {
  const Operand start(OperandKind::stack, frame_bytes_);
  const size_t alignment = vector_bytes();
  frame_bytes_ += static_cast<int64_t>((bytes + alignment - 1) / alignment * alignment);
  return start;
}

}  // namespace samebits::cpu
