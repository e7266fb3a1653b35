#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tile/nest.h"

/// Tile is one kernel: structured SSA in a flat array, on tiles with named axes.
///
/// A kernel's *variables* are the digits of the machine: which block, which iteration, which warp,
/// which lane, which register. Every value is a function of those variables, so operands broadcast
/// by name, and a layout is nothing but a *point*: one affine function of the variables for each
/// axis of the Nest. This is a 128-element row in one warp, with 16-byte accesses:
///
///     row = block,   column = r0 + 2*r1 + 4*l0 + 8*l1 + 16*l2 + 32*l3 + 64*l4
///
/// Emitters unroll the register variables that a value varies with.
namespace samebits {

using VariableId = uint32_t;
using ValueId = uint32_t;  ///< The position of the instruction that defines it, within its stage.

inline constexpr size_t kMaxVariables = 256;
using VariableSet = std::bitset<kMaxVariables>;

enum class VariableKind : uint8_t {
  grid,      ///< A digit of the block's number (of the cluster's, if there are clusters).
  cluster,   ///< Bit `bit` of the block's rank in its cluster.
  warp,      ///< Bit `bit` of the warp's number in its block.
  lane,      ///< Bit `bit` of the lane's number: a thread of a warp, or a SIMD lane of a CPU.
  loop,      ///< The counter of exactly one loop.
  unrolled,  ///< A register index.
};

/// Ranges over [0, extent). A bit has extent 2. Each stage declares each bit of its lanes, warps
/// and cluster once, and so defines its launch geometry. A CPU has lane bits only.
struct Variable {
  VariableKind kind = VariableKind::unrolled;
  int64_t extent = 2;
  int bit = 0;
  friend bool operator==(const Variable&, const Variable&) = default;
};

struct AffineTerm {
  VariableId variable = 0;
  int64_t coefficient = 0;
  friend bool operator==(const AffineTerm&, const AffineTerm&) = default;
};

/// The constant is not negative. Terms are sorted by variable, and their coefficients are positive.
struct Affine {
  int64_t constant = 0;
  std::vector<AffineTerm> terms;
  friend bool operator==(const Affine&, const Affine&) = default;
};

/// A coordinate for each axis of the Nest. Those that an instruction does not depend on are zero.
using Point = std::vector<Affine>;

enum class Space : uint8_t {
  shared,   ///< One for each block: a GPU's shared memory, or a CPU task's packing scratch.
  cluster,  ///< One for each cluster. A write goes to a copy in each block's shared memory.
  scratch,  ///< One for the kernel, in global memory: written in one stage and read in later ones.
};

struct Dimension {
  int64_t extent = 0;
  int64_t stride = 0;  ///< In elements.
  friend bool operator==(const Dimension&, const Dimension&) = default;
};

/// Memory that the kernel owns, aligned to 64 bytes, or 1,024 for a queue. One instruction writes
/// all of it (for a ring, one before the main loop and one in it), each cell once, and a barrier or
/// the end of the stage separates that from the reads, and the reads from the next write. A shared
/// or cluster region belongs to one stage.
struct Region {
  Space space = Space::shared;
  DType dtype = DType::float32;
  std::vector<Dimension> dimensions;
  /// Coordinate 0 of a ring is a sequence number, which is taken modulo the extent of dimension 0.
  bool ring = false;
  /// If positive, the region is a *queue* with that many slots, each with the dimensions.
  int depth = 0;
  /// Of a queue. With 128, bits 7 to 9 of a byte's offset are XORed into bits 4 to 6.
  int swizzle = 0;
  friend bool operator==(const Region&, const Region&) = default;
};

enum class FoldOrder : uint8_t {
  chain,  ///< Left to right.
  tree,   ///< A binary tree over neighbours; a missing right half is left out.
};

/// Below, `expression` is the Nest expression that the instruction computes, or helps to fold. For
/// the instructions from `constant` to `load`, and `copy`, it also supplies the formula, guard and
/// slot; for the others it is only a claim for the checker.
///
/// An instruction with a `mask` acts only where the coordinate on each axis of the mask is below
/// that axis's extent. The coordinates on its other axes must be provably so.
enum class Opcode : uint8_t {
  /// Opens a scope for each value of grid variable `variable`, in parallel. A stage starts with its
  /// grid instructions, outermost first, and they are never closed. The count is the number of
  /// values that pass the limit, which mentions no other variable. Inner digits are the block
  /// number
  /// modulo their counts; the outermost takes what is left, however large, and must have a limit,
  /// which alone stops the blocks of a larger launch.
  grid,
  /// Opens a scope for each value of `variable`, ascending. If `axis` is set there is a limit: the
  /// loop stops at the first value for which `coordinates[0]` is not below that axis's extent. A
  /// limit mentions its own variable, and no lane or register. With an int64 operand, a thread may
  /// also stop once `variable` has reached all its elements of that. On WebGPU, `count` copies of
  /// the body make one iteration.
  loop,
  end,  ///< Closes the innermost loop. Values that were defined in it go out of scope.
  /// Directly follows a loop with a limit, and ends it if the guard of the `test` expression fails
  /// at the point, which is the same in the whole block. It computes in 64 bits.
  leave,

