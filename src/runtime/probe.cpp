#include "runtime/probe.h"

#include <samebits/error.h>

#include <functional>
#include <memory>
#include <utility>

#include "check/check.h"
#include "fuse/fuse.h"
#include "interp/graph_interpreter.h"
#include "runtime/planner.h"
#include "runtime/pool.h"

namespace samebits {

LoneKernel::LoneKernel(Backend& backend, const Profile& profile, Graph graph,
                       ScheduleOptions options)
    : backend_(&backend), graph_(std::move(graph)) {
  const Fusion fusion = fuse(graph_).at(0);
  check_fusions(graph_, {&fusion, 1});
  inputs_ = fusion.inputs;
  executable_ = backend.compile(
      std::make_shared<const Checked>(check(schedule(fusion.nest, profile, options), profile)));
}

Bytes LoneKernel::run(std::span<const Bytes> inputs) const {
  // Not from a pool, since a probe's memory is no part of what users' arrays take.
  std::vector<std::unique_ptr<void, std::function<void(void*)>>> owned;
  const auto allocate = [&](size_t bytes) {
    bytes = size_class(std::max<size_t>(bytes, 1));
    owned.emplace_back(backend_->allocate(bytes),
                       [this, bytes](void* memory) { backend_->free(memory, bytes); });
    if (owned.back()) return owned.back().get();
    throw Error(ErrorKind::memory, "there is no room to probe the device.",
                "drop arrays that are no longer needed.");
  };
  std::vector<void*> buffers;
  for (const NodeId input : inputs_) {
    const Bytes& bytes = inputs[graph_.nodes[input].payload];
    backend_->upload(buffers.emplace_back(allocate(bytes.size())), bytes);
  }
  Bytes result(buffer_for(graph_, graph_.outputs[0]).bytes);
  buffers.push_back(allocate(result.size()));
  executable_->launch({.buffers = buffers, .scratch = allocate(executable_->scratch_bytes())});
  backend_->download(result, buffers.back());
  return result;
}

Bytes run_reference(const Graph& graph, std::span<const Bytes> inputs) {
  std::vector<const std::byte*> pointers;
  for (const Bytes& input : inputs) pointers.push_back(input.data());
  return interpret(graph, pointers, {}).outputs[0];
}

}  // namespace samebits
