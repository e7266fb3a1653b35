#include "emit/ptx/ptx.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "emit/observed.h"
#include "emit/ptx/folds.h"
#include "emit/ptx/memory.h"
#include "emit/ptx/values.h"

namespace samebits::ptx {
namespace {

/// Walks one stage, and owns its grid and its barriers.
class StageEmitter {
 public:
  StageEmitter(const Kernel& kernel, const Layout& layout, size_t stage, int architecture)
      : frame_(kernel, layout, stage, architecture),
        tickets_(frame_),
        folds_(frame_, tickets_),
        needs_canonical_nan_(needs_canonical_nan(kernel, frame_.stage)),
        only_computed_with_(only_computed_with(frame_.stage)) {}

  std::string entry() {
    expect(geometry(frame_.stage, VariableKind::lane) == kLanes, "a stage uses whole warps");
    const ValueId first = enter_grid();
    // A block may write to another only once that has started, and must outlive such writes.
    const ValueId meeting = first_use_of_cluster();
    if (meeting != kNone) frame_.code.emit("barrier.cluster.arrive.relaxed.aligned", {});
    for (ValueId id = first; id < frame_.stage.instructions.size(); ++id) {
      if (id == meeting) frame_.code.emit("barrier.cluster.wait.aligned", {});
      emit(id);
      if (needs_canonical_nan_[id]) canonicalize_value(id);
    }
    if (has_remote_writes_) cluster_barrier();
    frame_.code.emit("ret", {});
    return fmt::format("{}{{\n{}}}\n", signature(), frame_.code.text());
  }

 private:
  [[nodiscard]] std::string signature() const {
    const StageLayout& launch = frame_.launch;
    std::string text = fmt::format("\n.visible .entry {}(.param .align 8 .b8 slots[{}])\n",
                                   launch.entry, 8 * frame_.layout.slots.count);
    text += fmt::format(".reqntid {}, 1, 1\n", launch.threads);
    if (frame_.stage.resident_blocks > 0) {
      text += fmt::format(".minnctapersm {}\n", frame_.stage.resident_blocks);
    }
    if (launch.cluster > 1) {
      text += fmt::format(".explicitcluster\n.reqnctapercluster {}, 1, 1\n", launch.cluster);
    }
    return text;
  }

  /// Splits the block's number into the grid variables. Returns the first other instruction.
  ValueId enter_grid() {
    Code& code = frame_.code;
    const std::vector<Instruction>& instructions = frame_.stage.instructions;
    ValueId digits = 0;
    while (digits < instructions.size() && instructions[digits].opcode == Opcode::grid) ++digits;
    const char* number = frame_.launch.cluster > 1 ? "%clusterid.x" : "%ctaid.x";
    Operand rest = frame_.stage.ticketed ? tickets_.take() : code.copy(Width::b32, number);
    for (ValueId id = digits; id-- > 0;) {
      const Operand count = frame_.indices.resize(frame_.indices.count(instructions[id]),
                                                  frame_.indices.width(), Width::b32);
      Operand digit = rest;
      if (id == 0) {
        code.emit("ret", {}, code.compare("ge.u", Width::b32, digit, count));
      } else {
        // An empty grid is never launched, but the assembler refuses a constant divisor of zero.
        const Operand divisor = code.pure(Width::b32, "max.u32", {count, "1"});
        rest = code.pure(Width::b32, "div.u32", {rest, divisor});
        const Operand whole = code.pure(Width::b32, "mul.lo.s32", {rest, divisor});
        digit = code.pure(Width::b32, "sub.s32", {digit, whole});
      }
      frame_.indices.bind(instructions[id].variable, digit);
    }
    return digits;
  }

  [[nodiscard]] bool is_remote_write(const Instruction& instruction) const {
    return frame_.launch.cluster > 1 && instruction.opcode == Opcode::write &&
           frame_.kernel.regions[instruction.slot].space == Space::cluster;
  }

  [[nodiscard]] bool is_cluster_barrier(const Instruction& instruction) const {
    return frame_.launch.cluster > 1 && instruction.opcode == Opcode::barrier &&
           instruction.count == 1;
  }

