#include "emit/wgsl/frame.h"

#include <utility>

#include "emit/wgsl/primitives.h"

namespace samebits::wgsl {

Frame::Frame(const Kernel& kernel, const Stage& stage, const Profile& profile)
    : kernel(kernel),
      stage(stage),
      profile(profile),
      unroller(kernel, stage),
      indices(code, kernel.nest, stage, unroller),
      floats(code, profile),
      tiles(stage.instructions.size()) {}

Element Frame::operand_where(ValueId id, size_t which, VariableId variable, int64_t value) {
  const int64_t own = unroller.current(variable);
  unroller.set_current(variable, value);
  Element element = operand(id, which);
  unroller.set_current(variable, own);
  return element;
}

Name Frame::operand_atom(ValueId id) {
  return instruction(id).operands[0] == kNone ? Name() : operand(id, 0).name;
}

Tile Frame::gather(ValueId shape, const std::function<Element()>& make) {
  Tile tile;
  tile.reserve(unroller.position_count(shape));
  unroller.unroll(unroller.registers(shape), [&] { tile.push_back(make()); });
  return tile;
}

Tile Frame::apply(ValueId id, DType source, const std::vector<Tile>& operands) {
  const Operation operation = instruction(id).operation;
  const DType dtype = instruction(id).dtype;
  if (rounds(operation, dtype)) {
    return floats.apply(operation, expression(id).native, operands);
  }
  Tile results(operands[0].size());
  Tile each(operands.size());
  for (size_t position = 0; position < results.size(); ++position) {
    for (size_t i = 0; i < each.size(); ++i) each[i] = operands[i][position];
    results[position] = primitive(code, operation, dtype, source, each);
  }
  return results;
}

Element Frame::shuffle(DType dtype, const Element& element, std::string_view lane) {
  if (dtype == DType::bool_)
    return {code.let("subgroupShuffle(u32({}), {}) != 0u", element.name, lane)};
  return {code.let("subgroupShuffle({}, {})", element.name, lane)};
}

}  // namespace samebits::wgsl
