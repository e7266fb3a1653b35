#include "runtime/targets.h"

#include <fmt/core.h>
#include <samebits/error.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "emit/cpu/emit.h"
#include "emit/ptx/layout.h"
#include "emit/ptx/ptx.h"
#include "emit/wgsl/wgsl.h"
#include "runtime/context.h"

namespace samebits {
namespace {

constexpr int64_t kKibibyte = 1024;

/// By Target.
constexpr std::array<std::string_view, 3> kBackends = {"cpu", "cuda", "webgpu"};
constexpr std::array<std::string_view, 3> kFormats = {"x86-64", "ptx", "wgsl"};

/// Each has the least shared memory of its architecture, and the units of a typical device.
std::vector<Profile> named_profiles() {
  constexpr int kThreads = 16;
  Profile hopper = cuda_profile(90, 132, (227 * kKibibyte) - ptx::kExchangeBytes);
  hopper.tensor_model = true;
  return {cpu_profile(256, kThreads), cpu_profile(512, kThreads),
          cuda_profile(80, 108, (99 * kKibibyte) - ptx::kExchangeBytes), hopper,
          webgpu_profile({})};
}

std::string quoted(std::string_view word) { return fmt::format("\"{}\"", word); }

template <typename Value>
std::string object_text(const std::map<std::string, Value>& fields) {
  return list_text("{}", fields, [](const auto& field) {
    return fmt::format("\"{}\": {}", field.first, field.second);
  });
}

void add_stage_needs(const Checked& checked, const Stage& stage, TargetProfile& needs) {
  const auto need = [&](const char* feature, bool is_used) {
    needs.features.at(feature) |= is_used;
  };
  const auto reach = [&](const char* limit, int64_t value) {
    needs.limits.at(limit) = std::max(needs.limits.at(limit), value);
  };
  const auto has = [&](Opcode opcode) {
    return std::ranges::count(stage.instructions, opcode, &Instruction::opcode) > 0;
  };
  const Target target = checked.profile().target;
  const int64_t cluster = geometry(stage, VariableKind::cluster);
  need("integer_atomics", stage.ticketed);
  need("asynchronous_copy", has(Opcode::copy) || has(Opcode::fetch));
  need("tensor_cores", has(Opcode::multiply));
  need("cooperative_matrices", has(Opcode::matrix));
  need("warpgroups", has_producer(stage));
  need("clusters", cluster > 1);
  reach("cluster_blocks", cluster);
  if (target == Target::cpu) return;
  const int64_t warps =
      geometry(stage, VariableKind::warp) + (has_producer(stage) ? 1 << kProducerWarpBits : 0);
  reach("block_threads", warps * geometry(stage, VariableKind::lane));
  for (const Instruction& instruction : stage.instructions) {
    if (!has_cell(instruction.opcode)) continue;
    const bool is_shared = checked.kernel().regions[instruction.slot].space != Space::scratch;
    need("dynamic_shared_memory", is_shared && target == Target::cuda);
  }
}

}  // namespace

Profile named_profile(std::string_view name) {
  for (const Profile& profile : named_profiles()) {
    if (profile.name == (name == "cpu" ? "cpu:avx2" : name)) return profile;
  }
  throw Error(ErrorKind::value, fmt::format("there is no target called {:?}.", name.substr(0, 100)),
              fmt::format("use one of {}.", list_text("()", target_names(), quoted)));
}

std::vector<std::string> target_names() {
  std::vector<std::string> names = {"cpu"};
  for (const Profile& profile : named_profiles()) names.push_back(profile.name);
  return names;
}

// No kernel uses float atomics, whose order follows timing, or launches that a kernel sizes.
TargetProfile describe(const Profile& profile) {
  const bool is_cpu = profile.target == Target::cpu;
  const bool is_cuda = profile.target == Target::cuda;
  TargetProfile target{.name = profile.name,
                       .backend = std::string(kBackends.at(static_cast<size_t>(profile.target))),
                       .format = std::string(kFormats.at(static_cast<size_t>(profile.target))),
                       .tiers = {Tier::exact, Tier::tensor, Tier::fast},
                       .features = {{"integer_atomics", profile.blocks_progress},
                                    {"float_atomics", false},
                                    {"asynchronous_copy", profile.async_copy},
                                    {"tensor_cores", profile.tensor_cores},
                                    {"cooperative_matrices", profile.warpgroups},
                                    {"warpgroups", profile.warpgroups},
                                    {"clusters", profile.max_cluster > 1},
                                    {"dynamic_shared_memory", is_cuda},
                                    {"indirect_launch", false}},
                       .limits = {{"compute_capability", is_cuda ? profile.architecture : 0},
                                  {"block_threads", is_cpu ? 1 : profile.lanes * profile.max_warps},
                                  {"cluster_blocks", profile.max_cluster},
                                  {"shared_bytes", profile.shared_bytes},
                                  {"grid_blocks", profile.max_grid},
                                  {"bindings", profile.max_bindings},
                                  {"loop_iterations", profile.max_iterations}},
                       .vector_bits = is_cpu ? profile.architecture : 0};
  if (!is_cpu && profile.lanes > 1) target.subgroup_sizes = {profile.lanes};
  for (int number = 0; number <= static_cast<int>(DType::complex128); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (profile.target != Target::webgpu || real_dtype(dtype) != DType::float64)
      target.dtypes.push_back(dtype);
  }
  return target;
}

std::string code_of(const Checked& checked) {
  if (checked.profile().target == Target::cpu) return cpu::emit(checked, true).text;
  if (checked.profile().target == Target::cuda) return emit_ptx(checked);
  std::string text;
  for (const wgsl::Shader& shader : wgsl::emit(checked, wgsl::place(checked))) {
    text +=
        (text.empty() ? "" : "\n// The next stage, in a module of its own.\n\n") + shader.source;
  }
  return text;
}

TargetProfile base_needs(const Profile& profile) {
  TargetProfile needs = describe(profile);
  needs.dtypes.clear();
  for (auto& [name, is_needed] : needs.features) is_needed = false;
  for (auto& [name, limit] : needs.limits) limit = name == "compute_capability" ? limit : 0;
  return needs;
}

void add_needs(const Checked& checked, TargetProfile& needs) {
  const Kernel& kernel = checked.kernel();
  for (const Expression& expression : kernel.nest.expressions) {
    const auto place = std::ranges::lower_bound(needs.dtypes, expression.dtype);
    if (place == needs.dtypes.end() || *place != expression.dtype)
      needs.dtypes.insert(place, expression.dtype);
  }
  for (const Stage& stage : kernel.stages) add_stage_needs(checked, stage, needs);
  if (checked.profile().target != Target::cuda) return;
  int64_t& shared = needs.limits.at("shared_bytes");
  for (const ptx::StageLayout& stage : ptx::lay_out(kernel).stages)
    shared = std::max(shared, stage.shared_bytes - ptx::kExchangeBytes);
}

TargetProfile TargetProfile::named(std::string_view name) { return describe(named_profile(name)); }

TargetProfile TargetProfile::of(Device device) {
  return describe(context_of(device).backend->profile());
}

std::vector<std::string> TargetProfile::lacking_on(Device device) const {
  const TargetProfile has = of(device);
  if (has.backend != backend) return {fmt::format("the back end {}", backend)};
  std::vector<std::string> lacking;
  if (has.vector_bits < vector_bits)
    lacking.push_back(fmt::format("vectors of {} bits", vector_bits));
  for (const DType dtype : dtypes) {
    if (std::ranges::count(has.dtypes, dtype) == 0)
      lacking.push_back(fmt::format("the dtype {}", name_of(dtype)));
  }
  for (const auto& [feature, is_needed] : features) {
    if (is_needed && !(has.features.contains(feature) && has.features.at(feature)))
      lacking.push_back("the feature " + feature);
  }
  for (const auto& [limit, needed] : limits) {
    const int64_t most = has.limits.contains(limit) ? has.limits.at(limit) : 0;
    if (most < needed) lacking.push_back(fmt::format("{} of {} (it has {})", limit, needed, most));
  }
  for (const int size : subgroup_sizes) {
    if (std::ranges::count(has.subgroup_sizes, size) == 0)
      lacking.push_back(fmt::format("subgroups of {}", size));
  }
  return lacking;
}

std::string TargetProfile::json() const {
  return fmt::format(
      R"({{"name": {:?}, "backend": {:?}, "format": {:?}, "tiers": {}, "dtypes": {}, )"
      R"("features": {}, "limits": {}, "subgroup_sizes": {}, "vector_bits": {}}})",
      name, backend, format,
      list_text("[]", tiers,
                [](Tier tier) { return quoted(kTiers.at(static_cast<size_t>(tier))); }),
      list_text("[]", dtypes, [](DType dtype) { return quoted(name_of(dtype)); }),
      object_text(features), object_text(limits),
      list_text("[]", subgroup_sizes, [](int size) { return std::to_string(size); }), vector_bits);
}

}  // namespace samebits
