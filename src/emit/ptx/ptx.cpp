#include "emit/ptx/ptx.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "emit/observed.h"
#include "emit/ptx/folds.h"
#include "emit/ptx/memory.h"
#include "emit/ptx/overlap.h"
#include "emit/ptx/pairs.h"
#include "emit/ptx/queues.h"
#include "emit/ptx/rotation.h"
#include "emit/ptx/skew.h"
#include "emit/ptx/values.h"

namespace samebits::ptx {
namespace {

/// The elementwise instructions that end a stage. On a large tile they are emitted a slice at a
/// time, since all its intermediates would not fit in registers.
struct Epilogue {
  ValueId first = 0;
  std::vector<VariableId> slices;
};

Epilogue epilogue_of(Frame& frame) {
  constexpr size_t kLargeTile = 64;
  constexpr size_t kSlice = 32;
  const std::vector<Instruction>& instructions = frame.stage.instructions;
  Epilogue epilogue{static_cast<ValueId>(instructions.size())};
  const ValueId last = epilogue.first - 1;
  if (instructions[last].opcode != Opcode::store || frame.elements(last).size() < kLargeTile)
    return epilogue;
  std::vector<VariableId> free = frame.registers(last);
  for (;; --epilogue.first) {
    const Instruction& next = instructions[epilogue.first - 1];
    const Opcode opcode = next.opcode;
    const bool is_elementwise = (opcode >= Opcode::constant && opcode <= Opcode::store) ||
                                opcode == Opcode::finish || opcode == Opcode::exchange;
    if (!is_elementwise) break;
    for (const VariableId variable :
         opcode == Opcode::exchange ? next.variables : run_variables(next)) {
      std::erase(free, variable);
    }
    if (opcode != Opcode::store) continue;
    for (const VariableId variable : skewed_runs(frame, epilogue.first - 1))
      std::erase(free, variable);
  }
  // Loads should all be under way before the first is needed, unless a product made the tile.
  const auto multiplies = [](const Instruction& each) {
    return accumulates(each.opcode) && each.operands[2] != kNone;
  };
  if (std::ranges::none_of(instructions, multiplies)) return epilogue;
  // The fastest variable stays whole, for casts that convert pairs.
  std::erase(free, frame.registers(last).back());
  for (size_t size = frame.elements(last).size(); const VariableId variable : free) {
    if (size <= kSlice) break;
    epilogue.slices.push_back(variable);
    size /= frame.variable(variable).extent;
  }
  return epilogue;
}

/// Where loops are left early, as under a causal mask, work grows with the innermost grid digit.
/// This permutes the numbers so that it falls within each *group* of the outer digits' values. A
/// group is large enough to even out a persistent grid, and small enough to share the cache.
Operand longest_first(Code& code, const Operand& number, std::span<const Operand> counts,
                      const Operand& surplus) {
  constexpr int64_t kGroupTiles = 528;
  constexpr int64_t kManyGroups = 6;
  constexpr int64_t kShortRow = 8;
  const auto apply = [&](std::string_view opcode, const Operand& a, const Operand& b) {
    return code.pure(Width::b32, opcode, {a, b});
  };
  const auto divide = [&](const Operand& a, const Operand& b) {
    return apply("div.u32", a, apply("max.u32", b, "1"));
  };
  const auto less_product = [&](const Operand& a, const Operand& b, const Operand& c) {
    return apply("sub.s32", a, apply("mul.lo.s32", b, c));
  };
  const Operand& inner = counts.back();
  Operand outer = "1";
  for (const Operand& count : counts.first(counts.size() - 1))
    outer = apply("mul.lo.s32", outer, count);
  const Operand all = apply("mul.lo.s32", outer, inner);
  code.branch(surplus, code.compare("ge.u", Width::b32, number, all));
  // Short tiles, or very many, even out anyway, and single values share the cache best.
  const Operand groups = divide(all, immediate(kGroupTiles));
  const Operand pays = code.both(code.compare("gt.u", Width::b32, inner, immediate(kShortRow)),
                                 code.compare("lt.u", Width::b32, groups, immediate(kManyGroups)));
  const Operand size = code.select(
      Width::b32, pays, apply("add.s32", divide(apply("sub.s32", outer, "1"), groups), "1"), "1");
  const Operand first = apply("mul.lo.s32", divide(number, apply("mul.lo.s32", size, inner)), size);
  const Operand within = less_product(number, first, inner);
  const Operand members =
      code.select(Width::b32, pays, apply("min.u32", size, apply("sub.s32", outer, first)), "1");
  const Operand rank = divide(within, members);
  const Operand member = apply("add.s32", first, less_product(within, rank, members));
  return code.pure(Width::b32, "mad.lo.s32",
                   {member, inner, apply("sub.s32", apply("sub.s32", inner, "1"), rank)});
}

/// Walks one stage, and owns its grid, its roles and its barriers.
class StageEmitter {
 public:
  StageEmitter(const Kernel& kernel, const Layout& layout, size_t stage, int architecture)
      : frame_(kernel, layout, stage, architecture),
        tickets_(frame_),
        queues_(frame_),
        folds_(frame_, tickets_, queues_),
        pairs_(frame_),
        rotation_(frame_),
        needs_canonical_nan_(needs_canonical_nan(kernel, frame_.stage)),
        only_computed_with_(only_computed_with(frame_.stage)) {}

