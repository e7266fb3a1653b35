#include "runtime/probe.h"

#include <samebits/error.h>

#include <functional>
#include <memory>

#include "check/check.h"
#include "fuse/fuse.h"
#include "interp/graph_interpreter.h"
#include "runtime/planner.h"
#include "runtime/pool.h"

namespace samebits {

Bytes run_alone(Backend& backend, const Profile& profile, const Graph& graph,
                std::span<const Bytes> inputs, ScheduleOptions options) {
  const Fusion fusion = fuse(graph).at(0);
  check_fusion(graph, fusion);
  const std::unique_ptr<Executable> executable = backend.compile(
      std::make_shared<const Checked>(check(schedule(fusion.nest, profile, options), profile)));
  // Not from a pool, since a probe's memory is no part of what users' arrays take.
  std::vector<std::unique_ptr<void, std::function<void(void*)>>> owned;
  const auto allocate = [&](size_t bytes) {
    bytes = size_class(std::max<size_t>(bytes, 1));
    owned.emplace_back(backend.allocate(bytes),
                       [&backend, bytes](void* memory) { backend.free(memory, bytes); });
    if (owned.back()) return owned.back().get();
    throw Error(ErrorKind::memory, "there is no room to probe the device.",
                "drop arrays that are no longer needed.");
  };
  std::vector<void*> buffers;
  for (const NodeId input : fusion.inputs) {
    const Bytes& bytes = inputs[graph.nodes[input].payload];
    backend.upload(buffers.emplace_back(allocate(bytes.size())), bytes);
  }
  Bytes result(buffer_for(graph, graph.outputs[0]).bytes);
  buffers.push_back(allocate(result.size()));
  executable->launch({.buffers = buffers, .scratch = allocate(executable->scratch_bytes())});
  backend.download(result, buffers.back());
  return result;
}

Bytes run_reference(const Graph& graph, std::span<const Bytes> inputs) {
  std::vector<const std::byte*> pointers;
  for (const Bytes& input : inputs) pointers.push_back(input.data());
  return interpret(graph, pointers, {}).outputs[0];
}

}  // namespace samebits
