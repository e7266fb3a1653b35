#include "runtime/kernel_cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/locks.h"
#include "base/parallel.h"
#include "base/version.h"
#include "check/check.h"
#include "runtime/choices.h"
#include "runtime/disk_cache.h"
#include "runtime/probe.h"
#include "runtime/timeline.h"
#include "tile/text.h"

namespace samebits {
namespace {

constexpr size_t kMaxMembers = 128;
constexpr int kMaxFitted = 24;  ///< In a family.

constinit std::atomic<int64_t> compiled = 0;

/// Whether the comma-separated list in SAMEBITS_DEBUG has the word.
bool is_debugging(std::string_view word) {
  const char* const list = std::getenv("SAMEBITS_DEBUG");
  return list != nullptr &&
         fmt::format(",{},", list).find(fmt::format(",{},", word)) != std::string::npos;
}

std::shared_ptr<const Checked> checked_kernel(Kernel kernel, const Profile& profile) {
  const timeline::Stage stage("check kernel");
  return std::make_shared<const Checked>(check(std::move(kernel), profile));
}

std::shared_ptr<const Checked> compile(const Nest& nest, const Profile& profile,
                                       KernelCache::Scheduler scheduler, ScheduleOptions options,
                                       const Lowering& lower) {
  Kernel kernel = timeline::in_stage("schedule", [&] { return scheduler(nest, profile, options); });
  if (is_debugging("dump")) fmt::print(stderr, "{}\n", to_text(kernel));
  auto checked = checked_kernel(std::move(kernel), profile);
  lower(checked);
  ++compiled;
  return checked;
}

std::string disk_key(const Nest& nest, const Profile& profile, Knobs knobs) {
  const char* const debugging = std::getenv("SAMEBITS_DEBUG");
  return fmt::format("{} {} {} {} {} {}{} {}\n{}", compiler_fingerprint(), profile.name,
                     profile.units, profile.lanes, profile.shared_bytes, profile.tensor_model,
                     knobs_text(knobs), debugging == nullptr ? "" : debugging, to_text(nest));
}

/// What the disk holds is checked like any other kernel. Null if it will not do.
std::shared_ptr<const Checked> recall(const std::string& key, const Nest& nest,
                                      const Profile& profile, const Lowering& lower) try {
  const std::optional<std::string> text = disk_cache::find(key);
  if (!text) return nullptr;
  auto checked = checked_kernel(parse_kernel(*text), profile);
  if (checked->kernel().nest != nest) return nullptr;
  lower(checked);
  return checked;
} catch (const Error&) {
  return nullptr;
}

double work_of(const Nest& nest) {
  double work = 1;
  for (const Axis& axis : nest.axes) work *= static_cast<double>(axis.extent.value);
  return work;
}

/// How often a plan must have the Nest for it to deserve a kernel of its very sizes, if ever.
///
/// A product's tiles fill a GPU, or a CPU's vectors, only if they are chosen for those. And where
/// indices divide, as a convolution's do, unknown divisors would cost a division and a load for
/// each element.
std::optional<int> uses_worth_fitting(const Nest& nest, const Profile& profile) {
  constexpr double kCpuDividingWork = 1 << 24;
  constexpr double kCpuWork = 1 << 27;
  constexpr double kRepeatedWork = 1 << 28;
  constexpr double kLoneWork = 1U << 31;
  constexpr int kLayers = 4;
  const double work = work_of(nest);
  const bool divides = !nest.quotients.empty();
  const auto dots = std::ranges::count(nest.expressions, ExpressionKind::dot, &Expression::kind);
  if (profile.target == Target::cpu && dots == 1 && work >= (divides ? kCpuDividingWork : kCpuWork))
    return 1;
  if (profile.target != Target::cuda || work < kRepeatedWork) return std::nullopt;
  if (divides || (dots > 0 && work >= kLoneWork)) return 1;
  const bool is_on_cores = std::ranges::any_of(nest.expressions, [](const Expression& each) {
    return each.kind == ExpressionKind::dot && each.tier != Tier::exact;
  });
  return is_on_cores ? std::optional(kLayers) : std::nullopt;
}

std::unordered_set<Nest, HashNest> worth_fitting(std::span<const Fusion> fusions,
                                                 const Profile& profile) {
  std::unordered_set<Nest, HashNest> found;
  std::unordered_map<Nest, int, HashNest> counts;
  for (const Fusion& fusion : fusions) {
    const std::optional<int> uses = uses_worth_fitting(fusion.nest, profile);
    if (uses && ++counts[fusion.nest] == *uses) found.insert(fusion.nest);
  }
  return found;
}

}  // namespace

std::vector<const Checked*> checked_of(const Kernels& kernels) {
  std::vector<const Checked*> checked;
  checked.reserve(kernels.size());
  for (const auto& kernel : kernels) checked.push_back(kernel->checked.get());
  return checked;
}

std::shared_ptr<const Checked> compile_nest(const Nest& nest, const Profile& profile,
                                            KernelCache::Scheduler scheduler, const Lowering& lower,
                                            std::string& warning, Knobs knobs) {
  ScheduleOptions options = {
      .plain = is_debugging("plain"), .early_loads = !is_debugging("late-loads"), .knobs = knobs};
  try {
    return compile(nest, profile, scheduler, options, lower);
  } catch (const Error& error) {
    const bool is_ours = error.kind() == ErrorKind::rejected || error.kind() == ErrorKind::internal;
    if (!is_ours || options.plain || is_debugging("strict")) throw;
    warning = fmt::format(
        "a kernel uses the plain schedule, which is slower and gives the same "
        "bits, because its tuned one failed: {}",
        error.what());
  }
  options.plain = true;
  options.knobs = {};
  return compile(nest, profile, scheduler, options, lower);
}

struct KernelCache::Member {
  Pattern pattern;
  size_t parameter_count = 0;
  Knobs knobs;
  bool is_adopted = false;  ///< It has no pattern, and is ready from the start.
  Gate gate;
  std::atomic<bool> is_ready = false;  ///< From then on `kernel` does not change.
  CompiledKernel kernel;
};

struct KernelCache::Job {
  Member* member = nullptr;
  const Nest* nest = nullptr;
  const Profile* profile = nullptr;
  std::string warning;
  std::exception_ptr failure;
};

KernelCache::KernelCache(Backend& backend, size_t capacity, Scheduler scheduler)
    : backend_(backend), scheduler_(scheduler), families_(capacity) {}

Kernels KernelCache::kernels_for(std::span<const Fusion> fusions) {
  Kernels kernels;
  std::vector<Job> jobs;
  std::unordered_set<const Member*> missing;
  const auto fitted = worth_fitting(fusions, backend_.profile());
  for (const Fusion& fusion : fusions) {
    const bool wants_fit = !fitted.empty() && fitted.contains(fusion.nest);
    const std::shared_ptr<Member> member = member_for(fusion.nest, wants_fit);
    if (!member->is_ready && missing.insert(member.get()).second) {
      jobs.push_back({member.get(), &fusion.nest, &profile_for(fusion.nest)});
    }
    kernels.emplace_back(member, &member->kernel);
  }
  std::atomic<bool> has_failed = false;
  in_parallel(jobs.size(), [&](size_t i) {
    if (!has_failed) run(jobs[i]);
    if (jobs[i].failure) has_failed = true;
  });
  // The warning handler is the user's, so it runs on the user's thread.
  for (const Job& job : jobs) {
    if (!job.warning.empty()) warn(job.warning);
    if (job.failure) std::rethrow_exception(job.failure);
  }
  return kernels;
}

KernelCache::Family& KernelCache::family_of(Nest key, Families::Entries& evicted) {
  Family* const family = families_.find(key, HashNest()(key));
  return family != nullptr ? *family : families_.insert(std::move(key), {}, 1, evicted);
}

std::shared_ptr<KernelCache::Member> KernelCache::add_member(Family& family,
                                                             std::shared_ptr<Member> member,
                                                             Families::Entries& evicted) {
  auto& members = family.members;
  std::shared_ptr<Member> retired;
  if (members.size() == kMaxMembers) {
    retired = std::move(members.front());
    members.erase(members.begin());
  }
  members.push_back(std::move(member));
  families_.reweigh_newest(members.size(), evicted);
  return retired;
}

std::shared_ptr<KernelCache::Member> KernelCache::member_for(const Nest& nest, bool wants_fit) {
  const Knobs knobs = chosen_knobs(backend_.profile(), nest);
  Nest key = family_key(nest);
  Families::Entries evicted;
  std::shared_ptr<Member> retired;
  const auto lock = lock_table(Table::caches);
  Family& family = family_of(std::move(key), evicted);
  Request request = family.history.observe(nest, backend_.profile().max_iterations < INT64_MAX);
  const bool is_fitted = wants_fit && family.fitted < kMaxFitted;
  for (size_t i = 0; is_fitted && i < request.sizes.size(); ++i) {
    request.widest.ranges[i] = {request.sizes[i], request.sizes[i], 1};
  }
  const auto suits = [&](const Member& member) {
    if (!member.is_adopted) return member.knobs == knobs && serves(member.pattern, request);
    return knobs == Knobs{} && samebits::bind(*member.kernel.checked, nest).has_value();
  };

  auto& members = family.members;
  auto best = members.end();
  for (auto each = members.begin(); each != members.end(); ++each) {
    if (best != members.end() && (*each)->parameter_count >= (*best)->parameter_count) continue;
    if (suits(**each)) best = each;
  }
  if (best != members.end()) {
    std::rotate(best, best + 1, members.end());
    return members.back();
  }
  if (is_fitted) ++family.fitted;
  auto member = std::make_shared<Member>();
  member->pattern = std::move(request.widest);
  member->parameter_count = member->pattern.parameter_count();
  member->knobs = knobs;
  retired = add_member(family, member, evicted);
  return member;
}

void KernelCache::adopt(Kernel kernel) {
  const Profile& profile = profile_for(kernel.nest);
  // A schedule that replays the tensor cores would leave working ones idle.
  const auto replays = [&](const Stage& stage) {
    return std::ranges::any_of(stage.instructions, [&](const Instruction& instruction) {
      return instruction.opcode != Opcode::multiply && is_tensor_product(kernel.nest, instruction);
    });
  };
  if (profile.tensor_model && std::ranges::any_of(kernel.stages, replays)) return;
  Nest key = family_key(kernel.nest);
  key.parameters.clear();
  const auto member = std::make_shared<Member>();
  try {
    member->kernel.checked = checked_kernel(std::move(kernel), profile);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::rejected) return;
    throw;
  }
  member->kernel.executable = backend_.compile(member->kernel.checked);
  member->is_adopted = member->is_ready = true;

