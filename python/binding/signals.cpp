// Runs Python's signal handlers during long work, so that Ctrl-C raises KeyboardInterrupt.

#include <pthread.h>
#include <samebits/interrupt.h>

#include <chrono>

#include "binding.h"

namespace samebits::python {
namespace {

/// Taking the GIL may mean waiting for another thread, so it is done this seldom.
constexpr std::chrono::milliseconds kInterval{50};

unsigned long main_thread = 0;

void run_signal_handlers() {
  if (PyThread_get_thread_ident() != main_thread) return;
  static std::chrono::steady_clock::time_point due;
  if (std::chrono::steady_clock::now() < due) return;
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  due = std::chrono::steady_clock::now() + kInterval;
}

}  // namespace

void watch_signals() {
  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  pthread_atfork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });
  set_interrupt_check(run_signal_handlers);
}

}  // namespace samebits::python