  constant,
  scalar,
  position,  ///< At the point `coordinates`. Like `test`, arbitrary outside the domain.
  test,
  bound,  ///< Clamps operand 0 everywhere; sets the fault word only under the mask and the guard.
  load,   ///< Zero bits where the mask or the guard fails.
  map,    ///< `operation` on the operands.
  /// Writes operand 0 to output `slot` at the point `coordinates`, under the mask, once for each
  /// value of the point's register variables, where all `variables` (the leaders) are zero.
  store,

  identity,  ///< `identity_of(operation, dtype)`: the prefix that comes before element 0.
  /// Operand 0 where `coordinates[0]` is below the extent of `axis`. Elsewhere the identity of
  /// `operation`, but +0 for a float sum.
  pad,
  /// Folds operand 0 over `variable` with `operation`: over a register variable in `order`, or over
  /// a
  /// lane bit, after which both lanes hold the result.
  reduce,
  /// Declares a fold by `operation` in `order` that starts from the identity (+0 for a float sum).
  /// It has one `accumulate`, and folds over all the loops that lie between the two: for a tree,
  /// exactly one.
  accumulator,
  /// Folds operand 1 into accumulator operand 0. With operand 2, it adds their product instead, by
  /// one fma for floats. In a chain it also runs over the register `variables`, the first slowest.
  /// For a dot on tensor cores it replays their steps, over the last three or four variables.
  accumulate,
  /// Stands for an `accumulate`: multiplies the accumulator by operand 2 and adds operand 1, by one
  /// fma.
  decay,
  /// Stands for an `accumulate`: a step of the tensor cores for each value of `variables`.
  /// `fragments` are those of operand 1, operand 2 and the accumulator, as tile/tensor_cores.h lays
  /// them out. If operand 2 is a `matrix`, four warps work together, until a `retire`.
  multiply,
  retire,  ///< Waits for this warp's multiplications.
  total,   ///< The result of accumulator operand 0, in the accumulator's scope, after its loops.
  /// Turns a complete fold into its expression's value: it gains +0 if `finish_adds_zero`.
  finish,

  pick,  ///< Operand 0 where `variable`, a register or a lane bit, is `count`.
  /// Operand 0 with the lane bit `variable` and the register bit `variables[0]` changing places.
  exchange,
  choose,   ///< Operand 0 where `variable`, of extent 2 and any kind, is 0; else operand 1.
  combine,  ///< `operation` on a prefix and the total of the aligned block that follows it.
  /// The inclusive Brent-Kung prefix of operand 0 over `variable`, which is the innermost open loop
  /// or, outside any loop, the innermost grid variable. The latter needs a ticketed stage and an
  /// operand without registers that is the same in the whole block; blocks then publish the totals
  /// of aligned subtrees in write-once cells, and wait only for lower tickets.
  prefix,
  previous,  ///< What `prefix` operand 0 gave for the value before, or the identity for the first.

