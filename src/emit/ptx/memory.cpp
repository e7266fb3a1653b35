#include "emit/ptx/memory.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "emit/ptx/caching.h"
#include "emit/ptx/fragment_reads.h"

namespace samebits::ptx {
namespace {

const Region& region_of(const Frame& frame, ValueId id) {
  return frame.kernel.regions[frame.instruction(id).slot];
}

/// What a `load` or `copy` reads.
Run source_run(Frame& frame, ValueId id) {
  const Instruction& access = frame.instruction(id);
  const Expression& load = frame.expression(id);
  const Operand atom = frame.operand_atom(id);
  const Operand in_mask = frame.indices.in_mask(access);
  const Operand guarded = frame.indices.holds(load.guard, access.coordinates, atom);
  const Offset offset = frame.indices.evaluate(load.formula, access.coordinates, atom);
  return {load_space(frame, id), global_address(frame, load.slot, offset, load.dtype), load.dtype,
          frame.code.both(in_mask, guarded)};
}

/// One position of a `read` or a `write`.
struct Cell {
  Offset offset;
  Operand condition;
  Element* element = nullptr;
};

/// The longest aligned run at the front of `cells`, which are sorted.
size_t run_length(std::span<const Cell> cells, DType dtype) {
  const Cell& first = cells.front();
  const int64_t alignment = std::gcd(first.offset.divisor, first.offset.constant);
  int64_t contiguous = 1;
  while (contiguous < std::min(std::ssize(cells), kMaxRunBytes / bytes_of(dtype))) {
    const Cell& next = cells[contiguous];
    if (next.offset.base != first.offset.base || next.condition != first.condition ||
        next.offset.constant != first.offset.constant + contiguous) {
      break;
    }
    ++contiguous;
  }
  int64_t length = 1;
  while (2 * length <= contiguous && alignment % (2 * length) == 0) length *= 2;
  return length;
}

/// Groups the positions of a `read` or `write` into runs. `value` is what is read or written.
void for_each_cell_run(Frame& frame, ValueId id, ValueId value,
                       const std::function<void(std::span<const Cell>)>& body) {
  const Region& region = region_of(frame, id);
  std::vector<Cell> cells;
  frame.indices.unroll(frame.registers(id), [&] {
    const Operand leads = frame.indices.all_zero(frame.instruction(id).variables);
    if (leads != kNever) cells.push_back({cell_offset(frame, id), leads, &frame.at(value)});
  });
  std::ranges::stable_sort(
      cells, {}, [](const Cell& cell) { return std::tie(cell.offset.base, cell.offset.constant); });
  for (std::span<const Cell> rest = cells; !rest.empty();) {
    const size_t length = run_length(rest, region.dtype);
    body(rest.first(length));
    rest = rest.subspan(length);
  }
}

Run run_from(Frame& frame, ValueId id, const Cell& first) {
  return {"shared", cell_address(frame, id, first.offset), region_of(frame, id).dtype,
          first.condition};
}

/// Whether each thread reads the same cells of every slot of a swizzled queue.
bool is_steady_read(const Frame& frame, ValueId id) {
  const auto is_steady = [&](const Affine& coordinate) {
    return std::ranges::none_of(coordinate.terms, [&](const AffineTerm& term) {
      return frame.variable(term.variable).kind == VariableKind::loop;
    });
  };
  const Instruction& read = frame.instruction(id);
  return read.opcode == Opcode::read && region_of(frame, id).swizzle != 0 &&
         std::ranges::all_of(read.cell, is_steady);
}

Address place_in_slot(Frame& frame, ValueId id, const Offset& offset, bool swizzled) {
  constexpr int64_t kPatternBytes = 1024;
  Code& code = frame.code;
  const int64_t size = bytes_of(frame.instruction(id).dtype);
  const int64_t bytes = offset.constant * size;
  const int64_t within = swizzled ? bytes % kPatternBytes : 0;
  Operand place =
      code.pure(Width::b32, "mad.lo.s32",
                {offset.base.empty() ? "0" : offset.base, immediate(size), immediate(within)});
  if (swizzled) {
    const Operand row = code.pure(Width::b32, "shr.u32", {place, "3"});
    place =
        code.pure(Width::b32, "xor.b32", {place, code.pure(Width::b32, "and.b32", {row, "0x70"})});
  }
  // The assembler would compute it again in every step, but does not repeat a shuffle.
  if (is_steady_read(frame, id)) place = shuffle(code, DType::uint32, "bfly", {place}, "0").name;
  return {place, bytes - within};
}

}  // namespace

Address global_address(Frame& frame, uint32_t slot, const Offset& offset, DType dtype) {
  Code& code = frame.code;
  Address address{code.parameter(Width::b64, slot)};
  if (!offset.base.empty()) {
    const char* opcode = frame.indices.width() == Width::b32 ? "mad.wide.s32" : "mad.lo.s64";
    address.base =
        code.pure(Width::b64, opcode, {offset.base, immediate(bytes_of(dtype)), address.base});
  }
  const auto bytes = static_cast<int64_t>(static_cast<uint64_t>(offset.constant) * size_of(dtype));
  if (bytes == static_cast<int32_t>(bytes)) return {address.base, bytes};
  return {code.pure(Width::b64, "add.s64", {address.base, immediate(bytes, Width::b64)})};
}

Offset cell_offset(Frame& frame, ValueId id) {
  const Instruction& access = frame.instruction(id);
  const Region& region = region_of(frame, id);
  const Width width = region.space == Space::scratch ? frame.indices.width() : Width::b32;
  Offset offset = frame.indices.cell(region, access.cell, width);
  if (region.depth > 0) return offset;
  offset.constant += frame.layout.region_offsets[access.slot] / bytes_of(region.dtype);
  return offset;
}

Address cell_address(Frame& frame, ValueId id, const Offset& offset) {
  const Region& region = region_of(frame, id);
  if (region.depth > 0) return address_in_slot(frame, id, offset, region.swizzle != 0);
  if (region.space == Space::scratch) {
    return global_address(frame, frame.layout.slots.scratch, offset, region.dtype);
  }
  const int64_t bytes = bytes_of(region.dtype);
  Operand base = frame.code.shared_base();
  if (!offset.base.empty()) {
    base = frame.code.pure(Width::b32, "mad.lo.s32", {offset.base, immediate(bytes), base});
  }
  return {base, offset.constant * bytes};
}

Address address_in_slot(Frame& frame, ValueId id, const Offset& offset, bool swizzled) {
  const auto [place, bytes] = place_in_slot(frame, id, offset, swizzled);
  const Operand& start = frame.slot_starts[frame.instruction(id).slot];
  return {frame.code.pure(Width::b32, "add.s32", {start, place}), bytes};
}

void place_reads_early(Frame& frame, ValueId loop, const std::vector<bool>& runs) {
  for (ValueId id = loop + 1; frame.instruction(id).opcode != Opcode::end; ++id) {
    if (!runs[id] || !is_steady_read(frame, id)) continue;
    for_each_cell_run(frame, id, id, [&](std::span<const Cell> cells) {
      place_in_slot(frame, id, cells[0].offset, true);
    });
  }
}

void emit_load(Frame& frame, ValueId id) {
  frame.indices.for_each_run(id, [&](std::span<const VariableId> within) {
    const auto loaded = load_run(frame.code, source_run(frame, id), size_t{1} << within.size());
    auto next = loaded.begin();
    frame.indices.unroll(within, [&] { frame.at(id) = *next++; });
  });
  if (!frame.in_loop) prefetch_for_later_block(frame, id);
}

void emit_store(Frame& frame, ValueId id) {
  const Instruction& store = frame.instruction(id);
  const Nest& nest = frame.kernel.nest;
  frame.indices.for_each_run(id, [&](std::span<const VariableId> within) {
    const Operand leads = frame.indices.all_zero(store.variables);
    const Operand condition = frame.code.both(leads, frame.indices.in_mask(store));
    if (condition == kNever) return;
    const Offset offset =
        frame.indices.evaluate(nest.outputs[store.slot].offset, store.coordinates);
    const Address address =
        global_address(frame, nest.input_count + store.slot, offset, store.dtype);
    std::vector<Element> elements;
    frame.indices.unroll(within, [&] { elements.push_back(frame.operand(id, 0)); });
    store_run(frame.code, {"global", address, store.dtype, condition}, elements);
  });
}

void emit_read(Frame& frame, ValueId id) {
  if (read_fragments(frame, id)) return;
  for_each_cell_run(frame, id, id, [&](std::span<const Cell> cells) {
    Run run = run_from(frame, id, cells[0]);
    if (region_of(frame, id).space == Space::scratch) run.space = read_only_space(frame);
    const std::vector<Element> loaded = load_run(frame.code, run, cells.size());
    for (size_t i = 0; i < cells.size(); ++i) *cells[i].element = loaded[i];
  });
}

void emit_write(Frame& frame, ValueId id) {
  const Space space = region_of(frame, id).space;
  const ValueId value = frame.instruction(id).operands[0];
  for_each_cell_run(frame, id, value, [&](std::span<const Cell> cells) {
    Run run = run_from(frame, id, cells[0]);
    std::vector<Element> elements;
    for (const Cell& cell : cells) elements.push_back(*cell.element);
    if (space != Space::cluster || frame.launch.cluster == 1) {
      if (space == Space::scratch) run.space = "global";
      store_run(frame.code, run, elements);
      return;
    }
    const Operand own = run.address.base;
    run.space = "shared::cluster";
    for (int64_t rank = 0; rank < frame.launch.cluster; ++rank) {
      run.address.base =
          frame.code.pure(Width::b32, "mapa.shared::cluster.u32", {own, immediate(rank)});
      store_run(frame.code, run, elements);
    }
  });
}

void emit_copy(Frame& frame, ValueId id) {
  const Region& region = region_of(frame, id);
  frame.indices.for_each_run(id, [&](std::span<const VariableId> within) {
    const Run source = source_run(frame, id);
    const Operand from = source.address.text();
    const Operand to = cell_address(frame, id, cell_offset(frame, id)).text();
    const int64_t bytes = bytes_of(region.dtype) << within.size();
    // Only whole vectors may bypass the first-level cache. A ring's next tile usually follows in
    // memory, and DRAM is faster in longer pieces.
    const std::string opcode = std::string(bytes == kMaxRunBytes ? "cp.async.cg" : "cp.async.ca") +
                               (region.ring ? ".shared.global.L2::256B" : ".shared.global");
    const Operand size = immediate(bytes);
    const Operand leads = frame.indices.all_zero(frame.instruction(id).variables);
    if (source.condition == kAlways) {
      frame.code.emit(opcode, {to, from, size}, leads);
    } else {
      // The last operand is how many bytes to read; the rest are filled with zeros.
      const Operand read = frame.code.select(Width::b32, source.condition, size, "0");
      frame.code.emit(opcode, {to, from, size, read}, leads);
    }
  });
}

}  // namespace samebits::ptx