  std::string entry() {
    expect(geometry(frame_.stage, VariableKind::lane) == kLanes, "a stage uses whole warps");
    const Operand done = frame_.code.label();
    if (has_producer(frame_.stage)) {
      emit_roles(done);
    } else {
      await_earlier_kernels(frame_);
      emit_block(std::vector(frame_.stage.instructions.size(), true), done);
      if (has_remote_writes_) cluster_barrier();
      frame_.code.place(done);
    }
    frame_.code.emit("ret", {});
    return fmt::format("{}{{\n{}}}\n", signature(), frame_.code.text());
  }

 private:
  enum class Work : uint8_t { other, consuming, skipping };

  /// Goes to `surplus` if the grid has no such block.
  void emit_block(const std::vector<bool>& runs, const Operand& surplus,
                  const Operand& number = {}) {
    const ValueId first = enter_grid(number, surplus);
    // A block may write to another only once that has started, and must outlive such writes.
    const ValueId meeting = first_use_of_cluster();
    if (meeting != kNone) frame_.code.emit("barrier.cluster.arrive.relaxed.aligned", {});
    const auto emit_one = [&](ValueId id) {
      if (!runs[id]) return;
      if (work_ == Work::consuming) queues_.turns.reach(id, Moment::before);
      emit(id, runs);
      if (work_ == Work::consuming) queues_.turns.reach(id, Moment::after);
      if (frame_.instruction(id).opcode == Opcode::end) queues_.drain();
      if (needs_canonical_nan_[id]) canonicalize_value(id);
    };
    const auto emit_range = [&](ValueId from, ValueId end) {
      for (ValueId id = from; id < end; ++id) {
        if (id == meeting) frame_.code.emit("barrier.cluster.wait.aligned", {});
        if (!runs[id]) continue;
        const ValueId again =
            frame_.instruction(id).opcode == Opcode::end ? folds_.start_tail() : kNone;
        if (again != kNone) {
          id = again;
        } else if (work_ == Work::consuming) {
          id = rotation_.emit_from(id, emit_one);
        } else {
          emit_one(id);
        }
      }
    };
    const bool can_fault =
        std::ranges::count(frame_.stage.instructions, Opcode::bound, &Instruction::opcode) != 0;
    if (can_fault) frame_.has_fault = frame_.code.variable(Width::predicate, kNever);
    const Epilogue epilogue = epilogue_of(frame_);
    emit_range(first, epilogue.first);
    frame_.indices.slice(epilogue.slices,
                         [&] { emit_range(epilogue.first, frame_.stage.instructions.size()); });
    // Raised any earlier, it would make each gather wait for the one before.
    if (can_fault) {
      const Address word{frame_.code.parameter(Width::b64, frame_.layout.slots.fault)};
      frame_.code.emit("st.global.b32", {word.text(), "1"}, frame_.has_fault);
    }
  }

  /// The producer's warps come last.
  void emit_roles(const Operand& done) {
    Code& code = frame_.code;
    const bool has_cluster = frame_.launch.cluster > 1;
    const int64_t consumers = frame_.launch.threads - kGroupThreads;
    const Operand thread = code.thread();
    queues_.initialize();
    if (has_cluster) {
      cluster_barrier();
    } else {
      code.emit("bar.sync", {"0"});
    }
    frame_.first_of_warp = shuffle(code, DType::uint32, "idx", {thread}, "0").name;
    // The address holds the block's rank, which the assembler would ask for again in every step.
    code.set_shared_base(shuffle(code, DType::uint32, "idx", {code.shared_base()}, "0").name);
    const Operand consumes = code.label();
    code.branch(consumes,
                code.compare("lt.u", Width::b32, frame_.first_of_warp, immediate(consumers)));
    code.set_thread(code.pure(Width::b32, "sub.s32", {thread, immediate(consumers)}));
    emit_role(Role::producer);
    code.emit("bra", {done});
    code.place(consumes);
    code.set_thread(thread);
    emit_role(Role::consumer);
    code.place(done);
    if (!has_cluster) return;
    // Other blocks may still be releasing slots to this one.
    code.emit("barrier.cluster.arrive.relaxed", {});
    code.emit("barrier.cluster.wait", {});
  }

