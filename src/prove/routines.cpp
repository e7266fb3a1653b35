#include "prove/routines.h"

#include <fmt/core.h>

#include <algorithm>

#include "conform/values.h"
#include "emit/wgsl/code.h"
#include "prove/meaning.h"

namespace samebits::proving {
namespace {

std::map<std::string, Routine> find_routines() {
  std::map<std::string, Routine> found;
  const std::vector<DType> dtypes = conformance::dtypes_in(conformance::kEveryType);
  for (int number = 0; number <= static_cast<int>(Operation::cast); ++number) {
    const auto operation = static_cast<Operation>(number);
    for (const DType source : dtypes) {
      for (const DType dtype : dtypes) {
        if (source == DType::bool_ || !is_defined(operation, dtype, source)) continue;
        const std::string name =
            operation == Operation::cast
                ? fmt::format("{}_from_{}", wgsl::suffix_of(dtype), wgsl::suffix_of(source))
                : fmt::format("{}_{}", name_of(operation), wgsl::suffix_of(source));
        if (prelude().contains(name)) found.emplace(name, Routine{operation, dtype, source});
      }
    }
  }
  return found;
}

}  // namespace

const Module& prelude() {
  static const Module kPrelude = parse_wgsl(wgsl::prelude_text());
  return kPrelude;
}

const std::map<std::string, Routine>& routines() {
  static const std::map<std::string, Routine> kRoutines = find_routines();
  return kRoutines;
}

Value Routine::result(std::span<const Value> arguments) const {
  if (std::ssize(arguments) != operand_count(operation))
    throw smt::Unsupported{"the WGSL has a wrong call"};
  std::vector<smt::Term> operands;
  for (const Value& argument : arguments) operands.push_back(element_of(argument, source));
  const smt::Term value = meaning(operation, dtype, source, operands);
  return value_of(dtype == DType::float32 ? with_any_nan(value) : value);
}

std::optional<Value> Contracts::summary(const std::string& function,
                                        std::span<const Value> arguments) {
  if (!is_unchanged(function)) return std::nullopt;
  if (function == "is_nan" && arguments.size() == 1) {
    return value_of(is_nan(element_of(arguments[0], DType::float32), DType::float32));
  }
  const auto routine = routines().find(function);
  if (routine == routines().end()) return std::nullopt;
  return routine->second.result(arguments);
}

bool Contracts::is_unchanged(const std::string& name) {
  const auto [known, is_new] = is_unchanged_.emplace(name, true);
  if (!is_new) return known->second;
  const auto original = prelude().find(name);
  // Any other word must keep its built-in meaning.
  if (original == prelude().end()) return known->second = !module_.contains(name);
  if (!module_.contains(name)) return true;
  return known->second = module_.at(name) == original->second &&
                         std::ranges::all_of(original->second.words, [&](const std::string& used) {
                           return is_unchanged(used);
                         });
}

}  // namespace samebits::proving