  Families::Entries evicted;
  std::shared_ptr<Member> retired;
  const auto lock = lock_table(Table::caches);
  Family& family = family_of(std::move(key), evicted);
  const bool is_known = std::ranges::any_of(family.members, [&](const auto& other) {
    return other->is_adopted && other->kernel.checked->kernel() == member->kernel.checked->kernel();
  });
  if (is_known) return;
  retired = add_member(family, member, evicted);
  // The first of equals is chosen.
  std::ranges::rotate(family.members, family.members.end() - 1);
}

const Profile& KernelCache::profile_for(const Nest& nest) {
  const Profile& profile = backend_.profile();
  if (!profile.tensor_cores ||
      std::ranges::count(nest.expressions, Tier::tensor, &Expression::tier) == 0) {
    return profile;
  }
  auto lock = probing_.enter();
  if (probed_) return *probed_;
  const timeline::Stage stage("probe");
  Profile probed = profile;
  probed.tensor_model = !is_debugging("replay") && follows_tensor_model(backend_);
  probed_ = std::move(probed);
  lock.unlock();
  if (!probed_->tensor_model) {
    warn(
        fmt::format("the tensor cores of {} round otherwise than the \"tensor\" tier defines, so "
                    "it replays them in integers: the same bits, much more slowly.\nFix: use the "
                    "\"fast\" tier for this GPU's own tensor cores, or \"exact\".",
                    backend_.description()));
  }
  return *probed_;
}

void KernelCache::run(Job& job) const noexcept {
  try {
    allow_interrupt();
    Member& member = *job.member;
    const auto lock = member.gate.enter();
    if (member.is_ready) return;
    const Nest nest = with_parameters(*job.nest, member.pattern);
    const auto lower = [&](const std::shared_ptr<const Checked>& checked) {
      const timeline::Stage stage("lower");
      member.kernel.executable = backend_.compile(checked);
    };
    std::shared_ptr<const Checked>& checked = member.kernel.checked;
    const std::string key =
        disk_cache::is_enabled() ? disk_key(nest, *job.profile, member.knobs) : "";
    if (!key.empty()) checked = recall(key, nest, *job.profile, lower);
    if (checked == nullptr) {
      checked = compile_nest(nest, *job.profile, scheduler_, lower, job.warning, member.knobs);
      if (!key.empty() && job.warning.empty()) disk_cache::store(key, to_text(checked->kernel()));
    }
    member.is_ready = true;
  } catch (...) {
    job.failure = std::current_exception();
  }
}

int64_t compiled_count() { return compiled; }

}  // namespace samebits
