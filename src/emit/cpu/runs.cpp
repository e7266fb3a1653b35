#include "emit/cpu/runs.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <utility>

#include "emit/cpu/accesses.h"
#include "emit/cpu/control.h"
#include "emit/cpu/interleaving.h"
#include "emit/cpu/quotients.h"
#include "emit/cpu/steering.h"

namespace samebits::cpu {
namespace {

/// How far one step of a variable moves an access whose formula has axes only, if that is constant.
std::optional<int64_t> stride_of(const Function& function, const Instruction& instruction,
                                 VariableId variable) {
  const auto coefficient = [&](const Affine& affine) {
    const auto term = std::ranges::find(affine.terms, variable, &AffineTerm::variable);
    return term == affine.terms.end() ? 0 : term->coefficient;
  };
  int64_t stride = 0;
  if (const Formula* formula = formula_of(function, instruction)) {
    for (const FormulaTerm& term : formula->terms) {
      const int64_t moves = coefficient(instruction.coordinates[term.id]);
      if (moves != 0 && !term.coefficient.is_constant()) return std::nullopt;
      stride += moves * term.coefficient.value;
    }
    return stride;
  }
  const Region& region = function.kernel.regions[instruction.slot];
  for (size_t dimension = 0; dimension < region.dimensions.size(); ++dimension) {
    stride += coefficient(instruction.cell[dimension]) * region.dimensions[dimension].stride;
  }
  return stride;
}

bool may_transpose(const Function& function, const Instruction& instruction) {
  const auto is_axis = [](const FormulaTerm& term) { return term.kind == AtomKind::axis; };
  const Formula* formula = formula_of(function, instruction);
  if (size_of(instruction.dtype) != 4 || !instruction.variables.empty() ||
      !guard_of(function, instruction).empty() ||
      (formula != nullptr && !std::ranges::all_of(formula->terms, is_axis))) {
    return false;
  }
  const std::vector<Variable>& variables = function.stage.variables;
  for (VariableId id = 0; id < variables.size(); ++id) {
    if (variables[id].kind != VariableKind::lane || variables[id].bit != 0) continue;
    const std::optional<int64_t> stride = stride_of(function, instruction, id);
    return !stride || *stride < -1 || *stride > 1;
  }
  return false;
}

/// Whether the mask is known to hold in every lane of an element.
bool is_inside(Function& function, const Instruction& instruction, const Digits& digits) {
  const Predicate mask = Site(function, instruction, digits, function.code.lanes() - 1).where({});
  return mask.is_always();
}

bool has_lanes_apart(const Function& function, const Instruction& instruction, int64_t stride) {
  const std::vector<Variable>& variables = function.stage.variables;
  for (VariableId id = 0; id < variables.size(); ++id) {
    if (variables[id].kind == VariableKind::lane &&
        stride_of(function, instruction, id) != stride << variables[id].bit) {
      return false;
    }
  }
  return true;
}

/// Repeats a run for the neighbours of its digit of `variable`, in an aligned group of `count`.
std::vector<Digits> lengthened(const std::vector<Digits>& run, VariableId variable, int64_t count) {
  std::vector<Digits> longer;
  for (int64_t neighbour = 0; neighbour < count; ++neighbour) {
    for (Digits digits : run) {
      digits[variable] = (digits[variable] / count * count) + neighbour;
      longer.push_back(std::move(digits));
    }
  }
  return longer;
}

std::vector<Digits> run_of(const Function& function, const Instruction& instruction,
                           const Digits& digits, int64_t length) {
  const std::vector<Variable>& variables = function.stage.variables;
  std::vector<Digits> run = {digits};
  for (VariableId id = 0; id < variables.size() && std::ssize(run) < length;) {
    const int64_t count = std::gcd(variables[id].extent, length / std::ssize(run));
    if (variables[id].kind == VariableKind::unrolled && count > 1 &&
        stride_of(function, instruction, id) == std::ssize(run)) {
      run = lengthened(run, id, count);
      id = 0;
    } else {
      ++id;
    }
  }
  if (std::ssize(run) < length) run.clear();
  return run;
}

/// A triple is held in four registers, of which the mask excludes the last.
std::vector<Digits> triple_of(Function& function, const Instruction& store, const Digits& digits) {
  std::vector<Digits> run = run_of(function, store, digits, 4);
  if (run.empty() || !Site(function, store, run.back(), 0).where({}).never) return {};
  run.pop_back();
  const auto is_whole = [&](const Digits& place) { return is_inside(function, store, place); };
  return std::ranges::all_of(run, is_whole) ? run : std::vector<Digits>();
}

/// The last whole run of a row that ends within the tile. It overlaps the run before it.
std::vector<Digits> last_run(Function& function, const Instruction& instruction,
                             const Digits& digits) {
  const auto is_whole = [&](const Digits& place) {
    return is_inside(function, instruction, place);
  };
  if (!is_whole(digits)) return {};
  for (int64_t length = 2 * kShortRow;; length *= 2) {
    const std::vector<Digits> run = run_of(function, instruction, digits, length);
    if (run.empty() || !is_whole(run[0])) return {};
    // A run may go on over a masked gap into the next row, so the first gap must be this one's.
    const auto end = std::ranges::find_if_not(run, is_whole);
    if (end - run.begin() < int64_t{kShortRow}) continue;
    if (end == run.end() || !Site(function, instruction, *end, 0).where({}).never) return {};
    std::vector<Digits> last(end - kShortRow, end);
    if (std::ranges::count(last, digits) == 0) last.clear();
    return last;
  }
}

/// A run's mask, as far as it is not known to hold.
struct RunMask {
  AxisSet across = 0;  ///< The axes on which the whole run has one coordinate.
  Predicate along;     ///< That it ends inside the others, if all lanes agree on that.
};

RunMask mask_of(Function& function, const Instruction& load, std::span<const Digits> run) {
  RunMask mask;
  for (AxisSet rest = load.mask & ~function.inside; rest != 0; rest &= rest - 1) {
    const auto axis = static_cast<AxisId>(std::countr_zero(rest));
    const Offset first = Site(function, load, run[0]).room(axis, load.coordinates[axis]);
    const Offset last = Site(function, load, run.back()).room(axis, load.coordinates[axis]);
    if (first.base.constant == last.base.constant) {
      mask.across |= axis_bit(axis);
    } else if (last.is_uniform()) {
      require(function, mask.along, last);
    } else {
      mask.along.never = true;
    }
  }
  return mask;
}

/// A load's run whose mask needs no test for each element.
std::vector<Digits> masked_run(Function& function, const Instruction& instruction,
                               const Digits& digits, int64_t length) {
  if (instruction.opcode != Opcode::load) return {};
  std::vector<Digits> run = run_of(function, instruction, digits, length);
  if (run.empty() || Site(function, instruction, run[0], 0).where({}).never ||
      mask_of(function, instruction, run).along.never) {
    return {};
  }
  return run;
}

/// Where a lane's run starts, or zeros if the lane is outside one of these axes.
Operand row_or_zeros(Function& function, const Instruction& instruction, const Digits& first,
                     int lane, AxisSet masked) {
  Code& code = function.code;
  Site site(function, instruction, first, lane);
  const Sum bytes = bytes_at(function, instruction, offset_of(function, instruction, site).base);
  Predicate within;
  for (; masked != 0; masked &= masked - 1) {
    const auto axis = static_cast<AxisId>(std::countr_zero(masked));
    require(function, within, site.room(axis, instruction.coordinates[axis]));
  }
  if (within.is_always()) return address_of(code, bytes);
  if (within.never)
    return address_of(code, {.terms = {{pointer_to(code, code.zeros(kMaxVectorBytes)), 1}}});
  if (const auto address = steer(function, instruction, first, bytes, within.uniform))
    return *address;
  return address_of(code, {.terms = {{or_zeros(code, within.uniform, bytes, kMaxVectorBytes), 1}}});
}

/// A loop that transposes one piece of memory reads it in an order that no processor foresees. So
/// it asks for the next such piece, in order.
void prefetch_next_piece(Function& function, const Instruction& load, std::span<const Digits> run) {
  constexpr int64_t kCacheLine = 64;
  constexpr int64_t kPage = 4096;
  Code& code = function.code;
  if (load.opcode != Opcode::load) return;
  Site site(function, load, run[0], 0);
  Sum bytes = bytes_at(function, load, offset_of(function, load, site).base);
  const auto [counter, step] =
      std::ranges::max(bytes.terms, {}, [&](const auto& term) { return code.level(term.first); });
  const int64_t row_bytes = step * loop_extent(function, counter);
  if (step != 4 * std::ssize(run) || row_bytes >= kPage || row_bytes < 4 * kCacheLine ||
      !has_lanes_apart(function, load, row_bytes / 4)) {
    return;
  }
  bytes.constant += row_bytes * code.lanes();
  bytes.add(counter, step * (code.lanes() - 1));
  for (int64_t line = 0; line < step * code.lanes(); line += kCacheLine)
    prefetch(code, address_of(code, bytes).after(line));
}

std::vector<Operand> rows_of(Function& function, const Instruction& instruction,
                             const Digits& first, AxisSet masked = 0) {
  std::vector<Operand> rows;
  rows.reserve(function.code.lanes());
  for (int lane = 0; lane < function.code.lanes(); ++lane)
    rows.push_back(row_or_zeros(function, instruction, first, lane, masked));
  return rows;
}

}  // namespace

std::vector<Digits> transposed_run(Function& function, const Instruction& instruction,
                                   const Digits& digits) {
  if (!may_transpose(function, instruction)) return {};
  const auto whole_run = [&](int64_t length) {
    std::vector<Digits> run = run_of(function, instruction, digits, length);
    const auto is_whole = [&](const Digits& place) {
      return is_inside(function, instruction, place);
    };
    if (!std::ranges::all_of(run, is_whole)) run.clear();
    return run;
  };
  if (instruction.opcode == Opcode::store) {
    if (has_lanes_apart(function, instruction, 2)) return whole_run(2);
    if (has_lanes_apart(function, instruction, 3)) return triple_of(function, instruction, digits);
  }
  // Sixteen rows can evict each other from the cache, so each is then read whole and once.
  if (function.code.lanes() > 8) {
    std::vector<Digits> run = whole_run(function.code.lanes());
    if (!run.empty()) return run;
    run = masked_run(function, instruction, digits, function.code.lanes());
    if (!run.empty() && mask_of(function, instruction, run).along.is_always()) return run;
  }
  std::vector<Digits> run = whole_run(kShortRow);
  if (run.empty()) run = last_run(function, instruction, digits);
  return run.empty() ? masked_run(function, instruction, digits, kShortRow) : run;
}

std::vector<Vector> fetch_run(Function& function, const Instruction& instruction,
                              std::span<const Digits> run) {
  Code& code = function.code;
  const bool is_whole = is_inside(function, instruction, run.back());
  const RunMask mask = is_whole ? RunMask{} : mask_of(function, instruction, run);
  const auto transpose = [&] {
    prefetch_next_piece(function, instruction, run);
    return load_columns(code, instruction.dtype,
                        rows_of(function, instruction, run[0], mask.across), run.size());
  };
  if (mask.along.is_always()) return transpose();
  std::vector<Vector> result(run.size());
  for (Vector& column : result) column = variable(code, instruction.dtype);
  if_all_hold(
      code, mask.along.uniform,
      [&] {
        const std::vector<Vector> columns = transpose();
        for (size_t i = 0; i < run.size(); ++i) assign(code, result[i], columns[i]);
      },
      [&] {
        for (size_t i = 0; i < run.size(); ++i)
          assign(code, result[i], fetch(function, instruction, run[i], {}));
      });
  for (const Vector& column : result) freeze(code, column);
  return result;
}

void deposit_run(Function& function, const Instruction& instruction, std::span<const Digits> run,
                 std::span<const Vector> sources) {
  const std::vector<Operand> rows = rows_of(function, instruction, run[0]);
  if (run.size() < kShortRow) {
    store_interleaved(function.code, rows[0], sources);
  } else {
    store_columns(function.code, rows, sources);
  }
}

}  // namespace samebits::cpu
