#include "interp/queues.h"

#include "interp/finding.h"

namespace samebits::interp {
namespace {

void require_in_turn(bool holds, std::string_view cause) {
  if (!holds) throw Finding("asynchronous", cause);
}

}  // namespace

Queues::Slot& Queues::held(uint32_t region, Opcode since) {
  Slot& slot = slots_[region];
  require_in_turn(slot.last == since, "a queue's slot is used out of turn");
  return slot;
}

void Queues::pass(const Instruction& instruction) {
  using enum Opcode;
  const Opcode opcode = instruction.opcode;
  if (opcode == fence || opcode == retire) {
    for (auto& [region, slot] : slots_) {
      if (opcode == retire) slot.is_being_read = false;
      if (opcode == fence && slot.last == await) slot.needs_fence = false;
    }
    return;
  }
  static const std::map<Opcode, Opcode> kBefore = {
      {acquire, release}, {publish, acquire}, {await, publish}, {release, await}};
  Slot& slot = held(instruction.slot, kBefore.at(opcode));
  require_in_turn(!slot.is_being_read, "a slot is released while the tensor cores read it");
  const int64_t copies = regions_[instruction.slot].space == Space::shared ? cluster_size_ : 1;
  require_in_turn(opcode != publish || slot.fetched_bytes / copies == instruction.count,
                  "a slot expects other bytes than are fetched");
  if (opcode == acquire) slot = {};
  slot.last = opcode;
}

void Queues::fill(const Instruction& instruction, Thread thread) {
  Slot& slot = held(instruction.slot, Opcode::acquire);
  const bool is_fetch = instruction.opcode == Opcode::fetch;
  require(thread.number < (is_fetch ? 1 : Regions::kWarpThreads << kProducerWarpBits),
          "the producer has each thread that fills");
  if (is_fetch) slot.fetched_bytes += static_cast<int64_t>(size_of(instruction.dtype));
  slot.needs_fence = !is_fetch;
}

void Queues::read(uint32_t region) {
  if (regions_[region].depth > 0) held(region, Opcode::await);
}

void Queues::start_multiplying(uint32_t region) {
  Slot& slot = held(region, Opcode::await);
  require_in_turn(!slot.needs_fence, "the tensor cores read what threads wrote, without a fence");
  slot.is_being_read = true;
}

void Queues::require_retired() const {
  for (const auto& [region, slot] : slots_) {
    require_in_turn(!slot.is_being_read, "a total is taken before its multiplication has retired");
  }
}

void Queues::require_idle() const {
  for (const auto& [region, slot] : slots_) {
    require_in_turn(slot.last == Opcode::release, "a block ends with a slot that is not released");
  }
}

}  // namespace samebits::interp
