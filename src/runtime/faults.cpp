#include "runtime/faults.h"

#include <utility>

#include "base/locks.h"

namespace samebits {

struct FaultBatch {
  FaultLog* log = nullptr;
  uint64_t number = 0;
  // Guarded by Table::faults.
  uint32_t* words = nullptr;  ///< Null once they have been recycled.
  size_t taken = 0;
  size_t launched = 0;
  std::bitset<kFaultBatchWords> were_set;  ///< Valid once the words have been recycled.
};

Faults Faults::certain() {
  Faults faults;
  faults.is_certain_ = true;
  return faults;
}

// The older of two batches is full, so its outcome is known, but for a race with its last launch.
void Faults::include(const Faults& other) {
  is_certain_ |= other.is_certain_;
  if (other.batch_ == nullptr) return;
  if (batch_ == other.batch_) {
    words_ |= other.words_;
  } else if (batch_ != nullptr && batch_->number > other.batch_->number) {
    is_certain_ |= other.occurred();
  } else {
    is_certain_ = occurred();
    batch_ = other.batch_;
    words_ = other.words_;
  }
}

bool Faults::occurred() const {
  if (is_certain_ || batch_ == nullptr) return is_certain_;
  auto lock = lock_table(Table::faults);
  if (Backend& backend = batch_->log->backend_;
      batch_->words != nullptr && !backend.is_synchronous()) {
    lock.unlock();
    backend.synchronize();
    lock.lock();
  }
  if (batch_->words == nullptr) return (batch_->were_set & words_).any();
  for (size_t i = 0; i < batch_->taken; ++i) {
    if (words_[i] && batch_->words[i] != 0) return true;
  }
  return false;
}

Faults FaultLog::launch(const Executable& executable, Launch launch) {
  Faults faults;
  launch.fault = take_word(faults);
  try {
    executable.launch(launch);
  } catch (...) {
    finish_launch(faults);
    throw;
  }
  if (backend_.is_synchronous()) {
    const bool is_set = *launch.fault != 0;
    finish_launch(faults);
    return is_set ? Faults::certain() : Faults();
  }
  finish_launch(faults);
  return faults;
}

uint32_t* FaultLog::take_word(Faults& faults) {
  auto lock = lock_table(Table::faults);
  while (current_ == nullptr || current_->taken == kFaultBatchWords) {
    if (spare_words_.empty()) {
      lock.unlock();
      uint32_t* const words = backend_.allocate_fault_words(kFaultBatchWords);
      lock.lock();
      spare_words_.push_back(words);
      continue;
    }
    current_ = std::make_shared<FaultBatch>(
        FaultBatch{.log = this, .number = ++batch_count_, .words = spare_words_.back()});
    spare_words_.pop_back();
  }
  faults.batch_ = current_;
  faults.words_.set(current_->taken);
  return current_->words + current_->taken++;
}

void FaultLog::finish_launch(const Faults& faults) {
  FaultBatch& batch = *faults.batch_;
  auto lock = lock_table(Table::faults);
  if (++batch.launched < kFaultBatchWords) return;
  lock.unlock();
  backend_.synchronize();
  lock.lock();
  for (size_t i = 0; i < kFaultBatchWords; ++i) {
    batch.were_set[i] = std::exchange(batch.words[i], 0) != 0;
  }
  spare_words_.push_back(std::exchange(batch.words, nullptr));
}

}  // namespace samebits
