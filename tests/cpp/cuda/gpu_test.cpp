/// These need a GPU. SAMEBITS_TEST_GPU names another device to take its place, such as _sim:sm_90.
#include "device/cuda/gpu.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "base/operation.h"
#include "cuda/programs.h"
#include "runtime/backend.h"

namespace samebits::cuda_test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Property;
using testing::Throws;
using testing::ThrowsMessage;

std::vector<Bits> bits_of(const Array& x) {
  const size_t size = size_of(x.dtype());
  std::vector<std::byte> bytes(x.size() * size);
  x.copy_to(bytes, x.dtype());
  std::vector<Bits> bits(x.size());
  for (size_t i = 0; i < bits.size(); ++i) std::memcpy(&bits[i], &bytes[i * size], size);
  return bits;
}

/// Empty if the results have the same bits on both devices.
std::string difference(const Program& program, Device device) {
  const std::vector<Array> wanted = program.function(program.inputs_on(Device("reference")));
  const std::vector<Array> found = program.function(program.inputs_on(device));
  eval(found);
  for (size_t output = 0; output < wanted.size(); ++output) {
    const std::vector<Bits> right = bits_of(wanted[output]);
    const std::vector<Bits> actual = bits_of(found[output]);
    const auto [expected, got] = std::ranges::mismatch(right, actual);
    if (expected == right.end()) continue;
    return fmt::format("element {} of output {} is {:#x}, not {:#x}", expected - right.begin(),
                       output, *got, *expected);
  }
  return "";
}

auto throws(ErrorKind kind) { return Throws<Error>(Property(&Error::kind, kind)); }

class Gpu : public testing::Test {
 protected:
  void SetUp() override {
    if (stand_in() == nullptr && cuda_device_count() == 0) GTEST_SKIP() << "there is no NVIDIA GPU";
  }
  static const char* stand_in() { return std::getenv("SAMEBITS_TEST_GPU"); }
  static Device gpu() { return Device(stand_in() != nullptr ? stand_in() : "cuda"); }

  static void expect_reference_bits(const std::vector<Program>& programs) {
    for (const Program& program : programs) {
      try {
        EXPECT_EQ(difference(program, gpu()), "") << program.name;
      } catch (const Error& error) {
        ADD_FAILURE() << program.name << ": " << error.what();
      }
    }
  }

  static float sum_of_ones(int64_t count) { return sum(stored_ones(count)).item<float>(); }
  static Array stored_ones(int64_t count) {
    return asarray(std::vector<float>(count, 1), {count}, gpu());
  }
};

/// What only real hardware can do.
class RealGpu : public Gpu {
 protected:
  void SetUp() override {
    if (stand_in() != nullptr || cuda_device_count() == 0) GTEST_SKIP() << "there is no NVIDIA GPU";
  }
};

TEST_F(Gpu, PrimitivesHaveTheReferenceBits) { expect_reference_bits(primitive_programs()); }

TEST_F(Gpu, PrimitivesOfConstantsHaveTheReferenceBits) {
  expect_reference_bits(constant_programs());
}

TEST_F(Gpu, GeneratorsHaveTheReferenceBits) { expect_reference_bits(generator_programs(0)); }

TEST_F(Gpu, GeneratorsHaveTheReferenceBitsWhenSizesAreParameters) {
  for (const int64_t growth : {16, 3}) expect_reference_bits(generator_programs(growth));
}

TEST_F(Gpu, AnIndexOutOfRangeIsAnErrorAndTheGpuGoesOn) {
  const Array table = asarray(std::vector<float>{1, 2, 3}, {3}, gpu());
  const auto at = [&](int64_t index) {
    return take(table, asarray(std::vector<int64_t>{0, index}, {2}, gpu())).to_vector<float>();
  };
  for (const int64_t index : {int64_t{3}, int64_t{-4}, int64_t{1} << 32, INT64_MIN}) {
    EXPECT_THAT([&] { at(index); }, throws(ErrorKind::index)) << index;
  }
  EXPECT_THAT(at(2), ElementsAre(1, 3));
}

TEST_F(Gpu, ThreadsShareOneGpu) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int64_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([length = 100000 + thread] {
      for (int round = 0; round < 5; ++round) {
        const Array prefixes = cumulative_sum(stored_ones(length));
        EXPECT_EQ(prefixes.to_vector<float>().back(), static_cast<float>(length));
      }
    });
  }
}

TEST_F(RealGpu, IndicesBeyond32BitsWork) {
  const int64_t length = (int64_t{1} << 32) + 65;
  const Array x = astype(arange(length, DType::int64, gpu()) % 251, DType::uint8);
  eval({x});
  const int64_t rest = length % 251;
  EXPECT_EQ(get_item(x, {-1}).item<uint8_t>(), rest - 1);
  EXPECT_EQ(sum(x).item<uint64_t>(), (length / 251 * 250 * 251 / 2) + (rest * (rest - 1) / 2));
}

