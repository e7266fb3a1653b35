#include "emit/ptx/frame.h"

namespace samebits::ptx {

Frame::Frame(const Kernel& kernel, const Layout& layout, size_t stage, int architecture)
    : kernel(kernel),
      layout(layout),
      stage(kernel.stages[stage]),
      launch(layout.stages[stage]),
      code(architecture),
      indices(code, kernel, this->stage, layout.slots),
      slot_starts(kernel.regions.size()),
      elements_(this->stage.instructions.size()) {
  for (const VariableSet& varies : variation(this->stage)) {
    std::vector<VariableId>& unrolled = registers_.emplace_back();
    // Schedules declare the finest digits first, and those should change fastest.
    for (auto id = static_cast<VariableId>(this->stage.variables.size()); id-- > 0;) {
      if (varies[id] && variable(id).kind == VariableKind::unrolled) unrolled.push_back(id);
    }
  }
}

std::vector<Element>& Frame::elements(ValueId id) {
  if (elements_[id].empty()) {
    size_t count = 1;
    for (const VariableId unrolled : registers_[id]) count *= variable(unrolled).extent;
    elements_[id].resize(count);
  }
  return elements_[id];
}

size_t Frame::position(ValueId id) const {
  size_t position = 0;
  for (const VariableId unrolled : registers_[id]) {
    position = (position * variable(unrolled).extent) + indices.current(unrolled);
  }
  return position;
}

Element Frame::operand_where(ValueId id, size_t which, VariableId variable, int64_t value) {
  const int64_t before = indices.current(variable);
  indices.set_current(variable, value);
  Element element = operand(id, which);
  indices.set_current(variable, before);
  return element;
}

Operand Frame::operand_atom(ValueId id) {
  return instruction(id).operands[0] == kNone ? Operand{} : operand(id, 0).name;
}

void Frame::define(ValueId id, const std::function<Element()>& make) {
  indices.unroll(registers_[id], [&] { at(id) = make(); });
}

}  // namespace samebits::ptx
