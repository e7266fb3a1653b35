#include <fmt/core.h>
#include <samebits/samebits.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <nlohmann/json.hpp>

#include "commands.h"

namespace samebits::cli {
namespace {

constexpr int64_t kTokens = 128;
constexpr int64_t kWidth = 256;
constexpr int64_t kHeads = 4;
constexpr int64_t kFeatures = kWidth / kHeads;

enum Argument : uint8_t { kStates, kAttentionIn, kAttentionOut, kMlpIn, kMlpOut };

/// In the order of Argument.
std::vector<Array> seeded_arguments(Device device) {
  const std::vector<Shape> shapes = {{kTokens, kWidth},
                                     {kWidth, 3 * kWidth},
                                     {kWidth, kWidth},
                                     {kWidth, 4 * kWidth},
                                     {4 * kWidth, kWidth}};
  std::vector<Array> arguments;
  for (const Shape& shape : shapes) {
    const Array noise = random::uniform(random::key(arguments.size(), device), shape) - 0.5;
    arguments.push_back(noise * std::sqrt(12.0 / static_cast<double>(shape[0])));
  }
  eval(arguments);
  return arguments;
}

Array causal_attention(const Array& mixed) {
  const std::vector<Array> parts =
      unstack(permute_dims(reshape(mixed, {kTokens, 3, kHeads, kFeatures}), {1, 2, 0, 3}));
  const Array heads = nn::attention(parts[0], parts[1], parts[2], {}, /*causal=*/true);
  return reshape(swapaxes(heads, 0, 1), {kTokens, kWidth});
}

std::vector<Array> transformer_block(const std::vector<Array>& arguments) {
  Array x = arguments[kStates];
  x += matmul(causal_attention(matmul(nn::layer_norm(x), arguments[kAttentionIn])),
              arguments[kAttentionOut]);
  x += matmul(nn::gelu(matmul(nn::layer_norm(x), arguments[kMlpIn]), "tanh"), arguments[kMlpOut]);
  return {x};
}

struct Run {
  Device device;
  Explanation plan;
  double first_call_ms = 0;  ///< With checking and compiling.
  double call_ms = 0;        ///< The median of later calls.
  std::string digest;

  [[nodiscard]] size_t checks() const {
    size_t count = 0;
    for (const KernelReport& kernel : plan.kernels) count += kernel.checks.size();
    return count;
  }
};

Run run_on(Device device) {
  const DefaultDevice scope(device);
  const std::vector<Array> arguments = seeded_arguments(device);
  const Function block = jit(transformer_block);
  std::vector<Array> results;
  const auto timed_call = [&] {
    synchronize();
    const auto start = std::chrono::steady_clock::now();
    results = block(arguments);
    eval(results);
    synchronize();
    const auto elapsed = std::chrono::steady_clock::now() - start;
    return std::chrono::duration<double, std::milli>(elapsed).count();
  };

  const double first_call_ms = timed_call();
  std::array<double, 3> later{};
  std::ranges::generate(later, timed_call);
  std::ranges::sort(later);
  return {device, explain(transformer_block, arguments), first_call_ms, later[1],
          digest(results[0])};
}

void print_json(const std::vector<Run>& runs, bool same_bits) {
  using Json = nlohmann::ordered_json;
  Json list = Json::array();
  for (const Run& run : runs) {
    Json kernels = Json::array();
    for (const KernelReport& kernel : run.plan.kernels) {
      kernels.push_back({{"name", kernel.name},
                         {"flop", kernel.flop},
                         {"bytes", kernel.bytes},
                         {"checks", kernel.checks}});
    }
    list.push_back({{"name", run.device.name()},
                    {"description", run.device.description()},
                    {"kernels", kernels},
                    {"first_call_ms", run.first_call_ms},
                    {"call_ms", run.call_ms},
                    {"digest", run.digest}});
  }
  fmt::print("{}\n", Json{{"devices", list}, {"same_bits", same_bits}}.dump(2));
}

void print_text(const std::vector<Run>& runs, bool same_bits) {
  fmt::print("A transformer block with seeded weights: {} tokens, width {}, {} heads.\n\n", kTokens,
             kWidth, kHeads);
  for (const Run& run : runs) {
    fmt::print("{}: {}\n", run.device.name(), run.device.description());
    fmt::print("{}\n", run.plan.kernels.empty() ? "No kernels.\n" : run.plan.table());
  }
  fmt::print("{:<10} {:>7} {:>7} {:>13} {:>12}  digest\n", "device", "kernels", "checks",
             "first call", "later calls");
  for (const Run& run : runs) {
    fmt::print("{:<10} {:>7} {:>7} {:>10.1f} ms {:>9.2f} ms  {}\n", run.device.name(),
               run.plan.kernels.size(), run.checks(), run.first_call_ms, run.call_ms, run.digest);
  }
  if (runs.size() > 1) {
    fmt::print("\n{}\n", same_bits ? "The same bits on every device." : "The bits differ.");
  }
}

}  // namespace

ExitStatus demo(const std::vector<Device>& devices, Tier tier, bool json) {
  const Math math(tier);
  std::vector<Run> runs;
  runs.reserve(devices.size());
  for (const Device device : devices) runs.push_back(run_on(device));
  const bool same_bits =
      std::ranges::all_of(runs, [&](const Run& run) { return run.digest == runs[0].digest; });
  (json ? print_json : print_text)(runs, same_bits);
  return same_bits || tier == Tier::fast ? kSuccess : kFailedCheck;
}

}  // namespace samebits::cli
