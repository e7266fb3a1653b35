#include "base/version.h"

namespace samebits {

std::string_view compiler_fingerprint() {
  return
#include "embedded/fingerprint.inc"
      ;
}

}  // namespace samebits
