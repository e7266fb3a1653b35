#include "emit/ptx/overlap.h"

#include <algorithm>
#include <set>

#include "emit/ptx/caching.h"
#include "emit/ptx/memory.h"

namespace samebits::ptx {
namespace {

/// Of each array that a short kernel reads or writes.
constexpr int64_t kMostBytes = 8 << 20;

/// The fewest points that these axes span in any launch.
double least_volume(const Nest& nest, AxisSet axes) {
  double volume = 1;
  for (AxisId axis = 0; axis < nest.axes.size(); ++axis) {
    if ((axes & axis_bit(axis)) != 0)
      volume *= static_cast<double>(range_of(nest, nest.axes[axis].extent).least);
  }
  return volume;
}

/// Whether it has loops or exchanges over many elements. Their gathers need the first-level cache.
bool sorts_or_searches_much(const Nest& nest) {
  constexpr double kManyElements = 1 << 15;
  const AxisSet spanned = nest.outputs[0].axes;
  for (AxisId axis = 0; axis < nest.axes.size(); ++axis) {
    const AxisRole role = nest.axes[axis].role;
    if (role == AxisRole::step || (role == AxisRole::inner && (spanned & axis_bit(axis)) != 0))
      return least_volume(nest, spanned) >= kManyElements;
  }
  return false;
}

/// Prefetches this block's share of the memory from a load's first element to its last, if the
/// load reads at least half of that. The second-level cache is coherent, so it does not matter
/// whether an earlier kernel is still writing there.
void prefetch_share(Frame& frame, const Expression& load) {
  constexpr int64_t kLineBytes = 128;
  Code& code = frame.code;
  const auto word = [&](std::string_view opcode, Operands operands) {
    return code.pure(Width::b32, opcode, operands);
  };
  const auto number = [&](Size size) { return frame.indices.size(size, Width::b32); };
  Operand span = "1";
  Operand twice_read = "2";
  for (const FormulaTerm& term : load.formula.terms) {
    const Operand extent = number(frame.kernel.nest.axes[term.id].extent);
    span = word("mad.lo.s32", {word("sub.s32", {extent, "1"}), number(term.coefficient), span});
    twice_read = word("mul.lo.s32", {twice_read, extent});
  }
  // A negative span counts as huge.
  const Operand most = word("min.u32", {twice_read, immediate(kMostBytes / bytes_of(load.dtype))});
  const Operand pays = code.compare("le.u", Width::b32, span, most);
  const Operand bytes = code.select(
      Width::b32, pays, word("mul.lo.s32", {span, immediate(bytes_of(load.dtype))}), "0");

  // A power of two of the blocks share it, which saves a division. The others are past its end.
  const Operand block_bits = word("bfind.u32", {code.copy(Width::b32, "%nctaid.x")});
  const Operand even = word("shr.u32", {bytes, block_bits});
  const Operand share = word("add.s32", {word("or.b32", {even, immediate(kLineBytes - 1)}), "1"});
  const Operand block =
      word("min.u32", {code.copy(Width::b32, "%ctaid.x"), immediate(kMostBytes / kLineBytes)});
  const Operand before = word("mul.lo.s32", {share, block});
  const Offset first{code.copy(Width::b32, number(load.formula.constant))};
  const Operand start = global_address(frame, load.slot, first, load.dtype).base;
  prefetch(frame, code.pure(Width::b64, "mad.wide.s32", {before, "1", start}),
           word("min.s32", {share, word("sub.s32", {bytes, before})}),
           code.compare("eq.b", Width::b32, code.thread(), "0"));
}

/// An affine load without a guard lies within its input all over the domain.
void prefetch_inputs(Frame& frame) {
  constexpr size_t kMostInputs = 6;
  const auto is_axis = [](const FormulaTerm& term) { return term.kind == AtomKind::axis; };
  std::set<uint32_t> inputs;
  for (ValueId id = 0; id < frame.stage.instructions.size() && inputs.size() < kMostInputs; ++id) {
    const Opcode opcode = frame.instruction(id).opcode;
    if (opcode != Opcode::load && opcode != Opcode::copy) continue;
    const Expression& load = frame.expression(id);
    if (load.guard.empty() && std::ranges::all_of(load.formula.terms, is_axis) &&
        inputs.insert(load.slot).second) {
      prefetch_share(frame, load);
    }
  }
}

}  // namespace

// Longer kernels gain more from the non-coherent path and a large first-level cache. Tickets are
// cleared just before their stage, by something that is no kernel.
bool starts_early(const Kernel& kernel, const Stage& stage, int architecture) {
  constexpr double kMostWork = 1 << 26;
  const Nest& nest = kernel.nest;
  if (architecture < 90 || stage.ticketed || has_producer(stage) || nest.wide ||
      least_volume(nest, ~AxisSet{0}) > kMostWork) {
    return false;
  }
  if (sorts_or_searches_much(nest)) return false;
  const auto is_small = [&](AxisSet axes, DType dtype) {
    return least_volume(nest, axes) * static_cast<double>(size_of(dtype)) <= kMostBytes;
  };
  const auto stores_little = [&](const Output& output) {
    return is_small(output.axes, nest.expressions[output.expression].dtype);
  };
  const auto loads_little = [&](const Expression& each) {
    return each.kind != ExpressionKind::load || is_small(axes_of(nest, each.formula), each.dtype);
  };
  return std::ranges::all_of(nest.outputs, stores_little) &&
         std::ranges::all_of(nest.expressions, loads_little);
}

// Were the next kernel let in before the wait, many would pile up on the same multiprocessors.
void await_earlier_kernels(Frame& frame) {
  if (!frame.starts_early) return;
  if (frame.indices.width() == Width::b32) prefetch_inputs(frame);
  frame.code.emit("griddepcontrol.wait", {});
  frame.code.emit("griddepcontrol.launch_dependents", {});
}

}  // namespace samebits::ptx
