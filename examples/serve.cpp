// Runs what export_gpt2.py has compiled, with no Python and no toolkit, and prints the digest of
// the logits at each length. The weights and the tokens are those of `gpt2.py --random-weights`.
//
//     serve gpt2.sbp 1 16 300

#include <samebits/samebits.h>

#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

namespace sb = samebits;

namespace {

sb::Array seeded_weight(const sb::Port& port, const sb::Array& key) {
  const sb::Shape& shape = port.shape;
  const int64_t count = std::accumulate(shape.begin(), shape.end(), int64_t{0});
  sb::Array noise =
      sb::random::integers(key, {count}, INT32_MIN, int64_t{1} << 31, sb::DType::int32);
  sb::eval({noise});
  if (shape.size() == 2) {
    noise = sb::get_item(noise, {sb::Slice{.stop = shape[0]}, sb::kNewAxis}) *
            sb::get_item(noise, {sb::Slice{.start = shape[0]}});
  }
  sb::Array weight = sb::astype(noise, sb::DType::float32) * (0.035 / 0x1p31);
  if (shape.size() == 1 && port.name.ends_with("weight")) weight += 1;
  sb::eval({weight});
  return weight;
}

}  // namespace

int main(int count, char** words) try {
  if (count < 3) {
    std::fputs("serve: there is nothing to run.\nFix: give an artifact and some lengths.\n",
               stderr);
    return 2;
  }
  const sb::Artifact artifact(words[1]);
  const sb::Device device = artifact.find_device();
  const sb::Function logits = artifact.load(device);

  // The last input is the tokens.
  const std::vector<sb::Port>& inputs = artifact.inputs();
  const int64_t weights = std::ssize(inputs) - 1;
  const sb::Array keys = sb::random::split(sb::random::key(0, device), weights);
  std::vector<sb::Array> arguments(inputs.size());
  for (int64_t i = 0; i < weights; ++i)
    arguments[i] = seeded_weight(inputs[i], sb::get_item(keys, {i}));

  for (int word = 2; word < count; ++word) {
    const int64_t length = std::stoll(words[word]);
    arguments.back() =
        sb::random::integers(sb::random::key(1, device), {length}, 0, inputs[0].shape.at(0));
    std::printf("%s %s %s\n", device.name().c_str(), words[word],
                sb::digest(logits(arguments)[0]).c_str());
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "serve: %s\n", error.what());
  return 2;
}