  void emit_role(Role role) {
    Code& code = frame_.code;
    const Operand done = code.label();
    code.open_scope();
    share_out_registers(role);
    queues_.start_role(role, done);
    const bool has_teams = role == Role::consumer && frame_.launch.teams > 1;
    if (role == Role::consumer) {
      work_ = Work::consuming;
      queues_.turns.start();
    }
    if (has_teams) {
      const auto within_team = [&](const Operand& thread) {
        return code.pure(Width::b32, "and.b32", {thread, immediate(kGroupThreads - 1)});
      };
      code.set_thread(within_team(code.thread()));
      frame_.first_of_warp = within_team(frame_.first_of_warp);
    }
    // The rounds run forward and backward in turn, which evens out work that grows with the number.
    const Operand own = code.copy(Width::b32, block_number());
    const Operand resident =
        code.copy(Width::b32, frame_.launch.cluster > 1 ? "%nclusterid.x" : "%nctaid.x");
    const Operand two_rounds = code.pure(Width::b32, "shl.b32", {resident, "1"});
    const Operand number = code.variable(Width::b32, own);
    const Operand step =
        code.variable(Width::b32, code.pure(Width::b32, "mad.lo.s32", {own, "2", "1"}));
    const Operand next_block = code.open_loop();
    const Operand tile = code.copy(Width::b32, number);
    if (has_teams) {
      emit_in_teams(done, tile);
    } else {
      emit_block(work_of(frame_.stage, role), done, tile);
    }
    code.emit("sub.s32", {step, two_rounds, step});
    code.emit("add.s32", {number, number, step});
    code.repeat_while(next_block, frame_.stage.persistent ? kAlways : kNever);
    code.place(done);
    if (role == Role::consumer) queues_.turns.end();
    queues_.end_role(role);
    code.close_scope();
  }

  /// In the other team's tiles, a team runs the loops only to count the slots that pass.
  void emit_in_teams(const Operand& surplus, const Operand& number) {
    Code& code = frame_.code;
    std::vector<bool> runs = work_of(frame_.stage, Role::consumer);
    const Operand skips = code.label();
    const Operand next = code.label();
    code.branch(skips, code.negation(queues_.turns.is_next()));
    code.open_scope();
    emit_block(runs, surplus, number);
    code.close_scope();
    code.branch(next);

    const std::vector<bool> produces = work_of(frame_.stage, Role::producer);
    for (ValueId id = 0; id < runs.size(); ++id)
      runs[id] = runs[id] && (produces[id] || frame_.instruction(id).opcode == Opcode::release);
    work_ = Work::skipping;
    code.place(skips);
    code.open_scope();
    emit_block(runs, surplus, number);
    code.close_scope();
    code.place(next);
    code.emit("not.pred", {queues_.turns.is_next(), queues_.turns.is_next()});
  }

  /// The producer keeps the registers that its kind of filling needs, and leaves the rest.
  void share_out_registers(Role role) {
    constexpr int64_t kRegisterFile = 65536;
    constexpr int64_t kMostRegisters = 240;
    const int64_t threads = frame_.launch.threads;
    const int64_t each = kRegisterFile / (threads * std::max(frame_.stage.resident_blocks, 1)) & -8;
    const auto& instructions = frame_.stage.instructions;
    const auto count = [&](Opcode opcode) {
      return std::ranges::count(instructions, opcode, &Instruction::opcode);
    };
    // Each row that a thread copies keeps its divisions' results.
    const bool divides = count(Opcode::decay) == 0 && !frame_.kernel.nest.quotients.empty();
    // Without a row to fold, the consumers keep little between their products.
    const bool loops = count(Opcode::decay) == 0 || rotation_.rotates();
    const int64_t kept = queues_.only_fetches() ? (rotation_.rotates() ? 24 : 40)
                                                : (divides ? 152 : (loops ? 56 : 88));
    if (frame_.stage.resident_blocks == 0 || each >= kMostRegisters || each <= kept) return;
    const int64_t gained =
        ((each * threads) - (kept * kGroupThreads)) / (threads - kGroupThreads) & -8;
    if (role == Role::producer) {
      frame_.code.emit("setmaxnreg.dec.sync.aligned.u32", {immediate(kept)});
    } else {
      frame_.code.emit("setmaxnreg.inc.sync.aligned.u32",
                       {immediate(std::min(gained, kMostRegisters))});
    }
  }

  [[nodiscard]] const char* block_number() const {
    return frame_.launch.cluster > 1 ? "%clusterid.x" : "%ctaid.x";
  }

