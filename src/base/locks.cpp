#include "base/locks.h"

#include <pthread.h>

#include <array>
#include <memory>

namespace samebits {
namespace {

struct alignas(64) TableLock {
  std::mutex mutex;
};

constinit std::array<TableLock, static_cast<size_t>(Table::gates) + 1> table_locks;
constinit uint32_t forks = 0;

void lock_all() {
  for (TableLock& lock : table_locks) lock.mutex.lock();
}

void unlock_all() {
  for (TableLock& lock : table_locks) lock.mutex.unlock();
}

void start_child() {
  ++forks;
  unlock_all();
}

[[maybe_unused]] const int kRegistered = pthread_atfork(lock_all, unlock_all, start_child);

}  // namespace

std::unique_lock<std::mutex> lock_table(Table table) {
  return std::unique_lock(table_locks[static_cast<size_t>(table)].mutex);
}

uint32_t fork_count() { return forks; }

std::unique_lock<std::mutex> Gate::enter() {
  if (const auto lock = lock_table(Table::gates); forks_ != forks) {
    std::construct_at(&mutex_);  // Its holder, if it had one, stayed in the parent.
    forks_ = forks;
  }
  return std::unique_lock(mutex_);
}

}  // namespace samebits
