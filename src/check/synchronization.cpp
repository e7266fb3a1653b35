#include "check/synchronization.h"

#include <algorithm>

#include "check/obligation.h"

namespace samebits::checker {
namespace {

using enum Obligation;

/// The regions that some thread may have written, or read, since the last barrier that covers them.
struct Unordered {
  uint64_t written = 0;
  uint64_t read = 0;

  void join(const Unordered& other) {
    written |= other.written;
    read |= other.read;
  }
  friend bool operator==(const Unordered&, const Unordered&) = default;
};

uint64_t regions_in(const Kernel& kernel, Space space) {
  uint64_t regions = 0;
  for (size_t slot = 0; slot < kernel.regions.size(); ++slot) {
    const Region& region = kernel.regions[slot];
    if (region.space == space && !region.ring && region.depth == 0) regions |= uint64_t{1} << slot;
  }
  return regions;
}

constexpr int64_t kMaxRingSlots = 64;

/// How far a ring has come. Each number n stands for the sequence numbers below n.
struct Counters {
  int64_t filled = 0;
  int64_t landed = 0;           ///< For the thread that filled them.
  int64_t visible = 0;          ///< To the whole block.
  int64_t consumed = 0;         ///< This thread will not read them again.
  int64_t released = 0;         ///< No thread will.
  std::vector<int64_t> groups;  ///< What was filled at each commit that is still under way.

  [[nodiscard]] Counters advanced() const {
    Counters next{filled + 1, landed + 1, visible + 1, consumed + 1, released + 1, groups};
    for (int64_t& group : next.groups) ++group;
    return next;
  }
  friend bool operator==(const Counters&, const Counters&) = default;
};

/// A ring's own instructions, and the commits, waits and barriers that are sure to run among them.
/// Further ones can only make more land, visible or released, so they are left out.
class RingProtocol {
 public:
  RingProtocol(const Stage& stage, uint32_t slot, int64_t slots, const RingLoops& loops,
               ValueId& place)
      : stage_(stage), slots_(slots), ahead_(loops.ahead), place_(place) {
    std::vector<ValueId> open;
    int fills = 0;
    bool past_body = false;
    for (ValueId id = 0; id < stage.instructions.size(); ++id) {
      const Instruction& instruction = stage.instructions[id];
      const ValueId loop = open.empty() ? kNone : open.back();
      switch (instruction.opcode) {
        case Opcode::loop: open.push_back(id); break;
        case Opcode::end:
          past_body = past_body || loop == loops.body;
          open.pop_back();
          break;
        case Opcode::copy:
        case Opcode::write:
          if (instruction.slot != slot) break;
          is_asynchronous_ = is_asynchronous_ || instruction.opcode == Opcode::copy;
          (fills++ == 0 ? prologue_ : body_).push_back(id);
          break;
        case Opcode::read:
          if (instruction.slot == slot) body_.push_back(last_read_ = id);
          break;
        case Opcode::commit:
        case Opcode::wait:
        case Opcode::barrier:
          if (loop == kNone) {
            if (fills > 0) (past_body ? epilogue_ : interlude_).push_back(id);
          } else if (loop == loops.body || loop == loops.prologue) {
            (loop == loops.body ? body_ : prologue_).push_back(id);
          }
          break;
        default: break;
      }
    }
  }

  /// By induction: once an iteration only adds 1 to every counter, so does each later one.
  void check() {
    require(slots_ <= kMaxRingSlots && ahead_ <= slots_, pipeline,
            "the ring has too many slots, or fewer than its prologue fills");
    require(last_read_ != kNone, pipeline, "the ring is never read");
    Counters counters;
    for (int64_t slot = 0; slot < ahead_; ++slot) run(prologue_, 0, counters);
    run(interlude_, 0, counters);
    for (int64_t iteration = 0; iteration < 2 * (slots_ + 2); ++iteration) {
      check_exit(counters);
      const Counters steady = counters.advanced();
      run(body_, iteration, counters);
      if (counters == steady) return;
    }
    fail(pipeline, "the ring reaches no steady state");
  }

