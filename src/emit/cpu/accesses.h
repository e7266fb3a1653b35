#pragma once

#include <span>

#include "emit/cpu/offsets.h"

/// The instructions that touch memory: `load` and `read`, `store` and `write`.
namespace samebits::cpu {

/// The offset of a load or store. Null for a region.
const Formula* formula_of(const Function& function, const Instruction& instruction);
std::span<const Formula> guard_of(const Function& function, const Instruction& instruction);
Offset offset_of(const Function& function, const Instruction& instruction, Site& site);
/// The address of an element of the instruction's buffer or region.
Sum bytes_at(const Function& function, const Instruction& instruction, const Sum& element);

/// `operand` is the value of the formula's `operand` atom, if it has one.
Vector fetch(Function& function, const Instruction& instruction, const Digits& digits,
             const Vector& operand);
void deposit(Function& function, const Instruction& instruction, const Digits& digits,
             const Vector& source);

}  // namespace samebits::cpu
