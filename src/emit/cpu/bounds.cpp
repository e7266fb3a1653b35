#include "emit/cpu/bounds.h"

#include <algorithm>
#include <array>

namespace samebits::cpu {

ValueId narrowest_index(const Function& function, ValueId bound) {
  const std::vector<Instruction>& all = function.stage.instructions;
  const Nest& nest = function.kernel.nest;
  const ValueId index = all[bound].operands[0];
  const auto needs_int64 = [&](const Instruction& user) {
    return user.opcode != Opcode::load && std::ranges::count(user.operands, bound) != 0;
  };
  if (all[index].opcode != Opcode::map || all[index].operation != Operation::cast ||
      range_of(nest, nest.expressions[all[bound].expression].value).most > INT32_MAX ||
      std::ranges::any_of(std::span(all).subspan(bound), needs_int64)) {
    return index;
  }
  const ValueId source = all[index].operands[0];
  return all[source].dtype == DType::int32 || all[source].dtype == DType::uint32 ? source : index;
}

Vector bounded(Function& function, const Instruction& bound, const Digits& digits,
               const Vector& index) {
  using enum Operation;
  Code& code = function.code;
  const Expression& expression = function.kernel.nest.expressions[bound.expression];
  const Sum extent = sum_of(function, expression.value);
  const auto clamp_and_report = [&](const Vector& given) {
    const DType word = given.dtype == DType::int64 ? DType::uint64 : DType::uint32;
    const Vector limit = to_vector(code, word, {.base = extent});
    const Vector outside =
        map(code, less_equal, DType::bool_, limit, map(code, bitcast, word, given));
    const Predicate counts = Site(function, bound, digits).where(expression.guard);
    const Vector faults = counts.is_always()
                              ? outside
                              : map(code, bit_and, DType::bool_, outside, to_vector(code, counts));
    branch(
        code, [&](const Operand& cold) { jump_if_any(code, faults, cold); }, [] {},
        [&] { raise_flag(code, fixed_word(code, function.launch, LaunchWords::kFault)); });
    return map(code, select, given.dtype, outside, splat(code, given.dtype, 0), given);
  };
  if (!index.is_uniform) return clamp_and_report(index);

  // One index for all lanes is first tested as a scalar.
  const Register position = first_lane(code, index);
  std::array<Sum, 2> margins = {Sum{.terms = {{position, 1}}}, extent};
  margins[1].add({.constant = 1, .terms = {{position, 1}}}, -1);
  const Register clamped = code.variable_from(index.parts[0]);
  if_all_hold(
      code, margins, [] {},
      [&] { code.assign(clamped, clamp_and_report(local_copy(code, index)).parts[0]); });
  code.freeze(clamped);
  return {index.dtype, {clamped, clamped}};
}

}  // namespace samebits::cpu
