#include "emit/cpu/accesses.h"

#include <bit>
#include <optional>
#include <utility>

#include "emit/cpu/control.h"
#include "emit/cpu/interleaving.h"
#include "emit/cpu/prefetch.h"
#include "emit/cpu/steering.h"

namespace samebits::cpu {
namespace {

bool is_region_access(const Instruction& instruction) {
  return instruction.opcode == Opcode::read || instruction.opcode == Opcode::write;
}

size_t lane_bits(const Code& code) {
  return static_cast<size_t>(std::countr_zero(static_cast<unsigned>(code.lanes())));
}

/// Whether lane i is `stride` * i elements after lane 0, among the lanes without an `idle` bit.
bool has_stride(const Code& code, const Offset& offset, int64_t stride, unsigned idle = 0) {
  for (size_t bit = 0; bit < lane_bits(code); ++bit) {
    if ((idle >> bit & 1) == 0 && offset.steps[bit] != stride * (int64_t{1} << bit)) return false;
  }
  return !offset.rest.exists();
}

/// Whether the instruction's vector claim covers the lanes, in order.
bool claims_lanes(Function& function, const Instruction& instruction, const Digits& digits) {
  if (is_region_access(instruction) || instruction.count < function.code.lanes()) return false;
  Site site(function, instruction, digits);
  return has_stride(function.code, site.of(instruction.coordinates[instruction.axis]), 1);
}

struct Access {
  Offset offset;
  Predicate predicate;
};

Access locate(Function& function, const Instruction& instruction, const Digits& digits,
              const Vector& operand) {
  const bool claimed =
      claims_lanes(function, instruction, digits) && (!operand.exists() || operand.is_uniform);
  Site site(function, instruction, digits, claimed ? std::optional(0) : std::nullopt);
  if (operand.exists()) site.set_operand(operand);
  Access access{.offset = offset_of(function, instruction, site),
                .predicate = site.where(guard_of(function, instruction))};
  for (size_t bit = 0; claimed && bit < lane_bits(function.code); ++bit) {
    access.offset.steps[bit] = int64_t{1} << bit;
  }
  return access;
}

Vector reversed(Code& code, const Vector& source) {
  if (!source.exists()) return source;
  PerLane sources{};
  for (int lane = 0; lane < code.lanes(); ++lane) sources[lane] = code.lanes() - 1 - lane;
  return permute(code, source, sources);
}

Vector lane_offsets(Function& function, const Offset& offset) {
  return to_vector(function.code, index_type(function.kernel.nest),
                   {.steps = offset.steps, .rest = offset.rest});
}

Vector gather_lanes(Function& function, DType dtype, const Sum& bytes, const Access& access) {
  const Register base = materialize(function.code, bytes);
  return gather(function.code, dtype, base, lane_offsets(function, access.offset),
                access.predicate.lanes);
}

/// The lanes are neighbours unless a quotient changes among them, which in a long run is rare.
Vector load_unless_broken(Function& function, DType dtype, const Sum& bytes, const Access& access) {
  Code& code = function.code;
  const Vector& rest = access.offset.rest;
  const Vector breaks =
      map(code, Operation::not_equal, DType::bool_, rest, permute(code, rest, {}));
  const Vector result = variable(code, dtype);
  branch(
      code, [&](const Operand& cold) { jump_if_any(code, breaks, cold); },
      [&] {
        const Vector wide =
            rest.dtype == DType::int64 ? rest : map(code, Operation::cast, DType::int64, rest);
        Sum start = bytes;
        start.add(first_lane(code, wide), static_cast<int64_t>(size_of(dtype)));
        assign(code, result, load(code, dtype, address_of(code, start), access.predicate.lanes));
      },
      [&] { assign(code, result, gather_lanes(function, dtype, bytes, access)); });
  freeze(code, result);
  return result;
}

Vector load_lanes(Function& function, const Instruction& instruction, const Access& access) {
  Code& code = function.code;
  const DType dtype = instruction.dtype;
  const Vector& mask = access.predicate.lanes;
  Sum bytes = bytes_at(function, instruction, access.offset.base);
  if (access.offset.is_uniform() && !mask.exists()) {
    return load_uniform(code, dtype, address_of(code, bytes));
  }
  if (has_stride(code, access.offset, 1)) return load(code, dtype, address_of(code, bytes), mask);
  if (has_stride(code, access.offset, -1)) {
    bytes.constant -= (code.lanes() - 1) * static_cast<int64_t>(size_of(dtype));
    const Operand lowest = address_of(code, bytes);
    return reversed(code, load(code, dtype, lowest, reversed(code, mask)));
  }
  const int64_t stride = access.offset.steps[0];
  if (!mask.exists() && can_interleave(dtype, stride) && has_stride(code, access.offset, stride)) {
    return load_strided(code, dtype, address_of(code, bytes), stride);
  }
  if (has_stride(code, {.steps = access.offset.steps}, 1))
    return load_unless_broken(function, dtype, bytes, access);
  return gather_lanes(function, dtype, bytes, access);
}

/// The vectors of a row that may be masked or guarded share one choice between it and zeros.
Vector load_row_or_zeros(Function& function, const Instruction& instruction, const Access& access) {
  constexpr int64_t kNearby = 1024;
  Code& code = function.code;
  Sum start = bytes_at(function, instruction, access.offset.base);
  Sum bytes{.constant = start.constant & (kNearby - 1)};
  start.constant -= bytes.constant;
  bytes.add(or_zeros(code, access.predicate.uniform, start, kNearby + (8 * int64_t{kMaxLanes})), 1);
  return load(code, instruction.dtype, address_of(code, bytes), access.predicate.lanes);
}

/// A masked load from a page that is not there takes hundreds of cycles, even if no lane is set. So
/// the parts of a long tile that lie wholly past the end of an axis read zeros instead.
void keep_near(Function& function, const Instruction& load, const Digits& digits,
               Predicate& predicate) {
  constexpr int64_t kPart = 256;
  Site site(function, load, digits);
  for (AxisSet rest = load.mask & ~function.inside; rest != 0; rest &= rest - 1) {
    const auto axis = static_cast<AxisId>(std::countr_zero(rest));
    const int64_t place = site.of(load.coordinates[axis]).base.constant;
    Offset room = site.room(axis, load.coordinates[axis]);
    if (place < kPart || room.is_uniform()) continue;
    room.base.constant += place % kPart;
    require(function, predicate, {.base = room.base});
  }
}

/// `idle` has the lane bits that are leaders.
void store_lanes(Function& function, const Instruction& instruction, Access access, unsigned idle,
                 const Vector& source) {
  Code& code = function.code;
  const Sum bytes = bytes_at(function, instruction, access.offset.base);
  if (std::cmp_equal(idle, code.lanes() - 1) && !access.predicate.lanes.exists() &&
      !access.offset.rest.exists()) {
    store_first_lane(code, address_of(code, bytes), source);
    return;
  }
  Offset leads;
  for (size_t bit = 0; bit < kMaxLaneBits; ++bit) leads.steps[bit] = -int64_t{idle >> bit & 1};
  require(function, access.predicate, leads);
  if (has_stride(code, access.offset, 1, idle)) {
    store(code, address_of(code, bytes), source, access.predicate.lanes);
    return;
  }
  const Register base = materialize(code, bytes);
  scatter(code, base, lane_offsets(function, access.offset), source, access.predicate.lanes);
}

}  // namespace

const Formula* formula_of(const Function& function, const Instruction& instruction) {
  const Nest& nest = function.kernel.nest;
  if (is_region_access(instruction)) return nullptr;
  return instruction.opcode == Opcode::load ? &nest.expressions[instruction.expression].formula
                                            : &nest.outputs[instruction.slot].offset;
}

std::span<const Formula> guard_of(const Function& function, const Instruction& instruction) {
  if (instruction.opcode != Opcode::load) return {};
  return function.kernel.nest.expressions[instruction.expression].guard;
}

Offset offset_of(const Function& function, const Instruction& instruction, Site& site) {
  const Formula* formula = formula_of(function, instruction);
  return formula != nullptr ? site.of(*formula) : site.cell();
}

Sum bytes_at(const Function& function, const Instruction& instruction, const Sum& element) {
  const Kernel& kernel = function.kernel;
  Sum bytes;
  Register words = function.launch;
  size_t word = function.layout.outputs + instruction.slot;
  if (instruction.opcode == Opcode::load) {
    word = LaunchWords::kInputs + kernel.nest.expressions[instruction.expression].slot;
  } else if (is_region_access(instruction)) {
    const Space space = kernel.regions[instruction.slot].space;
    bytes.constant = region_offset(kernel, space, instruction.slot);
    if (space != Space::scratch) words = function.task;
    word = space == Space::scratch ? LaunchWords::kScratch : TaskWords::kShared;
  }
  bytes.add(fixed_word(function.code, words, word), 1);
  bytes.add(element, static_cast<int64_t>(size_of(instruction.dtype)));
  return bytes;
}

Vector fetch(Function& function, const Instruction& instruction, const Digits& digits,
             const Vector& operand) {
  Code& code = function.code;
  Access access = locate(function, instruction, digits, operand);
  if (access.predicate.never) return splat(code, instruction.dtype, 0);
  if (has_stride(code, access.offset, 1)) {
    if (access.predicate.lanes.exists()) keep_near(function, instruction, digits, access.predicate);
    if (const std::optional<Sum> ahead = offset_to_prefetch(function, instruction, digits))
      prefetch(code, address_of(code, bytes_at(function, instruction, *ahead)));
  }
  if (access.predicate.uniform.empty()) return load_lanes(function, instruction, access);
  if (has_stride(code, access.offset, 1)) return load_row_or_zeros(function, instruction, access);
  if (access.offset.is_uniform() && !access.predicate.lanes.exists()) {
    const Sum bytes = bytes_at(function, instruction, access.offset.base);
    if (const auto address = steer(function, instruction, digits, bytes, access.predicate.uniform))
      return load_uniform(code, instruction.dtype, *address);
  }
  const Vector result = variable(code, instruction.dtype);
  if_all_hold(
      code, access.predicate.uniform,
      [&] { assign(code, result, load_lanes(function, instruction, access)); },
      [&] { assign(code, result, splat(code, instruction.dtype, 0)); });
  freeze(code, result);
  return result;
}

void deposit(Function& function, const Instruction& instruction, const Digits& digits,
             const Vector& source) {
  Access access = locate(function, instruction, digits, {});
  unsigned idle = 0;
  for (const VariableId leader : instruction.variables) {
    const Variable& variable = function.stage.variables[leader];
    if (variable.kind == VariableKind::lane) {
      idle |= 1U << variable.bit;
    } else if (variable.kind == VariableKind::unrolled) {
      access.predicate.never |= digits[leader] != 0;
    } else {
      access.predicate.uniform.push_back({.terms = {{function.counters[leader], -1}}});
    }
  }
  if (access.predicate.never) return;
  const auto emit_store = [&] { store_lanes(function, instruction, access, idle, source); };
  if (access.predicate.uniform.empty()) {
    emit_store();
  } else {
    if_all_hold(function.code, access.predicate.uniform, emit_store, [] {});
  }
}

}  // namespace samebits::cpu
