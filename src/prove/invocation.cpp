#include "prove/invocation.h"

#include <fmt/core.h>

#include <algorithm>

#include "emit/wgsl/layout.h"
#include "prove/meaning.h"

namespace samebits::proving {
namespace {

using namespace smt;

uint64_t attribute(const Declaration& declared, const std::string& name) {
  const auto found = declared.attributes.find(name);
  if (found == declared.attributes.end()) throw Unsupported{"the WGSL lacks a @" + name};
  return number_value(found->second).term->least;
}

const Declaration& entry_point(const Module& module) {
  const auto found = module.find("main");
  if (found == module.end()) throw Unsupported{"the WGSL has no function called main"};
  return found->second;
}

}  // namespace

uint64_t Invocation::threads(const Launched& launched) {
  const uint64_t count = attribute(entry_point(launched.module), "workgroup_size");
  if (count == 0) throw Unsupported{"the WGSL has an empty workgroup"};
  return count;
}

Invocation::Invocation(const Launched& launched, const std::string& label, Term block, Term thread)
    : Contracts(launched.module), launched_(launched), nest_(launched.checked.kernel().nest) {
  const auto free = [&](std::string_view name) {
    return variable(fmt::format("{}_{}", label, name), 32);
  };
  const auto triple = [&](std::string_view name) {
    return Value{.parts = {word(free(fmt::format("{}_x", name))),
                           word(free(fmt::format("{}_y", name))),
                           word(free(fmt::format("{}_z", name)))}};
  };
  std::map<std::string, Value> built_in{{"workgroup_id", triple("group")},
                                        {"num_workgroups", triple("groups")},
                                        {"subgroup_id", word(free("subgroup"))},
                                        {"subgroup_size", word(free("subgroup_size"))},
                                        {"subgroup_invocation_id", word(free("lane"))}};
  built_in["workgroup_id"].parts[2] = word(constant(0, 32));
  Scope::replace(free("group_x") + (free("group_y") * free("groups_x")), block);
  // The two numberings of threads need not agree, so a shader gets one of them.
  if (launched.checked.profile().lanes == 1) {
    built_in["local_invocation_index"] = word(thread);
  } else {
    Scope::replace((free("subgroup") * free("subgroup_size")) + free("lane"), thread);
  }
  std::vector<Value> arguments;
  for (const Declaration::Field& parameter : entry_point(launched.module).fields) {
    const auto name = parameter.attributes.find("builtin");
    if (name == parameter.attributes.end() || !built_in.contains(name->second)) {
      throw Unsupported{fmt::format("the prover does not know the parameter {}", parameter.name)};
    }
    arguments.push_back(built_in[name->second]);
  }
  run_wgsl(launched.module, *this, "main", arguments);
}

Term Invocation::written(uint32_t output, Term word) const {
  Term bits = constant(0, 32);
  for (const Write& write : writes_) {
    if (write.output == output)
      bits = bits | choose(write.active & equal(write.word, word), write.mask, like(bits, 0));
  }
  return bits;
}

Invocation::Place Invocation::place_of(const Access& access) {
  const std::map<std::string, int64_t> lengths{
      {"array<u32>", 1}, {"array<atomic<u32>>", 1}, {"array<vec2u>", 2}, {"array<vec4u>", 4}};
  const uint64_t number = attribute(*access.buffer, "binding") - 1;
  if (number >= launched_.bindings.size() || attribute(*access.buffer, "group") != 0 ||
      !lengths.contains(access.buffer->type)) {
    throw Unsupported{"the WGSL has a buffer that the launcher does not bind"};
  }
  const wgsl::Binding& binding = launched_.bindings[number];
  const int64_t length = lengths.at(access.buffer->type);
  const int64_t window = launched_.checked.profile().window_bytes;
  const int64_t start = binding.window * window;
  // Beyond the inputs and outputs, a map kernel has only its fault's word, which is number 0 here.
  const int64_t bytes = binding.buffer < launched_.bytes.size()
                            ? std::min(launched_.bytes[binding.buffer] - start, window)
                            : 4;
  strays_ = strays_ | (access.active & ~less(access.index, constant(bytes / 4 / length, 32)));
  Place place{binding.buffer};
  for (int64_t i = 0; i < length; ++i) {
    place.words.push_back((access.index * constant(length, 32)) + constant((start / 4) + i, 32));
  }
  return place;
}

Value Invocation::uniform(const Declaration& variable) {
  const Kernel& kernel = launched_.checked.kernel();
  const wgsl::UniformPairs pairs(nest_, kernel.stages[0]);
  if (variable.keyword != "var<uniform>" || attribute(variable, "binding") != 0 ||
      attribute(variable, "group") != 0 ||
      variable.type != fmt::format("array<vec4u,{}>", pairs.rows())) {
    throw Unsupported{"the WGSL has a variable that the launcher does not bind"};
  }
  const std::vector<uint32_t> words =
      wgsl::uniform_words(kernel, kernel.stages[0], {}, std::vector<Bits>(nest_.scalar_count), 0);
  Value rows{.parts = std::vector<Value>(pairs.rows())};
  for (uint32_t i = 0; i < words.size(); ++i) {
    const bool is_scalar = i / 2 >= pairs.scalars && i / 2 < pairs.counts;
    rows.parts[i / 4].parts.push_back(
        word(is_scalar ? extract(scalar_argument((i / 2) - pairs.scalars), i % 2 * 32, 32)
                       : constant(words[i], 32)));
  }
  return rows;
}

Value Invocation::load(const Access& access) {
  const Place place = place_of(access);
  if (place.buffer >= nest_.input_count) throw Unsupported{"the WGSL reads what is no input"};
  Value value;
  for (const Term each : place.words) value.parts.push_back(word(input_word(place.buffer, each)));
  return value.parts.size() == 1 ? value.parts[0] : value;
}

void Invocation::store(const Access& access, const Value& value, Term mask) {
  const Place place = place_of(access);
  if (place.buffer < nest_.input_count) strays_ = strays_ | access.active;
  if (place.buffer < nest_.input_count || place.buffer >= launched_.bytes.size()) return;
  const std::vector<Value> parts = place.words.size() == 1 ? std::vector{value} : value.parts;
  if (parts.size() != place.words.size())
    throw Unsupported{"the WGSL stores a value of a wrong type"};
  for (size_t i = 0; i < parts.size(); ++i) {
    writes_.push_back({place.buffer - nest_.input_count, access.active, place.words[i],
                       parts[i].as(Value::Type::u32), mask});
  }
}

}  // namespace samebits::proving
