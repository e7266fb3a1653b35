#include "graph/tape.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/store.h"
#include "graph/structure.h"

namespace samebits::tape {
namespace {

struct Tape {
  std::vector<Entry> entries;
  std::unordered_map<uint32_t, size_t> positions;  ///< By node. An entry keeps its nodes alive.
  int recordings = 0;
};

constinit thread_local Tape* open_tape = nullptr;

bool is_recorded(uint32_t id) { return open_tape->positions.contains(id); }

void record(const Array& x) {
  const uint32_t id = lazy::id_of(x);
  open_tape->positions[id] = open_tape->entries.size();
  open_tape->entries.push_back(
      {x, lazy::origin_of(x), lazy::node_at(id).is_reshape ? std::nullopt : lazy::view_behind(x)});
}

/// A view that changes nothing. No operation looks behind it for a pattern.
Array alias(const Array& x, lazy::Unknowns unknowns) {
  View same;
  for (int32_t axis = 0; axis < x.ndim(); ++axis) same.coordinates.push_back({0, {{1, axis, {}}}});
  return lazy::add_node({.kind = NodeKind::view,
                         .dtype = x.dtype(),
                         .device = x.device(),
                         .shape = &x.shape(),
                         .operands = {lazy::id_of(x)},
                         .view = encode(same, x.shape().size()),
                         .unknowns = unknowns});
}

Arrays needs_of(const Call& call) {
  Arrays needs = call.values;
  needs.insert(needs.end(), call.inputs.begin(), call.inputs.end());
  needs.insert(needs.end(), call.saved.begin(), call.saved.end());
  return needs;
}

}  // namespace

std::span<const Array> Entry::operands() const {
  return call ? call->inputs
              : std::span<const Array>(origin.operands).first(operand_count(origin.node));
}

std::span<const Array> Entry::results() const {
  return call ? call->outputs : std::span(&result, 1);
}

Recording::Recording() {
  if (open_tape == nullptr) open_tape = new Tape;
  ++open_tape->recordings;
  start_ = open_tape->entries.size();
}

Recording::~Recording() {
  if (--open_tape->recordings == 0) delete std::exchange(open_tape, nullptr);
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it needs a live Recording.
Array Recording::watch(const Array& x) const {
  if (x.size() == 0) return x;
  Array watched = alias(x, 0);
  if (!is_recorded(lazy::id_of(watched))) record(watched);
  return watched;
}

std::span<const Entry> Recording::entries() const {
  return std::span(open_tape->entries).subspan(start_);
}

bool is_recording() { return open_tape != nullptr; }

bool is_followed(const Array& x) {
  if (open_tape == nullptr) return false;
  return lazy::unknowns_of(x) != 0 || is_recorded(lazy::id_of(x));
}

void note(const Array& x) {
  if (std::ranges::any_of(lazy::node_at(lazy::id_of(x)).operands, is_recorded)) record(x);
}

Arrays attach(Call call) {
  const Arrays needs = needs_of(call);
  if (std::ranges::none_of(needs, is_followed)) return std::move(call.values);
  lazy::Unknowns unknowns = 0;
  for (const Array& x : needs) unknowns |= lazy::unknowns_of(x);
  const size_t position = open_tape->entries.size();
  call.outputs = call.values;
  for (Array& x : call.outputs) {
    if (x.size() == 0) continue;
    x = alias(x, unknowns);
    open_tape->positions[lazy::id_of(x)] = position;
  }
  open_tape->entries.resize(position);
  open_tape->entries.push_back({.call = std::make_shared<const Call>(std::move(call))});
  return open_tape->entries.back().call->outputs;
}

std::shared_ptr<const Call> call_behind(const Array& x) {
  if (open_tape == nullptr) return nullptr;
  const auto found = open_tape->positions.find(lazy::id_of(x));
  return found == open_tape->positions.end() ? nullptr : open_tape->entries[found->second].call;
}

Arrays dependents(std::span<const Array> roots, lazy::Unknowns unknowns) {
  if (open_tape == nullptr) return lazy::dependents(roots, unknowns);
  Arrays order;
  std::unordered_set<uint32_t> seen;
  Arrays path;
  const auto enter = [&](const Array& x) {
    const bool is_new = ArrayAccess::id(x) != 0 && (lazy::unknowns_of(x) & unknowns) != 0 &&
                        seen.insert(ArrayAccess::id(x)).second;
    if (is_new) path.push_back(x);
    return is_new;
  };
  for (const Array& root : roots) {
    enter(root);
    while (!path.empty()) {
      const std::shared_ptr<const Call> call = call_behind(path.back());
      if (call ? std::ranges::any_of(needs_of(*call), enter)
               : std::ranges::any_of(lazy::origin_of(path.back()).operands, enter)) {
        continue;
      }
      order.push_back(std::move(path.back()));
      path.pop_back();
    }
  }
  return order;
}

}  // namespace samebits::tape