  /// The first instruction that involves other blocks, or the outermost loop around it.
  [[nodiscard]] ValueId first_use_of_cluster() const {
    ValueId outermost = 0;
    int depth = 0;
    for (ValueId id = 0; id < frame_.stage.instructions.size(); ++id) {
      const Instruction& instruction = frame_.instruction(id);
      if (depth == 0) outermost = id;
      if (instruction.opcode == Opcode::loop) ++depth;
      if (instruction.opcode == Opcode::end) --depth;
      if (is_remote_write(instruction) || is_cluster_barrier(instruction)) return outermost;
    }
    return kNone;
  }

  void cluster_barrier() {
    frame_.code.emit("barrier.cluster.arrive.aligned", {});
    frame_.code.emit("barrier.cluster.wait.aligned", {});
    if (!folds_.in_loop()) has_remote_writes_ = false;
  }

  void canonicalize_value(ValueId id) {
    for (Element& element : frame_.elements(id)) {
      element = canonicalize(frame_.code, frame_.instruction(id).dtype, element);
    }
  }

  void emit(ValueId id) {
    const Instruction& instruction = frame_.instruction(id);
    has_remote_writes_ = has_remote_writes_ || is_remote_write(instruction);
    switch (instruction.opcode) {
      case Opcode::grid: internal_error("grid instructions come first");
      case Opcode::loop: folds_.open_loop(id); break;
      case Opcode::end: folds_.close_loop(); break;
      case Opcode::constant:
      case Opcode::scalar:
      case Opcode::position:
      case Opcode::test:
      case Opcode::identity:
      case Opcode::pad:
      case Opcode::finish:
      case Opcode::pick:
      case Opcode::choose:
      case Opcode::combine: frame_.define(id, [&] { return simple_element(frame_, id); }); break;
      case Opcode::bound: emit_bound(frame_, id); break;
      case Opcode::map: emit_map(frame_, id, only_computed_with_[id]); break;
      case Opcode::load: emit_load(frame_, id); break;
      case Opcode::store: emit_store(frame_, id); break;
      case Opcode::reduce: folds_.reduce(id); break;
      case Opcode::accumulator: folds_.accumulator(id); break;
      case Opcode::accumulate: folds_.accumulate(id); break;
      case Opcode::total: folds_.total(id); break;
      case Opcode::prefix: folds_.prefix(id); break;
      case Opcode::previous: folds_.previous(id); break;
      case Opcode::write: emit_write(frame_, id); break;
      case Opcode::read: emit_read(frame_, id); break;
      case Opcode::copy: emit_copy(frame_, id); break;
      case Opcode::commit: frame_.code.emit("cp.async.commit_group", {}); break;
      case Opcode::wait:
        frame_.code.emit("cp.async.wait_group", {immediate(instruction.count)});
        break;
      case Opcode::barrier:
        if (is_cluster_barrier(instruction)) {
          cluster_barrier();
        } else {
          frame_.code.emit("bar.sync", {"0"});
        }
        break;
    }
  }

  Frame frame_;
  Tickets tickets_;
  Folds folds_;
  std::vector<bool> needs_canonical_nan_;
  std::vector<bool> only_computed_with_;
  bool has_remote_writes_ = false;  ///< That no cluster barrier is sure to have followed.
};

}  // namespace
}  // namespace samebits::ptx

namespace samebits {

std::string emit_ptx(const Checked& checked) {
  const Kernel& kernel = checked.kernel();
  const int architecture = checked.profile().architecture;
  expect(checked.profile().target == Target::cuda, "PTX is for kernels checked against a GPU");
  const ptx::Layout layout = ptx::lay_out(kernel);
  // The oldest versions that have all the instructions used, so that old drivers serve.
  std::string text = fmt::format(
      ".version {}\n.target sm_{}\n.address_size 64\n\n"
      ".extern .shared .align 64 .b8 shared_memory[];\n",
      architecture >= 90 ? "8.0" : "7.0", architecture);
  for (size_t stage = 0; stage < kernel.stages.size(); ++stage) {
    text += ptx::StageEmitter(kernel, layout, stage, architecture).entry();
  }
  return text;
}

}  // namespace samebits
