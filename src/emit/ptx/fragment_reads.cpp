#include "emit/ptx/fragment_reads.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <utility>

#include "emit/ptx/memory.h"

namespace samebits::ptx {
namespace {

using Variables = std::vector<VariableId>;

constexpr int64_t kRun = 8;

/// The read's register variables. The first is the one whose two values a multiplication wants in
/// one register, and the next follow its operand list. Empty if no multiplication uses the read.
Variables registers_for_multiply(const Frame& frame, ValueId read) {
  Variables order;
  for (const Instruction& user : frame.stage.instructions) {
    if (user.opcode != Opcode::multiply) continue;
    if (user.operands[2] == read) order = user.fragments[1].rows;
    if (user.operands[1] != read) continue;
    order = user.fragments[0].columns;
    order.insert(order.begin() + 1, user.fragments[0].rows.begin(), user.fragments[0].rows.end());
  }
  const Variables& own = frame.registers(read);
  if (order.empty() || std::ranges::count(own, order[0]) == 0) return {};
  std::erase_if(order, [&](VariableId id) { return std::ranges::count(own, id) == 0; });
  for (const VariableId id : std::views::reverse(own)) {
    if (std::ranges::count(order, id) == 0 && frame.variable(id).extent == 2) order.push_back(id);
  }
  return order;
}

/// Whether `run` counts 8 neighbouring cells, and all else moves by whole runs.
bool counts_aligned_run(const Region& region, const std::vector<Affine>& cell,
                        std::span<const VariableId> run) {
  std::map<VariableId, int64_t> strides;
  for (size_t i = 0; i < cell.size(); ++i) {
    const int64_t stride = region.dimensions[i].stride;
    const bool wraps = i == 0 && region.ring;
    if ((wraps ? 1 : cell[i].constant) * stride % kRun != 0) return false;
    for (const AffineTerm& term : cell[i].terms)
      strides[term.variable] += term.coefficient * stride;
  }
  for (size_t bit = 0; bit < run.size(); ++bit) {
    if (std::exchange(strides[run[bit]], 0) != int64_t{1} << bit) return false;
  }
  return std::ranges::all_of(strides, [](const auto& entry) { return entry.second % kRun == 0; });
}

}  // namespace

bool read_fragments(Frame& frame, ValueId read) {
  const Instruction& instruction = frame.instruction(read);
  const Region& region = frame.kernel.regions[instruction.slot];
  const int64_t start = frame.layout.region_offsets[instruction.slot];
  if (!is_half(region.dtype) || region.space != Space::shared || region.depth > 0 ||
      start % kMaxRunBytes != 0) {
    return false;
  }
  Variables registers = registers_for_multiply(frame, read);
  if (registers.empty()) return false;
  const VariableId pair = registers[0];
  const Variables squares(registers.begin() + 1,
                          registers.begin() + std::min<int64_t>(std::ssize(registers), 3));
  std::array<VariableId, kLaneBits> lanes{};
  for (int bit = 0; bit < kLaneBits; ++bit) {
    lanes.at(bit) = std::ranges::find(frame.stage.variables, Variable{VariableKind::lane, 2, bit}) -
                    frame.stage.variables.begin();
  }

  // Four lanes get a run, two cells each. Transposed, eight lanes get one cell of it each.
  Variables run{pair, lanes[0], lanes[1]};
  Variables across{lanes[2], lanes[3], lanes[4]};
  const bool transposes = !counts_aligned_run(region, instruction.cell, run);
  if (transposes) std::swap(run, across);
  if (!counts_aligned_run(region, instruction.cell, run)) return false;

  // Lane i names the start of run i % 8 of square i / 8.
  across.insert(across.end(), squares.begin(), squares.end());
  std::vector<Affine> cell = instruction.cell;
  for (Affine& coordinate : cell) {
    std::erase_if(coordinate.terms, [&](const AffineTerm& term) {
      return std::ranges::count(run, term.variable) != 0;
    });
    for (AffineTerm& term : coordinate.terms) {
      const auto found = std::ranges::find(across, term.variable);
      if (found != across.end()) term.variable = lanes.at(found - across.begin());
    }
  }
  Variables others = frame.registers(read);
  std::erase_if(others,
                [&](VariableId id) { return id == pair || std::ranges::count(squares, id) != 0; });
  const Variables slowest_first(squares.rbegin(), squares.rend());
  const std::string opcode = fmt::format("ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16",
                                         1 << squares.size(), transposes ? ".trans" : "");
  frame.indices.unroll(others, [&] {
    std::vector<Operand> words;
    frame.indices.unroll(slowest_first, [&] {
      words.push_back(frame.code.fresh(Width::b32));
      frame.indices.unroll({&pair, 1}, [&] {
        frame.at(read) = {words.back(), 16 * static_cast<int>(frame.indices.current(pair))};
      });
    });
    Offset offset = frame.indices.cell(region, cell, Width::b32);
    offset.constant += start / bytes_of(region.dtype);
    const Operand list = words.size() == 1 ? "{" + words[0] + "}" : vector_of(words);
    frame.code.emit(opcode, {list, cell_address(frame, read, offset).text()});
  });
  return true;
}

}  // namespace samebits::ptx
