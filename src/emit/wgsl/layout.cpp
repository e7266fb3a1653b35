#include "emit/wgsl/layout.h"

#include <algorithm>
#include <numeric>

#include "emit/wgsl/wgsl.h"

namespace samebits::wgsl {
namespace {

std::string place_of(uint32_t pair) {
  return fmt::format("pairs[{}].{}", pair / 2, pair % 2 == 0 ? "xy" : "zw");
}

}  // namespace

UniformPairs::UniformPairs(const Nest& nest, const Stage& stage)
    : scalars(kArguments + nest.parameters.size()),
      counts(scalars + nest.scalar_count),
      end(counts + std::ranges::count(stage.instructions, Opcode::grid, &Instruction::opcode)) {}

void disguise_uniforms(Code& code, const UniformPairs& pairs) {
  for (uint32_t pair = 0; pair < pairs.end; ++pair) {
    code.know(place_of(pair), code.let("{} ^ vec2u(group.z)", place_of(pair)));
  }
}

Name uniform(Code& code, uint32_t pair, DType dtype) {
  Name both = code.let("{}", place_of(pair));
  if (dtype == DType::bool_) return code.let("({}.x & 1u) != 0u", both);
  if (size_of(dtype) == 8) return both;
  if (size_of(dtype) == 4) return code.let("{}.x", both);
  return code.let("{}.x & {}", both, literal(dtype, ~Bits{0}));
}

std::vector<int64_t> scratch_offsets(const Kernel& kernel) {
  std::vector<int64_t> offsets{0};
  for (const Region& region : kernel.regions) {
    offsets.push_back(offsets.back() + (region.space == Space::scratch ? word_bytes(region) : 0));
  }
  return offsets;
}

int64_t scratch_bytes(const Kernel& kernel) { return scratch_offsets(kernel).back(); }

uint32_t window_count(const Profile& profile, int64_t bytes) {
  return static_cast<uint32_t>(std::max<int64_t>(bytes - 1, 0) / profile.window_bytes) + 1;
}

Placement place(const Checked& checked, std::span<const int64_t> bytes) {
  constexpr int64_t kLeastBytes = 64;
  const Nest& nest = checked.kernel().nest;
  const Profile& profile = checked.profile();
  const auto bytes_of = [&](size_t buffer) { return bytes.empty() ? kLeastBytes : bytes[buffer]; };
  const auto windows_for = [&](int64_t size) -> int64_t {
    return size == 0 ? 0 : window_count(profile, size);
  };
  Placement placement{std::vector<Placement::Place>(nest.input_count + nest.outputs.size())};
  int64_t bindings = windows_for(scratch_bytes(checked.kernel()));
  if (std::ranges::count(nest.expressions, ExpressionKind::bound, &Expression::kind) != 0)
    ++bindings;
  for (size_t buffer = 0; buffer < placement.places.size(); ++buffer) {
    placement.places[buffer].windows = window_count(profile, bytes_of(buffer));
    bindings += placement.places[buffer].windows;
  }
  if (bindings <= profile.max_bindings) return placement;

  std::vector<size_t> order(placement.places.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, bytes_of);
  for (const size_t buffer : order) {
    int64_t& pack = placement.pack_bytes.at(buffer < nest.input_count ? 0 : 1);
    if (bindings <= profile.max_bindings || pack + bytes_of(buffer) > profile.window_bytes)
      continue;
    if (pack > 0) --bindings;
    placement.places[buffer] = {0, pack};
    pack += bytes_of(buffer);
  }
  return placement;
}

std::vector<uint32_t> uniform_words(const Kernel& kernel, const Stage& stage,
                                    std::span<const int64_t> arguments,
                                    std::span<const Bits> scalars, uint32_t fault) {
  const UniformPairs pairs(kernel.nest, stage);
  std::vector<uint32_t> words;
  words.reserve(size_t{4} * pairs.rows());
  const auto add = [&](uint64_t pair) {
    words.insert(words.end(), {static_cast<uint32_t>(pair), static_cast<uint32_t>(pair >> 32)});
  };
  add(0);
  add(fault);
  for (const int64_t argument : arguments) add(argument);
  for (const Bits scalar : scalars) add(scalar);
  for (const Instruction& grid : std::span(stage.instructions).first(pairs.end - pairs.counts)) {
    add(grid_count(kernel.nest, stage, grid, arguments));
  }
  words.resize(size_t{4} * pairs.rows());
  return words;
}

std::array<uint32_t, 2> folded_grid(int64_t blocks) {
  constexpr int64_t kMostWorkgroups = 65535;
  const int64_t rows = std::max<int64_t>((blocks + kMostWorkgroups - 1) / kMostWorkgroups, 1);
  return {static_cast<uint32_t>((blocks + rows - 1) / rows), static_cast<uint32_t>(rows)};
}

}  // namespace samebits::wgsl
