#include "device/webgpu/gpu.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <samebits/error.h>

#include <array>
#include <span>

#include "device/webgpu/panics.h"

namespace samebits::webgpu {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kCounter = R"(
@group(0) @binding(0) var<uniform> steps: vec4u;
@group(0) @binding(1) var<storage, read_write> words: vec4u;
@compute @workgroup_size(1) fn main() { words += steps; })";

auto fails_with(const char* cause) {
  return testing::ThrowsMessage<Error>(AllOf(HasSubstr(cause), HasSubstr("\nFix: ")));
}

class WebGpu : public testing::Test {
 protected:
  void count(std::array<uint32_t, 2> grid = {1, 1}, uint64_t bytes = 16) {
    gpu.dispatch(counter, std::array{1U, 2U, 3U, 4U}, std::array{Window{words.get(), 0, bytes}},
                 grid);
  }
  std::array<uint32_t, 4> read() {
    std::array<uint32_t, 4> result{};
    gpu.download(std::as_writable_bytes(std::span(result)), *words);
    return result;
  }

  // Like a back end's, it is never destroyed.
  Gpu& gpu = *new Gpu(adapters().at(0));
  std::unique_ptr<Buffer> words = gpu.allocate(16);
  Pipeline counter = gpu.compile(kCounter, {true});
};

TEST_F(WebGpu, BatchesKeepTheOrderOfLaunchesAndCopies) {
  const std::array start{10U, 20U, 30U, 40U};
  count();
  gpu.upload(*words, std::as_bytes(std::span(start)));
  for (int step = 0; step < 3000; ++step) {
    count();
    if (step % 100 == 0) gpu.flush();
  }
  EXPECT_THAT(read(), ElementsAre(3010, 6020, 9030, 12040));
}

TEST_F(WebGpu, AnInvalidShaderOrBindingIsAnErrorAndWorkGoesOn) {
  count();
  EXPECT_THAT([&] { gpu.compile("fn main(", {}); }, fails_with("could not compile"));
  const auto bind_too_much = [&] { count({1, 1}, 32); };
  EXPECT_THAT(bind_too_much, fails_with("could not bind"));
  count();
  EXPECT_THAT(read(), ElementsAre(2, 4, 6, 8));
}

TEST_F(WebGpu, AnInvalidBatchGivesNoPartialResult) {
  count();
  const auto launch_too_many = [&] {
    count({UINT32_MAX, 1});
    read();
  };
  EXPECT_THAT(launch_too_many, fails_with("could not launch"));
  EXPECT_THAT([&] { read(); }, fails_with("the device has failed"));
}

TEST_F(WebGpu, ALostDeviceGivesErrorsAndNoZeros) {
  count();
  gpu.destroy();
  EXPECT_THAT([&] { read(); }, fails_with("lost"));
  EXPECT_THAT([&] { count(); }, fails_with("lost"));
  EXPECT_THAT([&] { gpu.synchronize(); }, fails_with("lost"));
}

TEST_F(WebGpu, TheProcessOutlivesACallInWhichTheLibraryGivesUp) {
  // The library ends a submission to a lost device in the same way.
  EXPECT_FALSE(survives([&] { library().mapped_range(words->handle.get(), 0, 16); }));
  EXPECT_TRUE(survives([] {}));
  count();
  EXPECT_THAT(read(), ElementsAre(1, 2, 3, 4));
}

TEST_F(WebGpu, ALostIdleDeviceCannotBeWaitedFor) {
  gpu.destroy();
  const auto use = [&] {
    gpu.synchronize();
    read();
  };
  EXPECT_THAT(use, fails_with("lost"));
}

}  // namespace
}  // namespace samebits::webgpu