  // A *carried* value is a mutable variable of any dtype, which only `current` and `update` use.
  // Since `current` copies it, a loop's updates take effect together, in whatever order they come.

  /// Declares one that starts as operand 0, for the loop over `variable` that follows in the same
  /// scope. It has an element for each value of the variables of operand 0 and of the point
  /// `coordinates`. Not in a stage with queues.
  carry,
  /// A copy of carried operand 0 as it is now: within its loop and before its `update`, or after
  /// the loop.
  current,
  /// Sets carried operand 0 to operand 1, which is broadcast to it. Each `carry` has exactly one,
  /// directly in its loop.
  update,

  /// Writes operand 0 to region `slot` at `cell`, once for each value of the cell's register
  /// variables, where all `variables` (the leaders) are zero.
  write,
  read,  ///< Region `slot` at `cell`.
  /// A `load` without operand, then a `write` to a ring, but asynchronous: it has landed once a
  /// `wait` retires its group. Each run moves 4, 8 or 16 bytes.
  copy,
  commit,   ///< Closes a group of this thread's copies, which may be empty.
  wait,     ///< Until at most `count` of this thread's groups are under way.
  barrier,  ///< For the block, or for the cluster if `count` is 1. On a CPU it only orders.

  // A stage with queues has two *roles*. Four further warps, the producer, fill the queues, and act
  // as the threads whose other warp bits are zero. Both roles run all the loops, each with its own
  // instructions and the pure values that those need, so the producer runs ahead by up to `depth`
  // slots. Within one scope, queue `slot` goes through acquire, fill, publish, await, read,
  // release.

