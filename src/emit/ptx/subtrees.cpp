#include "emit/ptx/subtrees.h"

#include <bit>

namespace samebits::ptx {
namespace {

constexpr int64_t kMaxRegisterBytes = 128;

std::vector<Operand> variables_from(Code& code, Width width, const std::vector<Operand>& values) {
  std::vector<Operand> variables;
  variables.reserve(values.size());
  for (const Operand& value : values) variables.push_back(code.variable(width, value));
  return variables;
}

/// The longest run that divides an entry evenly.
size_t run_length(size_t entry_size, DType dtype) {
  return size_t{1} << std::countr_zero(entry_size | (kMaxRunBytes / size_of(dtype)));
}

}  // namespace

Subtrees::Subtrees(Code& code, Fold fold, int64_t most_values, size_t totals, size_t entry_size)
    : code_(code), fold_(fold), totals_(totals), entry_size_(entry_size) {
  const auto levels = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(most_values)));
  if (levels * level_bytes() > kMaxRegisterBytes) {
    local_ = code.reserve_local(levels * level_bytes());
    return;
  }
  // A register that some path leaves unset would stay alive from the kernel's start.
  const std::vector<Operand> zeros(entry_size, "0");
  for (int64_t level = 0; level < levels; ++level) {
    levels_.push_back(variables_from(code, fold.width(), zeros));
  }
}

std::vector<Operand> Subtrees::push(Width width, const Operand& index,
                                    const std::vector<Operand>& leaf) {
  std::vector<Operand> entry = variables_from(code_, fold_.width(), leaf);
  const Operand done = code_.label();
  if (levels_.empty()) {
    const Operand bits = code_.variable(width, index);
    const Operand address = code_.variable(Width::b32, local_);
    const Operand head = code_.open_loop();
    code_.branch(done, code_.negation(code_.has_bits(width, bits, 1)));
    merge(load_level(address), entry, kAlways);
    next_level(width, bits, address);
    code_.repeat_while(head, kAlways);
    code_.place(done);
    store_level(address, entry);
    return entry;
  }
  code_.open_scope();
  for (size_t level = 0; level < levels_.size(); ++level) {
    const bool is_top = level + 1 == levels_.size();
    const Operand is_free =
        is_top ? kAlways : code_.negation(code_.has_bits(width, index, int64_t{1} << level));
    for (size_t i = 0; i < entry_size_; ++i) {
      code_.assign(fold_.width(), levels_[level][i], entry[i], is_free);
    }
    if (is_top) break;
    code_.branch(done, is_free);
    merge(levels_[level], entry, kAlways);
  }
  code_.close_scope();
  code_.place(done);
  return entry;
}

std::vector<Operand> Subtrees::total(Width width, const Operand& count) {
  std::vector<Operand> entry =
      variables_from(code_, fold_.width(), std::vector(entry_size_, fold_.start(code_)));
  if (levels_.empty()) {
    const Operand bits = code_.variable(width, count);
    const Operand address = code_.variable(Width::b32, local_);
    const Operand head = code_.open_loop();
    const Operand is_held = code_.has_bits(width, bits, 1);
    merge(load_level(address), entry, is_held);
    next_level(width, bits, address);
    code_.repeat_while(head, code_.compare("ne.b", width, bits, "0"));
  }
  for (size_t level = 0; level < levels_.size(); ++level) {
    merge(levels_[level], entry, code_.has_bits(width, count, int64_t{1} << level));
  }
  return entry;
}

int64_t Subtrees::level_bytes() const {
  return static_cast<int64_t>(entry_size_) * bytes_of(fold_.dtype);
}

void Subtrees::merge(const std::vector<Operand>& left, const std::vector<Operand>& entry,
                     const Operand& condition) {
  for (size_t i = 0; i < entry_size_; ++i) {
    const Operand merged = i < totals_ ? fold_(code_, left[i], entry[i]) : left[i];
    code_.assign(fold_.width(), entry[i], merged, condition);
  }
}

std::vector<Operand> Subtrees::load_level(const Operand& address) {
  const size_t length = run_length(entry_size_, fold_.dtype);
  std::vector<Operand> entry;
  while (entry.size() < entry_size_) {
    const Run run{"local", {address, std::ssize(entry) * bytes_of(fold_.dtype)}, fold_.dtype};
    for (const Element& element : load_run(code_, run, length)) entry.push_back(element.name);
  }
  return entry;
}

void Subtrees::store_level(const Operand& address, const std::vector<Operand>& entry) {
  const size_t length = run_length(entry_size_, fold_.dtype);
  Run run{"local", {address}, fold_.dtype};
  std::vector<Element> elements;
  for (const Operand& word : entry) {
    elements.push_back({word});
    if (elements.size() < length) continue;
    store_run(code_, run, elements);
    run.address.offset += std::ssize(elements) * bytes_of(fold_.dtype);
    elements.clear();
  }
}

void Subtrees::next_level(Width width, const Operand& bits, const Operand& address) {
  code_.emit(sized("shr.u", width), {bits, bits, "1"});
  code_.emit("add.s32", {address, address, immediate(level_bytes())});
}

}  // namespace samebits::ptx
