#include "emit/ptx/extremes.h"

#include <algorithm>
#include <map>

#include "emit/ptx/caching.h"
#include "emit/ptx/memory.h"
#include "emit/ptx/primitives.h"

namespace samebits::ptx {
namespace {

bool is_extreme(Operation operation) {
  return operation == Operation::maximum || operation == Operation::minimum;
}

/// Folds elements of float32 or a half type where they lie in their registers. The two halves of
/// the same registers share their instructions, like any that are asked for twice.
class Extreme {
 public:
  Extreme(Code& code, Operation operation, DType dtype)
      : code_(code), operation_(operation), dtype_(dtype) {}

  void take(const Element& element) {
    const char* const stem = operation_ == Operation::maximum ? "max.NaN." : "min.NaN.";
    const char* const half = dtype_ == DType::float16 ? "f16x2" : "bf16x2";
    const std::string opcode = std::string(stem) + (is_half(dtype_) ? half : "f32");
    Operand& best = by_shift_[element.shift];
    best = best.empty() ? element.name : code_.pure(Width::b32, opcode, {best, element.name});
  }

  /// As a float32.
  [[nodiscard]] Operand result() const {
    Operand result;
    for (const auto& [shift, best] : by_shift_) {
      const std::array narrow{Element{best, shift}};
      const Operand wide = is_half(dtype_)
                               ? apply(code_, Operation::cast, DType::float32, dtype_, narrow).name
                               : best;
      result = result.empty() ? wide : arithmetic(code_, operation_, DType::float32, result, wide);
    }
    return result;
  }

