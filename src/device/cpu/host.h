#pragma once

#include <cstddef>
#include <span>
#include <string>

/// The machine that this process runs on: its processor and its memory.
namespace samebits::cpu {

/// 512 with AVX-512 F, BW, DQ, VL and CD; 256 with AVX2, FMA, F16C, BMI1 and BMI2; else 0.
int widest_vector_bits();
/// The cores that the process may use, within its affinity and its container's quota.
int usable_cores();
std::string processor_name();

/// Aligned to 64 bytes, and in huge pages if it is large. Null if there is no room.
void* allocate_memory(size_t bytes);
void free_memory(void* memory, size_t bytes) noexcept;

/// A copy of machine code that can run, and can no longer be written.
class CodePages {
 public:
  explicit CodePages(std::span<const std::byte> code);
  ~CodePages();
  CodePages(const CodePages&) = delete;
  CodePages& operator=(const CodePages&) = delete;

  [[nodiscard]] std::byte* start() const { return start_; }

 private:
  std::byte* start_;
  size_t bytes_;
};

}  // namespace samebits::cpu
