#include "base/interrupt.h"

#include <samebits/interrupt.h>

#include <atomic>

namespace samebits {
namespace {

constinit std::atomic<void (*)()> interrupt_check = nullptr;

}  // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void allow_interrupt() {
  if (const auto check = interrupt_check.load(std::memory_order_relaxed)) check();
}

}  // namespace samebits
