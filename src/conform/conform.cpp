#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "base/error.h"
#include "base/names.h"
#include "base/parallel.h"
#include "base/version.h"
#include "conform/cases.h"
#include "conform/checks.h"
#include "interp/primitives.h"
#include "runtime/context.h"
#include "runtime/digest.h"

namespace samebits {
namespace conformance {
namespace {

/// A reference enters by its results on some boundary values.
std::string registry_digest() {
  std::string text;
  for (const Primitive& primitive : primitives()) {
    for (const DType dtype : dtypes_in(primitive.types)) {
      text += fmt::format("\n{} {}", primitive.name, name_of(dtype));
      std::vector<Column> operands;
      for (const char letter : primitive.operands) {
        const Format format(dtype_of_variable(letter, dtype));
        const std::vector<Bits> values = boundary_values(format);
        Column& column = operands.emplace_back(Column{format.dtype, std::vector<Bits>(256)});
        for (size_t i = 0; i < column.elements.size(); ++i) {
          column.elements[i] = values[(i + (i / 7 * (operands.size() - 1))) % values.size()];
        }
      }
      for (const Bits bits : expected(primitive, operands).elements)
        text += fmt::format(" {:x}", bits);
    }
  }
  for (const Law& law : laws()) {
    text += fmt::format("\n{} {} {} {} {}", law.operation, law.name, law.formula, law.types,
                        static_cast<int>(law.domain));
  }
  return digest_of_text(text);
}

std::vector<Check> checks_for(const Suite& suite, const ConformOptions& options) {
  const std::array levels{reference_checks, law_checks, schedule_checks, program_checks};
  if (options.level < 1 || options.level > std::ssize(levels)) {
    throw Error(ErrorKind::value, fmt::format("conform: there is no level {}.", options.level),
                "choose one from 1 to 4.");
  }
  std::vector<Check> checks;
  for (const auto& level : std::span(levels).first(options.level)) {
    for (Check& check : level(suite)) {
      if (has_parts(check.result.name(), options.only)) checks.push_back(std::move(check));
    }
  }
  if (!checks.empty()) return checks;
  throw Error(ErrorKind::value,
              fmt::format("conform: no check up to level {} on {} has \"{}\" in its name.",
                          options.level, suite.device.name(), options.only),
              "give parts of a name such as level2/add/commutative/int8: add, or add/int8.");
}

}  // namespace

uint64_t seed_for(const Suite& suite, const ConformResult& result) {
  const std::string digest = digest_of_text(fmt::format("{} {}", suite.seed, result.name()));
  return std::stoull(digest.substr(0, 16), nullptr, 16);
}

bool compare(const Column& got, const Column& wanted, std::string_view problem,
             ConformResult& result) {
  expect(got.dtype == wanted.dtype && got.elements.size() == wanted.elements.size(),
         "devices agree on dtypes and shapes");
  result.cases += std::ssize(wanted.elements);
  const auto [left, right] = std::ranges::mismatch(got.elements, wanted.elements);
  if (left == got.elements.end()) return true;
  const Format format(wanted.dtype);
  result.outcome = ConformResult::Outcome::violated;
  result.problem = fmt::format("{}, the device differs from the interpreter", problem);
  result.counterexample = {fmt::format("element {}", left - got.elements.begin()),
                           format.text(*left), format.text(*right)};
  return false;
}

void run_check(Check& check, const std::function<void()>& step) {
  const interp::DefaultFloatEnvironment environment;
  const Math math(Tier::exact);
  ConformResult& result = check.result;
  try {
    check.run(result, step);
    if (result.cases == 0 && result.problem.empty()) result.problem = "no case was run";
  } catch (const std::exception& error) {
    result.problem = fmt::format("it raised an error: {}", error.what());
  }
  if (!result.problem.empty()) result.outcome = ConformResult::Outcome::violated;
}

}  // namespace conformance

Certificate conform(Device device, const ConformOptions& options) {
  using namespace conformance;
  const interp::DefaultFloatEnvironment environment;
  const Math math(Tier::exact);
  const Profile& profile = context_of(device).backend->profile();
  Suite suite{.device = device, .seed = options.seed, .quick = options.quick};
  if (profile.target == Target::webgpu) suite.types &= ~type_bit(DType::float64);
  std::vector<Check> checks = checks_for(suite, options);

  // A check's first step compiles, which takes as long as many later ones.
  constexpr int64_t kStartSteps = 64;
  int64_t all = 0;
  for (const Check& check : checks) all += check.steps + kStartSteps;
  int64_t done = 0;
  std::mutex mutex;
  const auto advance = [&](int64_t steps) {
    const std::scoped_lock lock(mutex);
    done += steps;
    if (options.progress) options.progress(static_cast<double>(done) / static_cast<double>(all));
  };
  in_parallel(checks.size(), [&](size_t i) {
    int64_t left = checks[i].steps;
    run_check(checks[i], [&] {
      --left;
      advance(1);
    });
    advance(left + kStartSteps);
  });

  Certificate certificate{device.name(),    device.description(), profile.name,
                          kNumericsVersion, registry_digest(),    options};
  certificate.options.progress = {};
  for (Check& check : checks) certificate.results.push_back(std::move(check.result));
  return certificate;
}

}  // namespace samebits
