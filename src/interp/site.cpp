#include "interp/site.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "interp/finding.h"

namespace samebits::interp {
namespace {

/// Outside the domain, a formula may wrap.
int64_t multiply_add(int64_t a, int64_t b, int64_t c) {
  return static_cast<int64_t>((static_cast<uint64_t>(a) * static_cast<uint64_t>(b)) +
                              static_cast<uint64_t>(c));
}

void require_vector(bool holds, std::string_view cause) {
  if (!holds) throw Finding("vector", cause);
}

}  // namespace

Site::Site(Machine& machine, ValueId id, const VariableSet& layout, const Formula* formula,
           std::span<const Formula> guard)
    : running(machine.count_of(layout), 1),
      masked(running),
      guarded(running),
      active(running),
      machine_(machine),
      instruction_(machine.instruction(id)),
      formula_(formula),
      guard_(guard),
      loops_(machine.loop_limits(id, layout)),
      mask_(loops_) {
  const Opcode opcode = instruction_.opcode;
  for (AxisId axis = 0; axis < instruction_.coordinates.size(); ++axis) {
    point_.push_back(machine.ramp(instruction_.coordinates[axis], layout));
    if (axis < kMaxAxes && (instruction_.mask & axis_bit(axis)) != 0) {
      mask_.push_back({point_.back(), machine.launch.extent(axis)});
    }
  }
  if (has_cell(opcode)) {
    for (const Affine& affine : instruction_.cell) cell_.push_back(machine.ramp(affine, layout));
    cells.resize(count());
  }
  if (formula == nullptr || has_cell(opcode)) {
    rank_ = machine.number_of(VariableKind::cluster, layout);
    warp_ = machine.number_of(VariableKind::warp, layout);
    lane_ = machine.number_of(VariableKind::lane, layout);
  }
  if (opcode != Opcode::store && (formula != nullptr || !guard.empty())) {
    operand_ = machine.operand(id, 0, layout);
  }
  if (formula != nullptr) note_quotients(*formula);
  for (const Formula& condition : guard) note_quotients(condition);
  // A quotient refers to earlier ones only.
  for (size_t q = machine.launch.kernel.nest.quotients.size(); q-- > 0;) {
    if (quotients_.contains(q)) note_quotients(machine.launch.kernel.nest.quotients[q].dividend);
  }
  if (opcode == Opcode::load || opcode == Opcode::store || opcode == Opcode::copy) {
    prepare_vectors(layout);
  }
}

void Site::note_quotients(const Formula& formula) {
  for (const FormulaTerm& term : formula.terms) {
    if (term.kind == AtomKind::quotient) quotients_.try_emplace(term.id);
  }
}

void Site::prepare_vectors(const VariableSet& layout) {
  constexpr int64_t kMaxBytes = 16;
  const int64_t length = std::max<int64_t>(instruction_.count, 1);
  const bool on_gpu = machine_.launch.profile.target != Target::cpu;
  const auto size = static_cast<int64_t>(size_of(instruction_.dtype));
  require_vector(std::has_single_bit(static_cast<uint64_t>(length)), "a count is no power of two");
  require_vector(!on_gpu || length <= kMaxBytes / size, "a run has more than 16 bytes");
  require_vector(instruction_.opcode != Opcode::copy || length * size >= 4,
                 "a copy has fewer than 4 bytes");
  if (length == 1) return;
  require(instruction_.axis < point_.size(), "a vector access has an axis");
  Affine place;
  VariableSet along;
  int64_t coefficients = 0;
  for (const AffineTerm& term : instruction_.coordinates[instruction_.axis].terms) {
    const Variable& variable = machine_.stage.variables[term.variable];
    if (term.coefficient >= length || variable.extent == 1) continue;
    require_vector(layout[term.variable] && variable.extent == 2 &&
                       (!on_gpu || variable.kind == VariableKind::unrolled) &&
                       std::has_single_bit(static_cast<uint64_t>(term.coefficient)) &&
                       (coefficients & term.coefficient) == 0,
                   "a variable that cannot be part of a run moves within one");
    coefficients |= term.coefficient;
    place.terms.push_back(term);
    along.set(term.variable);
  }
  require_vector(coefficients == length - 1, "the variables do not make a whole run");
  place_ = machine_.ramp(place, layout);
  Affine distance = machine_.index_into(layout, {}).outside;
  std::erase_if(distance.terms, [&](const AffineTerm& term) { return !along[term.variable]; });
  distance_ = machine_.ramp(distance, layout);
}

void Site::require_vectors(const Indices& offsets, const Flags& flags) const {
  if (place_.table == nullptr) return;
  for (size_t i = 0; i < count(); ++i) {
    const size_t first = i - distance_.table[i];
    require_vector(flags[i] == flags[first], "a run is partly masked");
    if (flags[i] == 0) continue;
    require_vector(offsets[i] == multiply_add(1, offsets[first], place_.table[i]),
                   "a run is not contiguous");
    require_vector((offsets[first] & (instruction_.count - 1)) == 0, "a run is misaligned");
  }
}

Thread Site::thread(size_t element) const {
  if (machine_.launch.profile.target == Target::cpu) return {};
  return {
      static_cast<int32_t>(rank_.table[element]),
      static_cast<int32_t>((warp_.table[element] * Regions::kWarpThreads) + lane_.table[element])};
}

void Site::evaluate(const Formula& formula, Indices& result) const {
  const LaunchState& launch = machine_.launch;
  result.assign(count(), launch.value(formula.constant));
  for (const FormulaTerm& term : formula.terms) {
    const int64_t coefficient = launch.value(term.coefficient);
    const int64_t* atom = operand_values_;
    int64_t base = 0;
    if (term.kind == AtomKind::quotient) atom = quotients_.at(term.id).data();
    if (term.kind == AtomKind::axis) {
      atom = point_[term.id].table;
      base = point_[term.id].base(machine_.digits);
    }
    for (int64_t& value : result) value = multiply_add(coefficient, base + *atom++, value);
  }
}

void Site::require_fit(const Indices& indices, const Flags& flags) const {
  for (size_t i = 0; i < count(); ++i) {
    if (indices[i] != static_cast<int32_t>(indices[i]) && flags[i] != 0) {
      machine_.require_fits(indices[i]);
    }
  }
}

void Site::evaluate_cells() {
  const Region& region = machine_.launch.kernel.regions[instruction_.slot];
  const Flags& flags = formula_ != nullptr ? running : masked;
  std::ranges::fill(cells, 0);
  for (size_t d = 0; d < cell_.size(); ++d) {
    const auto [extent, stride] = region.dimensions[d];
    const int64_t base = cell_[d].base(machine_.digits);
    for (size_t i = 0; i < count(); ++i) {
      int64_t coordinate = base + cell_[d].table[i];
      if (coordinate >= extent) {
        if ((d > 0 || !region.ring) && flags[i] != 0) {
          throw Finding("bounds", fmt::format("dimension {} of region {} has no coordinate {}", d,
                                              instruction_.slot, coordinate));
        }
        coordinate %= extent;
      }
      cells[i] += coordinate * stride;
    }
  }
}

void Site::evaluate() {
  const LaunchState& launch = machine_.launch;
  if (!loops_.empty()) machine_.test_limits(loops_, running);
  if (!mask_.empty()) machine_.test_limits(mask_, masked);
  for (const Ramp& coordinate : point_) {
    machine_.require_fits(coordinate.base(machine_.digits) + coordinate.reach);
  }
  operand_values_ = reinterpret_cast<const int64_t*>(machine_.fetch(operand_));
  // Positions and tests have no mask to tell where the domain ends, so they may overflow.
  const bool must_fit = instruction_.opcode != Opcode::position &&
                        instruction_.opcode != Opcode::test && instruction_.opcode != Opcode::leave;
  for (auto& [id, values] : quotients_) {
    const Quotient& quotient = launch.kernel.nest.quotients[id];
    const int64_t divisor = launch.value(quotient.divisor);
    require(divisor > 0, "a divisor is positive");
    evaluate(quotient.dividend, values);
    if (must_fit) require_fit(values, masked);
    for (int64_t& value : values) value /= divisor;
  }
  if (!guard_.empty()) std::ranges::fill(guarded, 1);
  for (const Formula& condition : guard_) {
    evaluate(condition, condition_);
    if (must_fit) require_fit(condition_, masked);
    for (size_t i = 0; i < count(); ++i) guarded[i] &= condition_[i] >= 0 ? 1 : 0;
  }
  active = masked;
  if (!guard_.empty()) std::ranges::transform(masked, guarded, active.begin(), std::bit_and{});
  if (formula_ != nullptr) {
    evaluate(*formula_, formula_values);
    if (must_fit) require_fit(formula_values, active);
  }
  if (!cells.empty()) evaluate_cells();
}

}  // namespace samebits::interp
