#include <samebits/error.h>
#include <samebits/export.h>
#include <strings.h>

#include "artifact/artifact.h"
#include "export/browser_folder.h"
#include "export/browser_plan.h"
#include "io/file.h"
#include "runtime/tracing.h"

namespace samebits {
namespace {

bool names_artifact(const std::string& path) {
  const size_t dot = path.rfind('.');
  return dot != std::string::npos && strcasecmp(&path[dot], ".sbp") == 0;
}

}  // namespace

void export_program(const Function& function, const std::vector<Array>& arguments,
                    const std::string& path, std::string_view target,
                    const ExportOptions& options) {
  check_callable(function, "export");
  if (target.empty()) target = names_artifact(path) ? "cpu" : "webgpu";
  if (target != "webgpu" || names_artifact(path)) {
    const Profile profile = artifact::profile_for_target(target);
    {
      const io::OutputFile trial(path, "export");
    }  // A bad path is refused before the work.
    artifact::write_artifact(artifact::trace_source(function, arguments, profile.name, options),
                             profile, path);
    return;
  }
  if (!options.dynamic.empty()) {
    throw Error(
        ErrorKind::value, "export: a folder for a browser has no compiler, so its sizes are fixed.",
        "leave out `dynamic` and export once for each size, or give a path that ends in .sbp.");
  }
  browser::check_folder(path);
  browser::write_folder(browser::compile(function, arguments), path);
}

}  // namespace samebits
