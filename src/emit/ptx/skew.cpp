#include "emit/ptx/skew.h"

#include <algorithm>

#include "emit/ptx/memory.h"

namespace samebits::ptx {
namespace {

struct Row {
  AxisId axis = kNone;
  Affine lanes;  ///< Their part of its coordinate, which takes each value below 32.
  std::vector<VariableId> runs;
};

/// The axis along which the output is contiguous, if its rows may start inside a sector.
AxisId misaligned_axis(const Nest& nest, const Instruction& store) {
  constexpr int64_t kSectorBytes = 32;
  AxisId axis = kNone;
  bool is_aligned = true;
  for (const FormulaTerm& term : nest.outputs[store.slot].offset.terms) {
    if (term.kind != AtomKind::axis) return kNone;
    if (term.coefficient.is(1) && axis == kNone) {
      axis = term.id;
    } else {
      is_aligned &=
          range_of(nest, term.coefficient).divisor % (kSectorBytes / bytes_of(store.dtype)) == 0;
    }
  }
  return is_aligned ? kNone : axis;
}

Row row_of(const Frame& frame, ValueId id) {
  constexpr size_t kLeastRunBits = 2;
  const Instruction& store = frame.instruction(id);
  if (store.count > 1 || size_of(store.dtype) > 4) return {};
  Row row{misaligned_axis(frame.kernel.nest, store)};
  if (row.axis == kNone) return {};
  const std::vector<AffineTerm>& terms = store.coordinates[row.axis].terms;
  for (int64_t step = 1;; step *= 2) {
    const auto term = std::ranges::find(terms, step, &AffineTerm::coefficient);
    if (term == terms.end()) break;
    const Variable& variable = frame.variable(term->variable);
    const VariableKind wanted = step < kLanes ? VariableKind::lane : VariableKind::unrolled;
    if (variable.kind != wanted || variable.extent != 2) break;
    if (step < kLanes) {
      row.lanes.terms.push_back(*term);
    } else {
      row.runs.insert(row.runs.begin(), term->variable);
    }
  }
  return row.runs.size() >= kLeastRunBits ? row : Row{};
}

void store_row(Frame& frame, ValueId id, const Row& row) {
  Code& code = frame.code;
  Indices& indices = frame.indices;
  const Nest& nest = frame.kernel.nest;
  const Width width = indices.width();
  Instruction store = frame.instruction(id);
  const Affine& coordinate = store.coordinates[row.axis];
  const bool has_mask = (store.mask & axis_bit(row.axis)) != 0;
  store.mask &= ~axis_bit(row.axis);
  const Operand in_row = code.both(indices.all_zero(store.variables), indices.in_mask(store));
  if (in_row == kNever) return;
  std::vector<Element> elements;
  bool is_inside = true;
  indices.unroll(row.runs, [&] {
    elements.push_back(frame.operand(id, 0));
    is_inside = !has_mask || indices.below(coordinate, row.axis) == kAlways;
  });

  const auto subtract = [&](const Operand& a, const Operand& b) {
    return code.pure(width, sized("sub.s", width), {a, b});
  };
  // Outputs start at a boundary. If one did not, only speed would suffer.
  const Operand own =
      indices.total(indices.evaluate(nest.outputs[store.slot].offset, store.coordinates));
  const Operand place = code.pure(width, sized("and.b", width), {own, immediate(kLanes - 1)});
  const Operand is_late = code.compare("lt.s", width, place, indices.value_of(row.lanes));
  const Operand lag = code.select(width, is_late, immediate(kLanes), "0");
  Address address =
      global_address(frame, nest.input_count + store.slot, {subtract(own, lag)}, store.dtype);
  const Operand room = is_inside ? Operand{}
                                 : subtract(indices.size(nest.axes[row.axis].extent, width),
                                            subtract(indices.value_of(coordinate), lag));
  const auto last = std::ssize(elements);
  for (int64_t run = 0; run <= last; ++run) {
    Operand stores = in_row;
    if (run == 0) stores = code.both(stores, code.negation(is_late));
    if (run == last) stores = code.both(stores, is_late);
    if (!is_inside)
      stores = code.both(stores, code.compare("gt.s", width, room, immediate(run * kLanes)));
    const Element element =
        select(code, store.dtype, is_late, elements[std::max<int64_t>(run - 1, 0)],
               elements[std::min(run, last - 1)]);
    store_run(code, {"global", address, store.dtype, stores}, {&element, 1});
    address.offset += kLanes * bytes_of(store.dtype);
  }
}

}  // namespace

std::vector<VariableId> skewed_runs(const Frame& frame, ValueId id) {
  return row_of(frame, id).runs;
}

bool emit_skewed_store(Frame& frame, ValueId id) {
  const Row row = row_of(frame, id);
  if (row.runs.empty()) return false;
  std::vector<VariableId> between = frame.registers(id);
  for (const VariableId variable : row.runs) std::erase(between, variable);
  frame.indices.unroll(between, [&] { store_row(frame, id, row); });
  return true;
}

}  // namespace samebits::ptx
