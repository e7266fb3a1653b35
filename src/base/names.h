#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace samebits {

/// Whether "level2/add/commutative/int8" has each of the parts of "add/int8".
inline bool has_parts(const std::string& name, std::string_view parts) {
  while (!parts.empty()) {
    const std::string part(parts.substr(0, parts.find('/')));
    if (('/' + name + '/').find('/' + part + '/') == std::string::npos) return false;
    parts.remove_prefix(std::min(part.size() + 1, parts.size()));
  }
  return true;
}

}  // namespace samebits