  acquire,  ///< The producer waits for a free slot.
  /// Fills it like a `copy`, but by the copy engine, a box at a time: the rows and the columns of
  /// `fragments[0]` are one register variable each. `swizzle` is the engine's.
  fetch,
  publish,  ///< The slot is full once it is filled and `count` bytes have been fetched into it.
  await,    ///< The other warps wait until it is.
  fence,    ///< Lets the tensor cores see what a `write` or a `copy` has put into awaited slots.
  /// A `read` that only a `multiply` can use, which does the reading. `swizzle` is its
  /// descriptor's.
  matrix,
  release,  ///< The warp is done with the slot.
};

inline constexpr Opcode kLastOpcode = Opcode::release;

constexpr bool accumulates(Opcode opcode) {
  return opcode == Opcode::accumulate || opcode == Opcode::decay || opcode == Opcode::multiply;
}
constexpr bool fills_region(Opcode opcode) {
  return opcode == Opcode::write || opcode == Opcode::copy || opcode == Opcode::fetch;
}
constexpr bool has_cell(Opcode opcode) {
  return fills_region(opcode) || opcode == Opcode::read || opcode == Opcode::matrix;
}

/// The variables that count a matrix's rows and its columns, the lowest bit first.
struct Fragment {
  std::vector<VariableId> rows;
  std::vector<VariableId> columns;
  friend bool operator==(const Fragment&, const Fragment&) = default;
};

struct Instruction {
  Opcode opcode = Opcode::end;
  DType dtype = DType::float32;  ///< Of the result, or of what is stored or written.
  Operation operation = Operation::add;
  FoldOrder order = FoldOrder::chain;
  std::array<ValueId, 3> operands{kNone, kNone, kNone};
  ExpressionId expression = kNone;
  VariableId variable = kNone;
  AxisId axis = kNone;
  uint32_t slot = kNone;
  /// For a `load`, `store` or `copy`, a count above 1 is a power of two and claims a vector access
  /// along `axis`. The claim: the coordinate on that axis has binary variables with the
  /// coefficients 1, 2, ... count / 2, which appear nowhere else in the point, and all else in it
  /// is a multiple of count; each such run is contiguous in memory, starts at a multiple of count,
  /// and is wholly in or out of the mask and the guard; the operand does not vary along it. On a
  /// GPU the variables are registers and the run is at most 16 bytes. For a `copy` the cells are
  /// such a run too.
  int64_t count = 0;
  AxisSet mask = 0;
  std::vector<Affine> coordinates;
  std::vector<Affine> cell;  ///< One for each dimension of the region.
  std::vector<VariableId> variables;
  std::vector<Fragment> fragments;
  int swizzle = 0;
  friend bool operator==(const Instruction&, const Instruction&) = default;
};

/// One launch. A stage starts after the one before it has ended.
struct Stage {
  std::vector<Variable> variables;
  std::vector<Instruction> instructions;
  /// Blocks take their numbers from an atomic counter, so a lower number has always started.
  bool ticketed = false;
  /// A hint: how many blocks should fit on one multiprocessor, which caps registers. 0 for none.
  int resident_blocks = 0;
  /// With queues: only the blocks that are resident start, and each takes several numbers in turn.
  bool persistent = false;
  friend bool operator==(const Stage&, const Stage&) = default;
};

struct Kernel {
  std::string name;  ///< The generator and its form, in lower-case letters and underscores.
  Nest nest;
  std::vector<Region> regions;
  std::vector<Stage> stages;
  friend bool operator==(const Kernel&, const Kernel&) = default;
};

/// How many lanes, warps or blocks of a cluster the stage's bits of that kind make.
int64_t geometry(const Stage& stage, VariableKind kind);

/// How many values a `grid` instruction's variable takes.
int64_t grid_count(const Nest& nest, const Stage& stage, const Instruction& grid,
                   std::span<const int64_t> arguments);

/// The product of the stage's grid counts: its blocks, or its clusters if it has them.
int64_t grid_size(const Nest& nest, const Stage& stage, std::span<const int64_t> arguments);

/// For each variable, the most values that it takes in any launch.
std::vector<int64_t> most_values_of(const Nest& nest, const Stage& stage);

/// A bound on how often one thread tests whether to go on with a loop, those that keep trees
/// included.
double iteration_count(const Nest& nest, const Stage& stage);

/// True for a float sum. A scan's prefix keeps the sign of a zero, and tensor cores never give -0.
inline bool finish_adds_zero(const Nest& nest, const Instruction& finish) {
  const Expression& fold = nest.expressions[finish.expression];
  return is_float(finish.dtype) && finish.operation == Operation::add &&
         fold.kind != ExpressionKind::scan && fold.tier == Tier::exact;
}

/// Whether the instruction adds products in the arithmetic of tensor cores.
inline bool is_tensor_product(const Nest& nest, const Instruction& instruction) {
  return instruction.opcode == Opcode::multiply ||
         (instruction.opcode == Opcode::accumulate && instruction.operands[2] != kNone &&
          instruction.expression < nest.expressions.size() &&
          nest.expressions[instruction.expression].tier != Tier::exact);
}

/// Bytes from the first cell to the end of the last, rounded up to the alignment.
int64_t slot_bytes(const Region& region);
inline int64_t region_bytes(const Region& region) {
  return slot_bytes(region) * std::max(region.depth, 1);
}

/// The same where each cell takes 32 bits at least, as on WebGPU.
inline int64_t word_bytes(const Region& region) {
  return region_bytes(region) *
         std::max<int64_t>(4 / static_cast<int64_t>(size_of(region.dtype)), 1);
}

inline constexpr int kProducerWarpBits = 2;
inline constexpr int kMaxLoopCopies = 64;
inline constexpr int kMaxQueues = 4;
inline constexpr int kMaxQueueDepth = 8;

bool has_producer(const Stage& stage);

enum class Role : uint8_t { consumer, producer };

/// For each instruction of a stage with queues, whether the role runs it.
std::vector<bool> work_of(const Stage& stage, Role role);

/// The variables of a fragment's rows and columns.
VariableSet variables_of(const Fragment& fragment);

/// For each instruction, the variables that its value may vary with; for one without a value, those
/// of its operands, point and cell.
std::vector<VariableSet> variation(const Stage& stage);

}  // namespace samebits
