// Adds a device from outside the library, and runs the conformance suite on it.
//
// This one owns its memory and keeps accounts. It leaves code generation to the CPU's back end; one
// for new hardware would translate `tile_text(*checked)` in `compile`.

#include <samebits/samebits.h>

#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace sb = samebits;

namespace {

struct Accounts {
  std::atomic<int64_t> launches = 0;
  std::atomic<int64_t> copied_bytes = 0;
};

class MeteredKernel final : public sb::Executable {
 public:
  MeteredKernel(std::unique_ptr<sb::Executable> code, Accounts& accounts)
      : code_(std::move(code)), accounts_(accounts) {}

  void launch(const sb::Launch& launch) const override {
    ++accounts_.launches;
    code_->launch(launch);
  }
  [[nodiscard]] int64_t scratch_bytes() const override { return code_->scratch_bytes(); }

 private:
  std::unique_ptr<sb::Executable> code_;
  Accounts& accounts_;
};

class MeteredBackend final : public sb::Backend {
 public:
  Accounts accounts;

  [[nodiscard]] const sb::Profile& profile() const override { return cpu_->profile(); }
  [[nodiscard]] std::string description() const override { return "a CPU that keeps accounts"; }

  void* allocate(size_t bytes) override { return std::aligned_alloc(64, (bytes + 64) / 64 * 64); }
  void free(void* memory, size_t /*bytes*/) noexcept override { std::free(memory); }
  uint32_t* allocate_fault_words(size_t count) override {
    return cpu_->allocate_fault_words(count);
  }
  void upload(void* memory, std::span<const std::byte> bytes) override {
    copy(memory, bytes.data(), bytes.size());
  }
  void download(std::span<std::byte> bytes, const void* memory) override {
    copy(bytes.data(), memory, bytes.size());
  }

  std::unique_ptr<sb::Executable> compile(
      const std::shared_ptr<const sb::Checked>& checked) override {
    return std::make_unique<MeteredKernel>(cpu_->compile(checked), accounts);
  }
  [[nodiscard]] std::string source(const sb::Checked& checked) const override {
    return sb::tile_text(checked);
  }

  void synchronize() override {}
  [[nodiscard]] bool is_synchronous() const override { return true; }
  [[nodiscard]] bool has_addresses() const override { return true; }

 private:
  void copy(void* to, const void* from, size_t bytes) {
    accounts.copied_bytes += static_cast<int64_t>(bytes);
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  std::unique_ptr<sb::Backend> cpu_ = sb::make_backend("cpu");
};

}  // namespace

int main() try {
  auto backend = std::make_unique<MeteredBackend>();
  const Accounts& accounts = backend->accounts;
  const sb::Device device = sb::add_device("metered", std::move(backend));

  const sb::Array x = sb::asarray(std::vector<float>{1, 2, 3, 4, 6, 8}, {2, 3}, device);
  const float first = sb::nn::softmax(x * 2 + 1, -1).to_vector<float>()[0];
  std::printf("%.4f, from %" PRId64 " launch and %" PRId64 " copied bytes\n", first,
              accounts.launches.load(), accounts.copied_bytes.load());

  sb::ConformOptions options;
  options.only = "softmax";
  const sb::Certificate::Totals totals = sb::conform(device, options).totals();
  std::printf("%" PRId64 " cases, %" PRId64 " violations\n", totals.cases, totals.violations);
  return totals.violations == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
