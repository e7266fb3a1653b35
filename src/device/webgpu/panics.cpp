#include "device/webgpu/panics.h"

#include <csetjmp>
#include <csignal>

namespace samebits::webgpu {
namespace {

constinit thread_local sigjmp_buf* way_back = nullptr;
constinit struct sigaction previous{};

void on_abort(int signal) {
  if (way_back != nullptr) siglongjmp(*way_back, 1);
  sigaction(signal, &previous, nullptr);
  raise(signal);
}

bool install() {
  struct sigaction action{};
  action.sa_handler = on_abort;
  action.sa_flags = SA_NODEFER;
  return sigaction(SIGABRT, &action, &previous) == 0;
}

}  // namespace

bool survives(const std::function<void()>& call) {
  [[maybe_unused]] static const bool kIsInstalled = install();
  sigjmp_buf here;
  if (sigsetjmp(here, 0) != 0) {
    way_back = nullptr;
    return false;
  }
  way_back = &here;
  call();
  way_back = nullptr;
  return true;
}

}  // namespace samebits::webgpu