  [[nodiscard]] std::string signature() const {
    const StageLayout& launch = frame_.launch;
    std::string text =
        fmt::format("\n.visible .entry {}(.param .align {} .b8 slots[{}])\n", launch.entry,
                    launch.maps.empty() ? 8 : 64, launch.parameter_bytes);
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
  ValueId enter_grid(const Operand& number, const Operand& surplus) {
    Code& code = frame_.code;
    const std::vector<Instruction>& instructions = frame_.stage.instructions;
    ValueId digits = 0;
    while (digits < instructions.size() && instructions[digits].opcode == Opcode::grid) ++digits;
    Operand rest = number;
    if (rest.empty())
      rest = frame_.stage.ticketed ? tickets_.take() : code.copy(Width::b32, block_number());
    std::vector<Operand> counts;
    for (const Instruction& grid : std::span(instructions).first(digits)) {
      counts.push_back(
          frame_.indices.resize(frame_.indices.count(grid), frame_.indices.width(), Width::b32));
    }
    if (frame_.stage.persistent &&
        std::ranges::count(instructions, Opcode::leave, &Instruction::opcode) != 0) {
      rest = longest_first(code, rest, counts, surplus);
    }
    for (ValueId id = digits; id-- > 0;) {
      const Operand& count = counts[id];
      Operand digit = rest;
      if (id == 0) {
        code.branch(surplus, code.compare("ge.u", Width::b32, digit, count));
      } else {
        digit = code.remainder(rest, count);
        rest = code.quotient(rest, count);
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
    frame_.define(
        id, [&] { return canonicalize(frame_.code, frame_.instruction(id).dtype, frame_.at(id)); });
  }

  void emit(ValueId id, const std::vector<bool>& runs) {
    const Instruction& instruction = frame_.instruction(id);
    has_remote_writes_ = has_remote_writes_ || is_remote_write(instruction);
    switch (instruction.opcode) {
      case Opcode::grid: internal_error("grid instructions come first");
      case Opcode::loop: folds_.open_loop(id, runs); break;
      case Opcode::leave: folds_.leave(id); break;
      case Opcode::end: folds_.close_loop(); break;
      case Opcode::constant:
      case Opcode::scalar:
      case Opcode::position:
      case Opcode::identity:
      case Opcode::pad:
      case Opcode::finish:
      case Opcode::pick:
      case Opcode::choose:
      case Opcode::combine: frame_.define(id, [&] { return simple_element(frame_, id); }); break;
      case Opcode::test: emit_test(frame_, id); break;
      case Opcode::exchange: emit_exchange(frame_, id); break;
      case Opcode::bound: emit_bound(frame_, id); break;
      case Opcode::map:
        if (!pairs_.emit(id)) emit_map(frame_, id, only_computed_with_[id]);
        break;
      case Opcode::load: emit_load(frame_, id); break;
      case Opcode::store:
        if (!emit_skewed_store(frame_, id)) emit_store(frame_, id);
        break;
      case Opcode::reduce: folds_.reduce(id); break;
      case Opcode::accumulator: folds_.accumulator(id); break;
      case Opcode::retire: queues_.retire(id); break;
      case Opcode::decay:
      case Opcode::multiply:
      case Opcode::accumulate: folds_.accumulate(id); break;
      case Opcode::total: folds_.total(id); break;
      case Opcode::prefix: folds_.prefix(id); break;
      case Opcode::previous: folds_.previous(id); break;
      case Opcode::carry: folds_.carry(id); break;
      case Opcode::current: folds_.current(id); break;
      case Opcode::update: folds_.update(id); break;
      case Opcode::write: emit_write(frame_, id); break;
      case Opcode::read:
        emit_read(frame_, id);
        queues_.note_read(id);
        break;
      case Opcode::copy: emit_copy(frame_, id); break;
      case Opcode::acquire: queues_.acquire(id); break;
      case Opcode::fetch: queues_.fetch(id); break;
      case Opcode::publish: queues_.publish(id); break;
      case Opcode::await: queues_.await(id); break;
      case Opcode::fence: frame_.code.emit("fence.proxy.async.shared::cta", {}); break;
      case Opcode::matrix: break;
      case Opcode::release:
        work_ == Work::skipping ? queues_.advance(id) : queues_.release(id);
        break;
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
  Queues queues_;
  Folds folds_;
  Pairs pairs_;
  Rotation rotation_;
  std::vector<bool> needs_canonical_nan_;
  std::vector<bool> only_computed_with_;
  Work work_ = Work::other;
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
  const bool has_queues = std::ranges::any_of(kernel.stages, has_producer);
  // The oldest versions that have all the instructions used, so that old drivers serve.
  std::string text = fmt::format(
      ".version {}\n.target sm_{}{}\n.address_size 64\n\n"
      ".extern .shared .align {} .b8 shared_memory[];\n",
      architecture >= 90 ? "8.0" : "7.4", architecture, has_queues ? "a" : "",
      has_queues ? 1024 : 64);
  for (size_t stage = 0; stage < kernel.stages.size(); ++stage) {
    text += ptx::StageEmitter(kernel, layout, stage, architecture).entry();
  }
  return text;
}

}  // namespace samebits