 private:
  Code& code_;
  Operation operation_;
  DType dtype_;
  std::map<int, Operand> by_shift_;
};

/// The `accumulate` that ends the loop, if the body only loads floats and folds their extreme.
ValueId lone_extreme(Frame& frame, ValueId loop) {
  const Instruction& load = frame.instruction(loop + 1);
  if (load.opcode != Opcode::load || (load.dtype != DType::float32 && !is_half(load.dtype)))
    return kNone;
  ValueId id = loop + 2;
  for (; frame.instruction(id).operands[0] == id - 1; ++id) {
    const Instruction& step = frame.instruction(id);
    const bool widens = step.opcode == Opcode::map && step.operation == Operation::cast;
    if (step.dtype != DType::float32 ||
        (!widens && step.opcode != Opcode::pad && step.opcode != Opcode::reduce))
      return kNone;
  }
  const Instruction& last = frame.instruction(id);
  const bool matches = last.opcode == Opcode::accumulate && is_extreme(last.operation) &&
                       last.operands[1] == id - 1 &&
                       frame.instruction(id + 1).opcode == Opcode::end &&
                       frame.elements(last.operands[0]).size() == 1;
  return matches ? id : kNone;
}

/// Whether the load reads a row of neighbours that all of this block's threads, and only they,
/// share.
bool reads_own_row(const Frame& frame, ValueId id, AxisId axis) {
  const Instruction& load = frame.instruction(id);
  const Expression& source = frame.expression(id);
  const auto names = [&](VariableKind kind) {
    return [&frame, kind](const AffineTerm& term) {
      return frame.variable(term.variable).kind == kind;
    };
  };
  const auto is_plain = [&](const FormulaTerm& term) {
    if (term.kind != AtomKind::axis) return false;
    return term.id == axis
               ? term.coefficient.is(1)
               : std::ranges::all_of(load.coordinates[term.id].terms, names(VariableKind::grid));
  };
  const auto digits = [&](VariableKind kind) {
    return std::ranges::count_if(load.coordinates[axis].terms, names(kind));
  };
  return source.guard.empty() && (load.mask & ~axis_bit(axis)) == 0 &&
         std::ranges::all_of(source.formula.terms, is_plain) && frame.launch.cluster == 1 &&
         digits(VariableKind::grid) == 0 &&
         int64_t{1} << (digits(VariableKind::lane) + digits(VariableKind::warp)) ==
             frame.launch.threads;
}

}  // namespace

Operand extreme_of_halves(Frame& frame, ValueId id) {
  const Operation operation = frame.instruction(id).operation;
  if (!is_extreme(operation)) return {};
  const ExpressionId expression = frame.instruction(id).expression;
  std::vector<VariableId> folded;
  for (; frame.instruction(id).opcode == Opcode::reduce; id = frame.instruction(id).operands[0]) {
    folded.push_back(frame.instruction(id).variable);
    if (frame.instruction(id).expression != expression ||
        frame.variable(folded.back()).kind != VariableKind::unrolled)
      return {};
  }
  if (frame.instruction(id).opcode == Opcode::pad) {
    bool pads = false;
    frame.indices.unroll(folded, [&] { pads |= frame.at(id).name != frame.operand(id, 0).name; });
    if (pads) return {};
    id = frame.instruction(id).operands[0];
  }
  const Instruction& cast = frame.instruction(id);
  if (cast.opcode != Opcode::map || cast.operation != Operation::cast) return {};
  const DType half = frame.instruction(cast.operands[0]).dtype;
  if (!is_half(half)) return {};

  Extreme extreme(frame.code, operation, half);
  frame.indices.unroll(folded, [&] { extreme.take(frame.at(cast.operands[0])); });
  return extreme.result();
}

RowExtreme extreme_of_row(Frame& frame, ValueId loop) {
  constexpr int64_t kMostVectors = 16;
  constexpr int64_t kMostBytes = 1 << 30;
  const ValueId last = lone_extreme(frame, loop);
  if (last == kNone || frame.instruction(loop + 1).count > 1) return {};
  const Nest& nest = frame.kernel.nest;
  const AxisId axis = frame.expression(last).axis;
  const Expression& load = frame.expression(loop + 1);
  const int64_t size = bytes_of(load.dtype);
  const Parameter extent = range_of(nest, nest.axes[axis].extent);
  if (!reads_own_row(frame, loop + 1, axis) || extent.least < kLanes ||
      extent.most > kMostBytes / size)
    return {};

  Code& code = frame.code;
  const auto word = [&](std::string_view opcode, const Operand& a, const Operand& b) {
    return code.pure(Width::b32, opcode, {a, b});
  };
  const auto plus = [&](const Operand& address, const Operand& bytes) {
    return code.pure(Width::b64, "mad.wide.s32", {bytes, "1", address});
  };
  const Operation operation = frame.instruction(last).operation;
  const auto take = [&](Extreme& extreme, const Address& address, int64_t count) {
    for (const Element& element :
         load_run(code, {read_only_space(frame), address, load.dtype}, count))
      extreme.take(element);
  };
  Point start = frame.instruction(loop + 1).coordinates;
  start[axis] = {};
  const Address row =
      global_address(frame, load.slot, frame.indices.evaluate(load.formula, start), load.dtype);
  const Operand first = code.pure(Width::b64, "add.s64", {row.base, immediate(row.offset)});
  const Operand bytes =
      word("mul.lo.s32", frame.indices.size(nest.axes[axis].extent, Width::b32), immediate(size));

  Extreme ends(code, operation, load.dtype);
  const Operand lane = word("and.b32", code.thread(), immediate(kLanes - 1));
  const Operand head = plus(first, word("mul.lo.s32", lane, immediate(size)));
  take(ends, {head}, 1);
  take(ends, {plus(head, bytes), -kLanes * size}, 1);

  // Offsets count from the first whole vector, and stop at the last.
  const Operand skipped =
      word("and.b32", word("sub.s32", "0", code.pure(Width::b32, "cvt.u32.u64", {first})),
           immediate(kMaxRunBytes - 1));
  const Operand vectors = plus(first, skipped);
  const Operand limit =
      word("sub.s32", word("and.b32", word("sub.s32", bytes, skipped), immediate(-kMaxRunBytes)),
           immediate(kMaxRunBytes));
  const int64_t stride = frame.launch.threads * kMaxRunBytes;
  const int64_t count = ((extent.most * size) + stride - 1) / stride;
  const int64_t rounds = (count + kMostVectors - 1) / kMostVectors;
  const int64_t in_round = (count + rounds - 1) / rounds;

  const Operand inner = code.variable(
      Width::b32, constant(code, DType::float32, identity_of(operation, DType::float32)).name);
  const Operand done = code.variable(Width::b32, "0");
  const Operand again = code.open_loop();
  const Operand own =
      word("add.s32", word("mul.lo.s32", code.thread(), immediate(kMaxRunBytes)), done);
  Extreme round(code, operation, load.dtype);
  for (int64_t offset = 0; offset < in_round * stride; offset += stride) {
    const bool fits = rounds == 1 && offset + stride + kMaxRunBytes <= extent.least * size;
    take(round,
         fits ? Address{plus(vectors, own), offset}
              : Address{plus(vectors,
                             word("min.s32", word("add.s32", own, immediate(offset)), limit))},
         kMaxRunBytes / size);
  }
  code.assign(Width::b32, inner,
              arithmetic(code, operation, DType::float32, inner, round.result()));
  code.emit("add.s32", {done, done, immediate(in_round * stride)});
  code.repeat_while(again, rounds == 1 ? kNever : code.compare("le.s", Width::b32, done, limit));
  return {frame.instruction(last).operands[0],
          arithmetic(code, operation, DType::float32, inner, ends.result())};
}

}  // namespace samebits::ptx
