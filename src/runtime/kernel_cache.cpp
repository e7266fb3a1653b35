#include "runtime/kernel_cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/locks.h"
#include "base/parallel.h"
#include "check/check.h"
#include "runtime/probe.h"
#include "tile/text.h"

namespace samebits {
namespace {

constexpr size_t kMaxMembers = 128;

constinit std::atomic<int64_t> compiled = 0;

/// Whether the comma-separated list in SAMEBITS_DEBUG has the word.
bool is_debugging(std::string_view word) {
  const char* const list = std::getenv("SAMEBITS_DEBUG");
  return list != nullptr &&
         fmt::format(",{},", list).find(fmt::format(",{},", word)) != std::string::npos;
}

std::shared_ptr<const Checked> compile(Kernel kernel, const Profile& profile,
                                       const Lowering& lower) {
  if (is_debugging("dump")) fmt::print(stderr, "{}\n", to_text(kernel));
  auto checked = std::make_shared<const Checked>(check(std::move(kernel), profile));
  lower(checked);
  ++compiled;
  return checked;
}

}  // namespace

std::shared_ptr<const Checked> compile_nest(const Nest& nest, const Profile& profile,
                                            KernelCache::Scheduler scheduler, const Lowering& lower,
                                            std::string& warning) {
  ScheduleOptions options = {.plain = is_debugging("plain"),
                             .early_loads = !is_debugging("late-loads")};
  try {
    return compile(scheduler(nest, profile, options), profile, lower);
  } catch (const Error& error) {
    const bool is_ours = error.kind() == ErrorKind::rejected || error.kind() == ErrorKind::internal;
    if (!is_ours || options.plain || is_debugging("strict")) throw;
    warning = fmt::format(
        "a kernel uses the plain schedule, which is slower and gives the same "
        "bits, because its tuned one failed: {}",
        error.what());
  }
  options.plain = true;
  return compile(scheduler(nest, profile, options), profile, lower);
}

struct KernelCache::Member {
  Pattern pattern;
  size_t parameter_count = 0;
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

std::vector<std::shared_ptr<const CompiledKernel>> KernelCache::kernels_for(
    std::span<const Fusion> fusions) {
  std::vector<std::shared_ptr<const CompiledKernel>> kernels;
  std::vector<Job> jobs;
  std::unordered_set<const Member*> missing;
  for (const Fusion& fusion : fusions) {
    const std::shared_ptr<Member> member = member_for(fusion.nest);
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

std::shared_ptr<KernelCache::Member> KernelCache::member_for(const Nest& nest) {
  Nest key = family_key(nest);
  const size_t hash = HashNest()(key);
  decltype(families_)::Entries evicted;
  std::shared_ptr<Member> retired;
  const auto lock = lock_table(Table::caches);
  Family* family = families_.find(key, hash);
  if (family == nullptr) family = &families_.insert(std::move(key), {}, 1, evicted);
  Request request = family->history.observe(nest, backend_.profile().max_iterations < INT64_MAX);

  auto& members = family->members;
  auto best = members.end();
  for (auto each = members.begin(); each != members.end(); ++each) {
    if (best != members.end() && (*each)->parameter_count >= (*best)->parameter_count) continue;
    if (serves((*each)->pattern, request)) best = each;
  }
  if (best != members.end()) {
    std::rotate(best, best + 1, members.end());
    return members.back();
  }
  if (members.size() == kMaxMembers) {
    retired = std::move(members.front());
    members.erase(members.begin());
  }
  Member& member = *members.emplace_back(std::make_shared<Member>());
  member.pattern = std::move(request.widest);
  member.parameter_count = member.pattern.parameter_count();
  families_.reweigh_newest(members.size(), evicted);
  return members.back();
}

const Profile& KernelCache::profile_for(const Nest& nest) {
  const Profile& profile = backend_.profile();
  if (!profile.tensor_cores ||
      std::ranges::count(nest.expressions, Tier::tensor, &Expression::tier) == 0) {
    return profile;
  }
  auto lock = probing_.enter();
  if (probed_) return *probed_;
  Profile probed = profile;
  probed.tensor_model = !is_debugging("replay") && follows_tensor_model(backend_);
  probed_ = std::move(probed);
  lock.unlock();
  if (!probed_->tensor_model) {
    warn(
        fmt::format("the tensor cores of {} round otherwise than the \"tensor\" tier defines, so "
                    "it replays them "
                    "in integers: the same bits, much more slowly.\nFix: use the \"fast\" tier for "
                    "this GPU's own "
                    "tensor cores, or \"exact\".",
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
      member.kernel.executable = backend_.compile(checked);
    };
    member.kernel.checked = compile_nest(nest, *job.profile, scheduler_, lower, job.warning);
    member.is_ready = true;
  } catch (...) {
    job.failure = std::current_exception();
  }
}

int64_t compiled_count() { return compiled; }

}  // namespace samebits
