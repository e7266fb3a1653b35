#include "check/check.h"

namespace samebits {

std::optional<std::vector<int64_t>> bind(const Checked& checked, const Nest& wanted) {
  const Nest& assumed = checked.kernel().nest;
  if (assumed.parameters.empty())
    return assumed == wanted ? std::optional(std::vector<int64_t>()) : std::nullopt;
  std::vector<Size> sizes;
  for_each_size(wanted, [&](Size size, SizeUse) { sizes.push_back(size); });

  // Give each parameter the value at its first use. Comparing the whole Nests does the rest.
  Nest bound = assumed;
  bound.parameters.clear();
  std::vector<std::optional<int64_t>> values(assumed.parameters.size());
  size_t position = 0;
  for_each_size(bound, [&](Size& size, SizeUse) {
    if (!size.is_constant() && position < sizes.size()) {
      std::optional<int64_t>& value = values[size.parameter];
      if (!value) value = sizes[position].value;
      size = {.value = *value};
    }
    ++position;
  });
  if (bound != wanted) return std::nullopt;

  std::vector<int64_t> arguments;
  arguments.reserve(values.size());
  for (size_t index = 0; index < values.size(); ++index) {
    const auto [least, most, divisor] = assumed.parameters[index];
    const std::optional<int64_t> value = values[index];
    if (value && (*value < least || *value > most || *value % divisor != 0)) return std::nullopt;
    arguments.push_back(value.value_or(least));  // Nothing reads a parameter that has no use.
  }
  return arguments;
}

}  // namespace samebits
