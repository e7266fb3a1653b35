#include "runtime/evaluate.h"

#include <samebits/error.h>
#include <samebits/runtime.h>

#include <algorithm>
#include <utility>

#include "graph/walk.h"
#include "runtime/context.h"
#include "runtime/program.h"

namespace samebits {
namespace {

/// With `Repeats::recompute` nothing is kept but the roots.
void evaluate_on(Context& context, std::span<const Array> roots, lazy::Repeats repeats,
                 bool& keeps_extras) {
  lazy::Snapshot snapshot = lazy::snapshot_for_evaluation(roots, repeats);
  const std::shared_ptr<const Program> program = program_for(context, snapshot.structure);
  std::vector<bool> keep;
  keeps_extras = repeats == lazy::Repeats::store && snapshot.has_other_survivors;
  if (keeps_extras) {
    keep = lazy::reached_buffers(snapshot, program->buffer_of(), program->buffer_count());
  }
  std::vector<Buffer> buffers = std::move(snapshot.buffers);
  buffers.resize(program->buffer_count());
  program->run(buffers, snapshot.scalars, keep);
  lazy::commit(snapshot, program->buffer_of(), buffers);
}

/// Keeping intermediates only saves time, so it is given up if there is no room for it.
void evaluate_group(std::span<const Array> roots) {
  Context& context = context_of(roots.front().device());
  bool keeps_extras = false;
  try {
    evaluate_on(context, roots, lazy::Repeats::store, keeps_extras);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::memory || !keeps_extras) throw;
    evaluate_on(context, roots, lazy::Repeats::recompute, keeps_extras);
  }
}

bool is_pending(const Array& array) { return array.size() > 0 && !lazy::buffer_of(array); }

}  // namespace

std::vector<std::vector<Array>> group_by_device(std::span<const Array> arrays) {
  std::vector<std::vector<Array>> groups;
  for (const Array& array : arrays) {
    if (array.size() == 0) continue;
    const auto group = std::ranges::find(groups, array.device(),
                                         [](const auto& each) { return each.front().device(); });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(array);
  }
  return groups;
}

void evaluate(std::span<const Array> arrays) {
  if (arrays.size() == 1) {
    if (is_pending(arrays.front())) evaluate_group(arrays);
    return;
  }
  std::vector<Array> pending;
  std::ranges::copy_if(arrays, std::back_inserter(pending), is_pending);
  for (const std::vector<Array>& group : group_by_device(pending)) evaluate_group(group);
}

std::vector<Buffer> buffers_of(std::span<const Array> arrays) {
  std::vector<Buffer> buffers(arrays.size());
  std::ranges::transform(arrays, buffers.begin(), lazy::buffer_of);
  if (std::ranges::find(buffers, nullptr) != buffers.end()) {
    evaluate(arrays);
    std::ranges::transform(arrays, buffers.begin(), lazy::buffer_of);
  }
  return buffers;
}

void eval(const std::vector<Array>& arrays) { evaluate(arrays); }

Stats stats() {
  const MemoryUse memory = memory_use();
  return {.compiled = compiled_count(),
          .launched = launched_count(),
          .bytes_in_use = memory.bytes,
          .peak_bytes = memory.peak};
}

}  // namespace samebits
