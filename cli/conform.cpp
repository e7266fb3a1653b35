#include <fmt/core.h>
#include <samebits/samebits.h>

#include <algorithm>
#include <filesystem>

#include "commands.h"
#include "progress.h"

namespace samebits::cli {
namespace {

using enum ConformResult::Outcome;

void print_result(const Certificate& certificate, const ConformResult& result) {
  fmt::print("\n{}: {}\n  claim     {}\n", result.name(), result.problem, result.statement);
  if (const auto& [operands, left, right] = result.counterexample; !left.empty()) {
    fmt::print("  at        {}\n  left      {}\n  right     {}\n", operands, left, right);
  }
  fmt::print("  replay    {}\n", certificate.command_for(result));
}

void print_text(const Certificate& certificate) {
  constexpr int64_t kMostShown = 20;
  fmt::print("{}: {}\n\n{:<29}{:>7}{:>14}{:>12}\n", certificate.device, certificate.driver, "level",
             "checks", "cases", "violations");
  int level = 0;
  for (const char* const purpose :
       {"the reference's bits", "laws", "schedules and batches", "random programs"}) {
    Certificate part;
    ++level;
    std::ranges::copy_if(certificate.results, std::back_inserter(part.results),
                         [&](const ConformResult& result) { return result.level == level; });
    if (part.results.empty()) continue;
    fmt::print("{} {:<27}{:>7}{:>14}{:>12}\n", level, purpose, part.results.size(),
               part.totals().cases, part.totals().violations);
  }
  int64_t shown = 0;
  for (const ConformResult& result : certificate.results) {
    if (result.outcome == violated && shown++ < kMostShown) print_result(certificate, result);
  }
  if (shown > kMostShown)
    fmt::print("\n{} more are in the certificate that --out writes.\n", shown - kMostShown);
  const Certificate::Totals totals = certificate.totals();
  fmt::print(
      "\n{}: {} operations, {} laws, {} cases, {} violations. {} checks of false laws refuted "
      "them.\n",
      totals.violations == 0 ? "Passed" : "Failed", totals.operations, totals.laws, totals.cases,
      totals.violations, std::ranges::count(certificate.results, refuted, &ConformResult::outcome));
}

/// Says on standard error how a run differs from the certificate that it replays.
bool agrees(const Certificate& before, const Certificate& now) {
  if (before.driver != now.driver) {
    fmt::print(stderr, "The certificate was made on {}: {}.\n", before.device, before.driver);
  }
  if (before.registry != now.registry) {
    fmt::print(stderr,
               "The certificate was made with another registry, so it cannot be confirmed.\n");
    return false;
  }
  const auto [then, here] = std::ranges::mismatch(before.results, now.results);
  const bool is_same = then == before.results.end() && here == now.results.end();
  if (is_same) {
    fmt::print(stderr, "All {} results are those of the certificate.\n", now.results.size());
  } else {
    fmt::print(stderr, "The results differ from the certificate's, first at {}.\n",
               (here == now.results.end() ? *then : *here).name());
  }
  return is_same;
}

/// A run is too long to lose to a mistyped path.
void check_folder(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  std::error_code ignored;
  if (folder.empty() || std::filesystem::is_directory(folder, ignored)) return;
  throw Error(ErrorKind::missing, fmt::format("conform: there is no folder for \"{}\".", path),
              "create it, or choose another path.");
}

}  // namespace

ExitStatus conform(const ConformRequest& request, bool json) {
  for (const std::string& path : request.outputs) check_folder(path);
  Certificate before;
  if (!request.replay.empty()) before = Certificate::load(request.replay);
  const std::string& name = request.device.empty() ? before.device : request.device;
  const Device device = name.empty() ? Device() : Device(name);
  ConformOptions options = request.replay.empty() ? request.options : before.options;
  const Certificate certificate = [&] {
    ProgressBar bar(device.name());
    options.progress = [&](double share) { bar.show(share); };
    return samebits::conform(device, options);
  }();
  if (json) {
    fmt::print("{}", certificate.json());
  } else {
    print_text(certificate);
  }
  std::fflush(stdout);
  for (const std::string& path : request.outputs) certificate.save(path);
  const bool is_confirmed = request.replay.empty() || agrees(before, certificate);
  return is_confirmed && certificate.totals().violations == 0 ? kSuccess : kFailedCheck;
}

}  // namespace samebits::cli
