#include "emit/ptx/caching.h"

#include <algorithm>
#include <ranges>

#include "emit/ptx/memory.h"

namespace samebits::ptx {
namespace {

/// How far prefetches run ahead. Much more would leave the cache before it is used.
constexpr int64_t kAheadBytes = 6 << 20;
constexpr int64_t kLongRunBytes = 1024;

bool names_block(const Frame& frame, const AffineTerm& term) {
  const VariableKind kind = frame.variable(term.variable).kind;
  return kind == VariableKind::grid || kind == VariableKind::cluster;
}

/// What a block reads: `length` elements along `axis`, from `start` on.
struct Span {
  Point start;
  AxisId axis = kNone;
  int64_t length = 1;
};

/// Its axis is kNone unless the elements are neighbours in memory.
Span span_of(const Frame& frame, ValueId id) {
  const Expression& load = frame.expression(id);
  Span span{frame.instruction(id).coordinates};
  if (!load.guard.empty() || load.operands[0] != kNone) return {};
  for (const FormulaTerm& term : load.formula.terms) {
    if (term.kind != AtomKind::axis) return {};
    int64_t length = 1;
    int64_t positions = 1;
    std::erase_if(span.start[term.id].terms, [&](const AffineTerm& digit) {
      if (names_block(frame, digit)) return false;
      length += digit.coefficient * (frame.variable(digit.variable).extent - 1);
      positions *= frame.variable(digit.variable).extent;
      return true;
    });
    if (length == 1) continue;
    if (!term.coefficient.is(1) || length != positions || span.axis != kNone) return {};
    span.axis = term.id;
    span.length =
        std::min(length, range_of(frame.kernel.nest, frame.kernel.nest.axes[term.id].extent).most);
  }
  return span;
}

/// Moves the point on by about that many blocks. Returns false if the grid is too small for that,
/// or if all those blocks read the same.
bool advance(const Frame& frame, Point& point, int64_t blocks) {
  blocks = std::max<int64_t>(blocks / frame.launch.cluster, 1);
  for (const Instruction& grid : std::views::reverse(frame.stage.instructions)) {
    if (grid.opcode != Opcode::grid) continue;
    const int64_t count = std::max<int64_t>(frame.indices.most_values(grid.variable), 1);
    if (count < 4 * blocks) {
      blocks /= count;
      if (blocks == 0) return false;
      continue;
    }
    for (Affine& coordinate : point) {
      const auto term = std::ranges::find(coordinate.terms, grid.variable, &AffineTerm::variable);
      if (term == coordinate.terms.end()) continue;
      coordinate.constant += blocks * term->coefficient;
      return true;
    }
    break;
  }
  return false;
}

/// Whether one of these instructions loads what instruction `load` does.
bool loads_same(const Frame& frame, ValueId load, ValueId from, size_t end) {
  return std::ranges::any_of(std::span(frame.stage.instructions).subspan(from, end - from),
                             [&](const Instruction& other) {
                               return other.opcode == Opcode::load &&
                                      other.expression == frame.instruction(load).expression;
                             });
}

bool is_loaded_before(const Frame& frame, ValueId load) { return loads_same(frame, load, 0, load); }
bool is_loaded_after(const Frame& frame, ValueId load) {
  return loads_same(frame, load, load + 1, frame.stage.instructions.size());
}

/// The bytes of a block's run, if it is long and the blocks have runs of their own.
int64_t run_bytes(const Frame& frame, ValueId id) {
  if (frame.instruction(id).opcode != Opcode::load || is_loaded_before(frame, id)) return 0;
  Span span = span_of(frame, id);
  const int64_t bytes = span.length * bytes_of(frame.instruction(id).dtype);
  if (span.axis == kNone || bytes < kLongRunBytes) return 0;
  return advance(frame, span.start, kAheadBytes / bytes) ? bytes : 0;
}

/// The same for the first load of the same expression.
int64_t first_run_bytes(const Frame& frame, ValueId load) {
  ValueId first = 0;
  while (!loads_same(frame, load, first, first + 1)) ++first;
  return run_bytes(frame, first);
}

/// What the load will read in the block that it prefetches for. Its axis is kNone if there is none.
Span later_span(const Frame& frame, ValueId load) {
  constexpr int64_t kLeastBlocks = 32;
  const bool pauses =
      frame.stage.ticketed || frame.launch.cluster > 1 || is_loaded_after(frame, load);
  if (!pauses || frame.code.architecture() < 90 || has_producer(frame.stage) ||
      run_bytes(frame, load) == 0)
    return {};
  int64_t bytes = 0;
  for (ValueId id = 0; id < frame.stage.instructions.size(); ++id) bytes += run_bytes(frame, id);
  Span span = span_of(frame, load);
  const int64_t blocks = kAheadBytes / bytes;
  return blocks >= kLeastBlocks && advance(frame, span.start, blocks) ? span : Span{};
}

}  // namespace

std::string_view read_only_space(const Frame& frame) {
  return frame.starts_early ? "global" : "global.nc";
}

std::string_view load_space(const Frame& frame, ValueId load) {
  constexpr int64_t kPieceBytes = 256;
  const Nest& nest = frame.kernel.nest;
  const Expression& expression = frame.expression(load);
  const auto is_long_run = [&](const FormulaTerm& term) {
    if (term.kind != AtomKind::axis || !term.coefficient.is(1)) return false;
    int64_t in_block = bytes_of(expression.dtype);
    for (const AffineTerm& digit : frame.instruction(load).coordinates[term.id].terms)
      in_block *= names_block(frame, digit) ? 1 : frame.variable(digit.variable).extent;
    return in_block >= kPieceBytes && range_of(nest, nest.axes[term.id].extent).most >=
                                          kLongRunBytes / bytes_of(expression.dtype);
  };
  if (frame.stage.ticketed || frame.launch.cluster > 1 ||
      std::ranges::none_of(expression.formula.terms, is_long_run)) {
    return read_only_space(frame);
  }
  // A row's last pass makes room for the other rows. Narrow loads share their lines with the next
  // ones, and so only gain where many rows are under way.
  const Instruction& instruction = frame.instruction(load);
  if ((instruction.count * bytes_of(instruction.dtype) == kMaxRunBytes ||
       frame.stage.resident_blocks >= 4) &&
      is_loaded_before(frame, load) && !is_loaded_after(frame, load) &&
      first_run_bytes(frame, load) > 0) {
    return frame.starts_early ? "global.cs" : "global.cs.nc";
  }
  // DRAM is faster in longer pieces.
  return frame.starts_early ? "global.L2::256B" : "global.nc.L2::256B";
}

void prefetch(Frame& frame, const Operand& address, const Operand& bytes,
              const Operand& condition) {
  Code& code = frame.code;
  // Buffers are aligned, so rounding both down stays within them.
  const Operand whole = code.pure(Width::b32, "and.b32", {bytes, immediate(-kMaxRunBytes)});
  const Address aligned{code.pure(Width::b64, "and.b64", {address, immediate(-kMaxRunBytes)})};
  code.emit("cp.async.bulk.prefetch.L2.global", {aligned.text(), whole},
            code.both(condition, code.compare("gt.s", Width::b32, whole, "0")));
}

void prefetch_for_later_block(Frame& frame, ValueId load) {
  const Span span = later_span(frame, load);
  if (span.axis == kNone) return;
  const Expression& expression = frame.expression(load);
  Code& code = frame.code;
  Indices& indices = frame.indices;
  const Width width = indices.width();
  Operand acts = code.compare("eq.b", Width::b32, code.thread(), "0");
  for (const FormulaTerm& term : expression.formula.terms)
    acts = code.both(acts, indices.below(span.start[term.id], term.id));

  const Operand room = code.pure(width, sized("sub.s", width),
                                 {indices.size(frame.kernel.nest.axes[span.axis].extent, width),
                                  indices.value_of(span.start[span.axis])});
  const Operand length = code.pure(width, sized("min.s", width), {room, immediate(span.length)});
  const Operand bytes =
      code.pure(Width::b32, "mul.lo.s32",
                {indices.resize(length, width, Width::b32), immediate(bytes_of(expression.dtype))});
  const Address address = global_address(
      frame, expression.slot, indices.evaluate(expression.formula, span.start), expression.dtype);
  const Operand first =
      code.pure(Width::b64, "add.s64", {address.base, immediate(address.offset, Width::b64)});
  prefetch(frame, first, bytes, acts);
}

}  // namespace samebits::ptx
