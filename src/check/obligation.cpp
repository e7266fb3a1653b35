#include "check/obligation.h"

#include <fmt/core.h>
#include <samebits/error.h>

#include <array>

namespace samebits::checker {

std::string_view name_of(Obligation obligation) {
  static constexpr std::array<std::string_view, 12> kNames = {
      "form",  "resources", "bounds", "alignment", "overflow", "coverage",
      "value", "order",     "race",   "pipeline",  "layout",   "progress"};
  return kNames.at(static_cast<size_t>(obligation));
}

void fail(Obligation obligation, std::string_view cause) {
  throw Failure{obligation, std::string(cause)};
}

void reject(const Failure& failure, std::string_view place) {
  throw Error(ErrorKind::rejected,
              fmt::format("check: obligation '{}' fails in {}: {}.", name_of(failure.obligation),
                          place, failure.cause),
              "report this as a bug in samebits, with the program that caused it.");
}

}  // namespace samebits::checker
