#include "emit/ptx/queues.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "emit/ptx/memory.h"

namespace samebits::ptx {
namespace {

/// From a slot's barrier for "full" to the one for "free".
constexpr int64_t kToFree = kQueueBarrierBytes / 2;

}  // namespace

Queues::Queues(Frame& frame) : turns(frame), frame_(frame), code_(frame.code) {
  for (const Instruction& fill : frame.stage.instructions) {
    if (!fills_region(fill.opcode) || frame.kernel.regions[fill.slot].depth == 0) continue;
    const int64_t barriers =
        frame.launch.exchange_offset + (std::ssize(queues_) * kQueueBarrierBytes);
    queues_.emplace(fill.slot, Queue{barriers, fill.opcode});
  }
}

int64_t Queues::blocks_sharing(uint32_t region) const {
  return frame_.kernel.regions[region].space == Space::cluster ? frame_.launch.cluster : 1;
}

Operand Queues::address_of(const TensorMap& map) {
  const Operand parameters =
      code_.pure(Width::b64, "cvta.param.u64", {code_.copy(Width::b64, "slots")});
  return code_.pure(Width::b64, "add.s64", {parameters, immediate(map.offset)});
}

Operand Queues::is_fetching_warp() {
  if (is_alone_) return kAlways;
  const int64_t consumers = frame_.launch.threads - kGroupThreads;
  return code_.compare("eq.b", Width::b32, frame_.first_of_warp, immediate(consumers));
}

/// The copy engine takes its operands from a warp's uniform registers, which it can use only if the
/// assembler sees that a whole warp has elected the thread.
void Queues::by_one_thread(const std::function<void(const Operand&)>& emit) {
  const Operand done = code_.label();
  code_.branch(done, code_.negation(is_fetching_warp()));
  code_.open_scope();
  const Operand elected = code_.fresh(Width::predicate);
  code_.emit("elect.sync", {"_|" + elected, kAllLanes});
  emit(elected);
  code_.close_scope();
  code_.place(done);
}

void Queues::initialize() {
  const auto set_up = [&](int64_t offset, int64_t arrivals) {
    const Address barrier{code_.shared_base(), offset};
    code_.emit("mbarrier.init.shared::cta.b64", {barrier.text(), immediate(arrivals)});
  };
  const Operand done = code_.label();
  code_.emit("bra", {done}, code_.compare("ne.b", Width::b32, code_.thread(), "0"));
  code_.open_scope();
  for (const TensorMap& map : frame_.launch.maps)
    code_.emit("prefetch.tensormap", {Address{address_of(map)}.text()});
  const int64_t warps = geometry(frame_.stage, VariableKind::warp);
  for (const auto& [region, queue] : queues_) {
    for (int slot = 0; slot < frame_.kernel.regions[region].depth; ++slot) {
      const int64_t full = queue.barriers + (slot * kBarrierBytes);
      set_up(full, queue.filler == Opcode::fetch ? 1 : kLanes << kProducerWarpBits);
      set_up(full + kToFree, warps * blocks_sharing(region));
    }
  }
  code_.close_scope();
  code_.place(done);
  code_.emit("fence.mbarrier_init.release.cluster", {});
}

bool Queues::only_fetches() const {
  return std::ranges::all_of(
      queues_, [](const auto& entry) { return entry.second.filler == Opcode::fetch; });
}

void Queues::start_role(Role role, const Operand& done) {
  if (role == Role::producer && only_fetches()) {
    code_.branch(done, code_.negation(is_fetching_warp()));
    is_alone_ = true;
  }
  for (auto& [region, queue] : queues_) {
    queue.slot = code_.variable(Width::b32, "0");
    queue.held = code_.variable(Width::b32, "0");
    // Waiting for the lap before the first succeeds at once, so every slot starts free.
    queue.parity = code_.variable(Width::b32, role == Role::producer ? "1" : "0");
  }
}

void Queues::end_role(Role role) {
  const auto copies = [](const auto& entry) { return entry.second.filler == Opcode::copy; };
  if (role == Role::producer && std::ranges::any_of(queues_, copies))
    code_.emit("cp.async.wait_all", {});
}

void Queues::take_slot(ValueId id) {
  const uint32_t region = frame_.instruction(id).slot;
  Queue& queue = queue_of(id);
  const auto at = [&](int64_t offset, int64_t stride) {
    const Operand first =
        code_.pure(Width::b32, "add.s32", {code_.shared_base(), immediate(offset)});
    return code_.pure(Width::b32, "mad.lo.s32", {queue.slot, immediate(stride), first});
  };
  frame_.slot_starts[region] =
      at(frame_.layout.region_offsets[region], slot_bytes(frame_.kernel.regions[region]));
  queue.full = at(queue.barriers, kBarrierBytes);
}

void Queues::advance(ValueId id) {
  const Queue& queue = queue_of(id);
  const int depth = frame_.kernel.regions[frame_.instruction(id).slot].depth;
  const Operand next = code_.pure(Width::b32, "add.s32", {queue.slot, "1"});
  const Operand wraps = code_.compare("eq.b", Width::b32, next, immediate(depth));
  code_.assign(Width::b32, queue.slot, code_.select(Width::b32, wraps, "0", next));
  code_.emit("xor.b32", {queue.parity, queue.parity, "1"}, wraps);
}

void Queues::wait(const Address& barrier, const Operand& parity, const Operand& takes_part) {
  const Operand again = code_.label();
  const Operand done = code_.label();
  const Operand completed = code_.fresh(Width::predicate);
  code_.branch(done, code_.negation(takes_part));
  code_.place(again);
  code_.emit("mbarrier.try_wait.parity.shared::cta.b64", {completed, barrier.text(), parity});
  code_.emit("bra", {again}, "!" + completed);
  code_.place(done);
}

void Queues::acquire(ValueId id) {
  take_slot(id);
  const Queue& queue = queue_of(id);
  // A warp that nobody waits for might miss a whole lap, so it must not wait either.
  wait({queue.full, kToFree}, queue.parity,
       queue.filler == Opcode::fetch ? is_fetching_warp() : kAlways);
}

void Queues::fetch(ValueId id) {
  const Instruction& fetch = frame_.instruction(id);
  const TensorMap& map = *std::ranges::find(frame_.launch.maps, id, &TensorMap::fetch);
  const Operand described = address_of(map);
  const int64_t blocks = blocks_sharing(fetch.slot);
  const FetchedArray& array = map.array;
  const std::string opcode = fmt::format(
      "cp.async.bulk.tensor.{}d.shared::cluster.global{}.mbarrier::complete_tx::bytes{}",
      array.sides.size(), array.slides.empty() ? "" : ".im2col",
      blocks > 1 ? ".multicast::cluster" : "");

  std::vector<VariableId> boxes = frame_.registers(id);
  std::erase(boxes, fetch.fragments[0].rows[0]);
  std::erase(boxes, fetch.fragments[0].columns[0]);
  std::vector<VariableId> others = fetch.variables;
  std::erase_if(others, [&](VariableId leader) {
    const VariableKind kind = frame_.variable(leader).kind;
    return kind == VariableKind::lane || kind == VariableKind::warp;
  });
  Indices& indices = frame_.indices;
  const auto value_of = [&](const Formula& formula) {
    const Offset offset = indices.evaluate(formula, fetch.coordinates);
    return indices.resize(indices.total(offset), indices.width(), Width::b32);
  };
  by_one_thread([&](const Operand& elected) {
    indices.unroll(boxes, [&] {
      std::vector<Operand> corner;
      for (const FetchedArray::Side& side : array.sides) {
        corner.push_back(value_of(side.position));
        if (side.beyond == 0 || range_of(frame_.kernel.nest, side.extent).least >= 0) continue;
        // An empty side is described with one element, which the box must miss.
        const Operand last = code_.copy(Width::b32, indices.size(side.extent, Width::b32));
        corner.back() = code_.select(Width::b32, code_.compare("lt.s", Width::b32, last, "0"), "1",
                                     corner.back());
      }
      std::vector<Operand> taps;
      taps.reserve(array.slides.size());
      for (const FetchedArray::Slide& slide : array.slides)
        taps.push_back(code_.pure(Width::b16, "cvt.u16.u32", {value_of(slide.tap)}));
      std::string targets = Address{queue_of(id).full}.text();
      if (!taps.empty()) targets += ", " + vector_of(taps);
      if (blocks > 1) targets += ", " + code_.copy(Width::b16, immediate((1 << blocks) - 1));
      const Address to = address_in_slot(frame_, id, cell_offset(frame_, id), false);
      code_.emit(opcode,
                 {to.text(), fmt::format("[{}, {}]", described, vector_of(corner)), targets},
                 code_.both(elected, indices.all_zero(others)));
    });
  });
}

void Queues::publish(ValueId id) {
  const Queue& queue = queue_of(id);
  const Operand full = Address{queue.full}.text();
  if (queue.filler == Opcode::fetch) {
    by_one_thread([&](const Operand& elected) {
      code_.emit("mbarrier.arrive.expect_tx.shared::cta.b64",
                 {"_", full, immediate(frame_.instruction(id).count)}, elected);
    });
  } else if (queue.filler == Opcode::copy) {
    code_.emit("cp.async.mbarrier.arrive.noinc.shared::cta.b64", {full});
  } else {
    code_.emit("mbarrier.arrive.shared::cta.b64", {"_", full});
  }
  advance(id);
}

void Queues::await(ValueId id) {
  take_slot(id);
  wait({queue_of(id).full}, queue_of(id).parity, kAlways);
}

void Queues::note_read(ValueId id) {
  const auto queue = queues_.find(frame_.instruction(id).slot);
  if (queue != queues_.end() && queue->second.filler == Opcode::fetch) open_reads_.push_back(id);
}

void Queues::retire(ValueId id) {
  defers_ = is_deferred(frame_, id);
  const Instruction& before = frame_.instruction(id - 1);
  if (before.opcode == Opcode::multiply) std::erase(open_reads_, before.operands[1]);
  code_.emit("wgmma.wait_group.sync.aligned", {defers_ ? "1" : "0"});
}

void Queues::free_slot(uint32_t region, const Operand& full, const Operand& condition) {
  const int64_t blocks = blocks_sharing(region);
  const Operand lane = code_.pure(Width::b32, "and.b32", {code_.thread(), immediate(kLanes - 1)});
  // Lane r tells block r, for its whole warp.
  const Operand tells = code_.compare("lt.u", Width::b32, lane, immediate(blocks));
  code_.emit("bar.warp.sync", {kAllLanes});
  Address free{full, kToFree};
  if (blocks > 1) {
    const Operand rank = code_.pure(Width::b32, "and.b32", {lane, immediate(blocks - 1)});
    free.base = code_.pure(Width::b32, "mapa.shared::cluster.u32", {free.base, rank});
  }
  code_.emit(blocks > 1 ? "mbarrier.arrive.shared::cluster.b64" : "mbarrier.arrive.shared::cta.b64",
             {"_", free.text()}, code_.both(tells, condition));
}

void Queues::release(ValueId id) {
  const uint32_t region = frame_.instruction(id).slot;
  const Queue& queue = queues_.at(region);
  // The arrival alone may overtake the reads, and let the copy engine overwrite what they want.
  if (!std::exchange(open_reads_, {}).empty()) code_.emit("fence.proxy.async.shared::cta", {});
  if (defers_) {
    free_slot(region, queue.held, code_.compare("ne.b", Width::b32, queue.held, "0"));
    code_.assign(Width::b32, queue.held, queue.full);
    deferred_.push_back(region);
  } else {
    free_slot(region, queue.full, kAlways);
  }
  advance(id);
}

void Queues::drain() {
  if (!std::exchange(defers_, false)) return;
  code_.emit("wgmma.wait_group.sync.aligned", {"0"});
  for (const uint32_t region : std::exchange(deferred_, {})) {
    const Operand& held = queues_.at(region).held;
    free_slot(region, held, code_.compare("ne.b", Width::b32, held, "0"));
    code_.assign(Width::b32, held, "0");
  }
}

}  // namespace samebits::ptx