// The multiplication by a number that comes at launch keeps the other side in float32.
TEST_F(RealGpu, ArithmeticOnPairsOfHalvesRoundsAsFloat32DoesForAllOperands) {
  const Array bits = astype(arange(1 << 16, DType::int32, gpu()), DType::uint16);
  eval({bits});
  for (const DType half : {DType::float16, DType::bfloat16}) {
    const auto results = [](const Array& a, const Array& b) {
      return std::vector{a + b, a - b, a * b, minimum(a, b), maximum(a, b)};
    };
    const Array x = bitcast(bits, half);
    const Array wide = astype(x, DType::float32);
    const std::vector<Array> found = results(expand_dims(x, 1), x);
    const std::vector<Array> wanted = results(expand_dims(wide, 1), wide);
    for (size_t i = 0; i < found.size(); ++i) {
      const Array right = bitcast(astype(wanted[i] * 1.0, half), DType::uint16);
      EXPECT_FALSE(any(not_equal(bitcast(found[i], DType::uint16), right)).item<bool>()) << i;
    }
  }
}

// Each kernel reads what all blocks of the one before wrote, in memory that is used again and
// again.
TEST_F(RealGpu, ShortKernelsSeeAllThatEarlierOnesWrote) {
  const Function chain = jit([](std::vector<Array> x) {
    for (int i = 0; i < 40; ++i)
      x[0] = cumulative_sum(matrix_transpose(x[0]), 1) + bitwise_right_shift(flip(x[0], 0), 3);
    return x;
  });
  const auto after_calls = [&](Device device) {
    std::vector x{reshape(arange(300 * 300, DType::int64, device), {300, 300})};
    for (int call = 0; call < 20; ++call) x = chain(x);
    return x[0].to_vector<int64_t>();
  };
  EXPECT_EQ(after_calls(gpu()), after_calls(Device("cpu")));
}

TEST_F(RealGpu, RunningOutOfMemoryIsAnErrorAndTheGpuGoesOn) {
  const Array huge = broadcast_to(stored_ones(1 << 20), {1 << 18, 1 << 20}) + 1;
  EXPECT_THAT([&] { eval({huge}); }, throws(ErrorKind::memory));
  EXPECT_EQ(sum_of_ones(100), 100);
}

TEST_F(RealGpu, AForkedChildGetsAClearError) {
  EXPECT_EQ(sum_of_ones(100), 100);
  const pid_t child = fork();
  if (child == 0) {
    try {
      sum_of_ones(100);
    } catch (const Error& error) {
      _exit(std::strstr(error.what(), "fork") != nullptr ? 0 : 2);
    }
    _exit(1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(sum_of_ones(100), 100);
}

TEST(Driver, AGpuThatIsNotThereIsAnErrorWithAFix) {
  const auto open = [] { make_cuda_backend(cuda_device_count()); };
  EXPECT_THAT(open, throws(ErrorKind::device));
  EXPECT_THAT(open, ThrowsMessage<Error>(AllOf(HasSubstr("cuda: "), HasSubstr("\nFix: "))));
}

// Only the order of the caller's stream makes the upload, the kernels and the download follow each
// other.
TEST_F(Gpu, WorksInTheCallersMemoryOnTheCallersStream) {
  if (stand_in() != nullptr) GTEST_SKIP() << "only CUDA has streams";
  constexpr int64_t kCount = 1 << 24;
  const cuda::Gpu caller(0);
  std::vector<int32_t> values(kCount);
  const std::span bytes = std::as_writable_bytes(std::span(values));
  void* const in = caller.allocate(bytes.size());
  void* const out = caller.allocate(bytes.size());
  const Function function = jit([](std::vector<Array> x) {
    for (int i = 0; i < 20; ++i) x[0] = cumulative_max(x[0] + 1);
    return x;
  });
  for (const bool shares_stream : {true, true, true, false, false}) {
    shares_stream ? use_stream(gpu(), caller.stream()) : use_own_stream(gpu());
    const int32_t first = values[0];
    caller.upload(in, bytes);
    wait_for_stream(gpu(), caller.stream());
    run_into(function, {from_memory(in, DType::int32, {kCount}, gpu())},
             {{static_cast<std::byte*>(out), bytes.size()}});
    make_stream_wait(gpu(), caller.stream());
    caller.download(bytes, out);
    EXPECT_EQ(std::ranges::count(values, first + 20), kCount);
  }
  caller.free(in);
  caller.free(out);
}

}  // namespace
}  // namespace samebits::cuda_test
