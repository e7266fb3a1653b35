#include <fmt/core.h>
#include <samebits/error.h>
#include <samebits/export.h>
#include <strings.h>

#include "export/browser_folder.h"
#include "export/browser_plan.h"
#include "io/file.h"
#include "runtime/tracing.h"

namespace samebits {
namespace {

/// That ending is kept for programs in one file.
bool names_artifact(const std::string& path) {
  const size_t dot = path.rfind('.');
  return dot != std::string::npos && strcasecmp(&path[dot], ".sbp") == 0;
}

}  // namespace

void export_program(const Function& function, const std::vector<Array>& arguments,
                    const std::string& path, std::string_view target) {
  check_callable(function, "export");
  if (target != "webgpu") {
    throw Error(ErrorKind::value,
                fmt::format("export: the target {} is not supported.", io::quoted_excerpt(target)),
                R"(use the target "webgpu".)");
  }
  if (names_artifact(path)) {
    throw Error(ErrorKind::value,
                fmt::format("export: '{}' names an .sbp file, which is not supported.", path),
                "give the path of a folder, without that ending.");
  }
  browser::check_folder(path);
  browser::write_folder(browser::compile(function, arguments), path);
}

}  // namespace samebits