 private:
  void check_exit(Counters counters) {
    run(epilogue_, 0, counters);
    place_ = kNone;
    require(counters.landed == counters.filled, pipeline,
            "copies may be under way when the block ends");
  }

  void run(std::span<const ValueId> events, int64_t iteration, Counters& counters) {
    for (const ValueId id : events) {
      place_ = id;
      const Instruction& event = stage_.instructions[id];
      switch (event.opcode) {
        case Opcode::commit:
          if (is_asynchronous_) counters.groups.push_back(counters.filled);
          break;
        case Opcode::wait:
          while (std::ssize(counters.groups) > event.count) {
            counters.landed = counters.groups.front();
            counters.groups.erase(counters.groups.begin());
          }
          break;
        case Opcode::barrier:
          counters.visible = counters.landed;
          counters.released = counters.consumed;
          break;
        case Opcode::read:
          require(iteration < counters.landed, pipeline, "the slot may not have landed");
          require(iteration < counters.visible, pipeline, "no barrier has made the slot visible");
          if (id == last_read_) counters.consumed = iteration + 1;
          break;
        default:
          require(counters.filled - slots_ < counters.released, pipeline,
                  "the slot may still be being read");
          ++counters.filled;
          if (!is_asynchronous_) counters.landed = counters.filled;
      }
    }
  }

  const Stage& stage_;
  int64_t slots_;
  int64_t ahead_;
  ValueId& place_;
  bool is_asynchronous_ = false;
  ValueId last_read_ = kNone;
  std::vector<ValueId> prologue_;
  std::vector<ValueId> interlude_;
  std::vector<ValueId> body_;
  std::vector<ValueId> epilogue_;
};

}  // namespace

void check_barriers(const Kernel& kernel, const Stage& stage, ValueId& place) {
  const uint64_t shared = regions_in(kernel, Space::shared);
  const uint64_t cluster = regions_in(kernel, Space::cluster);
  if ((shared | cluster) == 0) return;
  // What each loop carries over its back edge only grows, so the passes come to an end.
  std::vector<Unordered> carried(stage.instructions.size());
  for (bool grew = true; grew;) {
    grew = false;
    Unordered state;
    std::vector<std::pair<ValueId, Unordered>> entries;
    for (place = 0; place < stage.instructions.size(); ++place) {
      const Instruction& instruction = stage.instructions[place];
      const auto region = [&] { return (uint64_t{1} << instruction.slot) & (shared | cluster); };
      switch (instruction.opcode) {
        case Opcode::loop:
          entries.emplace_back(place, state);
          state.join(carried[place]);
          break;
        case Opcode::end: {
          const auto [start, entry] = entries.back();
          entries.pop_back();
          const Instruction& loop = stage.instructions[start];
          const Unordered before = carried[start];
          if (stage.variables[loop.variable].extent > 1) carried[start].join(state);
          grew = grew || carried[start] != before;
          if (loop.axis != kNone) state.join(entry);  // The limit may allow no iteration.
          break;
        }
        case Opcode::write:
          // A cell has the same writer each time, so two writes need no barrier between them.
          require((state.read & region()) == 0, race, "no barrier separates it from a read");
          state.written |= region();
          break;
        case Opcode::read:
          require((state.written & region()) == 0, race, "no barrier separates it from the write");
          state.read |= region();
          break;
        case Opcode::barrier: {
          const uint64_t left = instruction.count == 1 ? 0 : cluster;
          state = {state.written & left, state.read & left};
          break;
        }
        default: break;
      }
    }
    place = kNone;
    require((state.written & cluster) == 0, race, "a block may end while another writes to it");
  }
}

void check_ring(const Kernel& kernel, const Stage& stage, uint32_t slot, const RingLoops& loops,
                ValueId& place) {
  RingProtocol(stage, slot, kernel.regions[slot].dimensions[0].extent, loops, place).check();
}

}  // namespace samebits::checker
