#include "emit/ptx/frame.h"

#include "emit/ptx/overlap.h"

namespace samebits::ptx {

Frame::Frame(const Kernel& kernel, const Layout& layout, size_t stage, int architecture)
    : kernel(kernel),
      layout(layout),
      stage(kernel.stages[stage]),
      launch(layout.stages[stage]),
      starts_early(ptx::starts_early(kernel, this->stage, architecture)),
      code(architecture),
      indices(code, kernel, this->stage, layout.slots),
      slot_starts(kernel.regions.size()),
      elements_(this->stage.instructions.size()) {}

std::vector<Element>& Frame::elements(ValueId id) {
  if (elements_[id].empty()) elements_[id].resize(indices.position_count(id));
  return elements_[id];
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
  indices.unroll(registers(id), [&] { at(id) = make(); });
}

}  // namespace samebits::ptx
