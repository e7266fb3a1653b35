#include "emit/wgsl/memory.h"

#include <samebits/error.h>

#include <algorithm>
#include <bit>

#include "emit/wgsl/layout.h"

namespace samebits::wgsl {
namespace {

constexpr int64_t kWord = 4;

int64_t bytes_of(DType dtype) { return static_cast<int64_t>(size_of(dtype)); }
int log2_of(int64_t power) { return std::countr_zero(static_cast<uint64_t>(power)); }

std::string unit_type(int64_t bytes) {
  return bytes == kWord ? "u32" : fmt::format("vec{}u", bytes / kWord);
}

/// Element `position` of the words.
Name unpacked(Code& code, DType dtype, const std::vector<Name>& words, int64_t position) {
  const int64_t byte = position * bytes_of(dtype);
  const Name& low = words[byte / kWord];
  if (size_of(dtype) == 8) return code.let("vec2u({}, {})", low, words[(byte / kWord) + 1]);
  if (size_of(dtype) == 4) return low;
  const Name bits =
      code.let("({} >> {}u) & {}u", low, byte % kWord * 8, size_of(dtype) == 1 ? 0xFF : 0xFFFF);
  return dtype == DType::bool_ ? code.let("{} != 0u", bits) : bits;
}

std::vector<Name> packed(Code& code, DType dtype, const std::vector<Name>& elements) {
  std::vector<Name> words;
  int64_t byte = 0;
  for (const Name& element : elements) {
    const Name bits = dtype == DType::bool_ ? code.let("u32({})", element) : element;
    if (size_of(dtype) == 8) {
      words.insert(words.end(), {bits + ".x", bits + ".y"});
    } else if (byte % kWord == 0) {
      words.push_back(bits);
    } else {
      words.back() = code.let("{} | ({} << {}u)", words.back(), bits, byte % kWord * 8);
    }
    byte += bytes_of(dtype);
  }
  return words;
}

/// The bit of its word at which a narrow element starts.
Name first_bit(Code& code, const Name& element, DType dtype) {
  return code.let("({} << {}u) & 31u", element, log2_of(8 * bytes_of(dtype)));
}

}  // namespace

Memory::Memory(Frame& frame, const Placement& placement)
    : frame_(frame),
      code_(frame.code),
      scratch_(placement.places.size()),
      scratch_offsets_(scratch_offsets(frame.kernel)) {
  for (const auto& [windows, offset] : placement.places) {
    const uint32_t pack = scratch_ + (buffers_.size() < frame.kernel.nest.input_count ? 2 : 3);
    buffers_.push_back(windows > 0
                           ? Buffer{windows}
                           : Buffer{.unit_bytes = kWord, .pack = pack, .first = offset / kWord});
  }
  buffers_.push_back({window_count(frame.profile, scratch_offsets_.back()), kWord});
  buffers_.push_back({.unit_bytes = kWord, .is_atomic = true, .is_written = true});
  buffers_.push_back({.unit_bytes = kWord});
  buffers_.push_back({.unit_bytes = kWord, .is_atomic = true, .is_written = true});
  for (ValueId id = 0; id < frame.stage.instructions.size(); ++id) {
    const Instruction& access = frame.instruction(id);
    const bool stores = access.opcode == Opcode::store;
    if (!stores && access.opcode != Opcode::load) continue;
    Buffer& buffer =
        buffers_[stores ? frame.kernel.nest.input_count + access.slot : frame.expression(id).slot];
    const int64_t bytes = std::max<int64_t>(access.count, 1) * bytes_of(access.dtype);
    buffer.unit_bytes = std::min(buffer.unit_bytes, std::max(bytes, kWord));
    buffer.is_atomic = stores && bytes < kWord;
  }
}

void Memory::at_unit(uint32_t buffer, const Name& unit,
                     const std::function<void(const std::string&)>& access) {
  Buffer& used = buffers_[buffer];
  if (used.pack != kNone) {
    at_unit(used.pack, code_.let("{} + {}u", unit, used.first), access);
    return;
  }
  used.is_used = true;
  if (used.windows == 1) {
    access(fmt::format("buffer{}_0[{}]", buffer, unit));
    return;
  }
  const int64_t units = frame_.profile.window_bytes / used.unit_bytes;
  const Name within = code_.let("{} & {}", unit, word(units - 1));
  for (uint32_t window = 0; window < used.windows; ++window) {
    code_.when(code_.let("({} >> {}u) == {}u", unit, log2_of(units), window),
               [&] { access(fmt::format("buffer{}_{}[{}]", buffer, window, within)); });
  }
}

Name Memory::unit_of(uint32_t buffer, const Name& element, int64_t element_bytes, int64_t further) {
  const int shift = log2_of(buffers_[buffer].unit_bytes) - log2_of(element_bytes);
  const Name unit = shift == 0
                        ? element
                        : code_.let("{} {} {}u", element, shift > 0 ? ">>" : "<<", std::abs(shift));
  return further == 0 ? unit : code_.let("{} + {}u", unit, further);
}

std::vector<Name> Memory::load_words(uint32_t buffer, const Name& element, int64_t element_bytes,
                                     int64_t bytes) {
  const int64_t unit_bytes = buffers_[buffer].unit_bytes;
  std::vector<Name> words;
  for (int64_t further = 0; further * unit_bytes < bytes; ++further) {
    const Name index = unit_of(buffer, element, element_bytes, further);
    Name unit =
        buffers_[buffer].windows == 1 ? Name() : code_.variable(unit_type(unit_bytes) + "()");
    at_unit(buffer, index, [&](const std::string& place) {
      if (unit.empty()) {
        unit = code_.let("{}", place);
      } else {
        code_.line("{} = {};", unit, place);
      }
    });
    for (int64_t part = 0; part < unit_bytes / kWord; ++part) {
      words.push_back(unit_bytes == kWord ? unit : fmt::format("{}[{}]", unit, part));
    }
  }
  return words;
}

void Memory::store_words(uint32_t buffer, const Name& element, int64_t element_bytes,
                         const std::vector<Name>& words) {
  const int64_t length = buffers_[buffer].unit_bytes / kWord;
  buffers_[buffer].is_written = true;
  for (int64_t first = 0; first < std::ssize(words); first += length) {
    const std::string unit = joined({words.begin() + first, words.begin() + first + length});
    at_unit(buffer, unit_of(buffer, element, element_bytes, first / length),
            [&](const std::string& place) {
              if (buffers_[buffer].pack == kNone) {
                code_.line("{} = {}({});", place, unit_type(length * kWord), unit);
              } else {
                code_.line("atomicStore(&{}, {});", place, unit);
              }
            });
  }
}

/// Where the condition fails it reads the first run, which every buffer has, and drops that.
void Memory::load(ValueId id) {
  const Instruction& access = frame_.instruction(id);
  const Expression& load = frame_.expression(id);
  Indices& indices = frame_.indices;
  frame_.tiles[id].resize(frame_.unroller.position_count(id));
  frame_.unroller.for_each_run(id, [&](std::span<const VariableId> within) {
    const Name atom = frame_.operand_atom(id);
    const Name in_mask = indices.in_mask(access);
    const Name inside = code_.both(in_mask, indices.holds(load.guard, access.coordinates, atom));
    const Name offset =
        indices.value(indices.sum_of(load.formula, access.coordinates, atom), DType::uint32);
    const Name element = code_.select(inside, offset, code_.let("0u"));
    const int64_t bytes = bytes_of(load.dtype) << within.size();
    std::vector<Name> words = load_words(load.slot, element, bytes_of(load.dtype), bytes);
    if (bytes < kWord)
      words[0] = code_.let("{} >> {}", words[0], first_bit(code_, element, load.dtype));
    for (Name& each : words) each = code_.select(inside, each, code_.let("0u"));
    int64_t position = 0;
    frame_.unroller.unroll(
        within, [&] { frame_.at(id) = {unpacked(code_, load.dtype, words, position++)}; });
  });
}

void Memory::store(ValueId id) {
  const Instruction& store = frame_.instruction(id);
  const Nest& nest = frame_.kernel.nest;
  const uint32_t buffer = nest.input_count + store.slot;
  Indices& indices = frame_.indices;
  frame_.unroller.for_each_run(id, [&](std::span<const VariableId> within) {
    const Name leads = indices.all_zero(store.variables);
    const Name element = indices.value(
        indices.sum_of(nest.outputs[store.slot].offset, store.coordinates), DType::uint32);
    code_.when(code_.both(leads, indices.in_mask(store)), [&] {
      std::vector<Name> elements;
      frame_.unroller.unroll(within, [&] { elements.push_back(frame_.operand(id, 0).name); });
      const std::vector<Name> words = packed(code_, store.dtype, elements);
      if (!buffers_[buffer].is_atomic) {
        store_words(buffer, element, bytes_of(store.dtype), words);
        return;
      }
      buffers_[buffer].is_written = true;
      const Name bit = first_bit(code_, element, store.dtype);
      const int64_t mask = (int64_t{1} << (8 * bytes_of(store.dtype) * std::ssize(elements))) - 1;
      at_unit(buffer, unit_of(buffer, element, bytes_of(store.dtype)),
              [&](const std::string& place) {
                code_.line("atomicXor(&{0}, (((atomicLoad(&{0}) >> {1}) ^ {2}) & {3}u) << {1});",
                           place, bit, words[0], mask);
              });
    });
  });
}

Name Memory::cell_of(ValueId id) {
  const Instruction& access = frame_.instruction(id);
  const Region& region = frame_.kernel.regions[access.slot];
  Sum cell = frame_.indices.cell(region, access.cell);
  if (region.space == Space::scratch) {
    cell.constant += scratch_offsets_[access.slot] / std::max(bytes_of(region.dtype), kWord);
  }
  return frame_.indices.value(cell, DType::uint32);
}

/// NVIDIA's driver loses the elements of an array of `bool`.
Name Memory::shared_region(uint32_t region) {
  const Region& declared = frame_.kernel.regions[region];
  Name name = fmt::format("region{}", region);
  code_.declare(name,
                fmt::format("var<workgroup> {}: array<{}, {}>;", name,
                            size_of(declared.dtype) == 8 ? "vec2u" : "u32",
                            word_bytes(declared) / std::max(bytes_of(declared.dtype), kWord)));
  return name;
}

void Memory::read(ValueId id) {
  const Instruction& read = frame_.instruction(id);
  const int64_t bytes = std::max(bytes_of(read.dtype), kWord);
  frame_.define(id, [&]() -> Element {
    if (frame_.kernel.regions[read.slot].space == Space::scratch) {
      return {unpacked(code_, read.dtype, load_words(scratch_, cell_of(id), bytes, bytes), 0)};
    }
    const Name cell = code_.snapshot(fmt::format("{}[{}]", shared_region(read.slot), cell_of(id)));
    return {read.dtype == DType::bool_ ? code_.let("{} != 0u", cell) : cell};
  });
}

void Memory::write(ValueId id) {
  const Instruction& write = frame_.instruction(id);
  frame_.unroller.unroll(frame_.unroller.registers(id), [&] {
    const Name cell = cell_of(id);
    const Name& value = frame_.operand(id, 0).name;
    code_.when(frame_.indices.all_zero(write.variables), [&] {
      if (frame_.kernel.regions[write.slot].space == Space::scratch) {
        store_words(scratch_, cell, std::max(bytes_of(write.dtype), kWord),
                    packed(code_, write.dtype, {value}));
      } else {
        code_.line("{}[{}] = {};", shared_region(write.slot), cell,
                   write.dtype == DType::bool_ ? code_.let("u32({})", value) : value);
      }
    });
  });
}

void Memory::raise_fault(const Name& condition) {
  code_.when(condition, [&] {
    at_unit(scratch_ + 1, uniform(code_, UniformPairs::kFault, DType::uint32),
            [&](const std::string& place) { code_.line("atomicStore(&{}, 1u);", place); });
  });
}

std::vector<Binding> Memory::bind() {
  std::vector<Binding> bindings;
  for (uint32_t id = 0; id < buffers_.size(); ++id) {
    const Buffer& buffer = buffers_[id];
    for (uint32_t window = 0; buffer.is_used && window < buffer.windows; ++window) {
      bindings.push_back({id, window, buffer.is_written});
      const Name name = fmt::format("buffer{}_{}", id, window);
      code_.declare(name,
                    fmt::format("@group(0) @binding({}) var<storage, {}> {}: array<{}>;",
                                bindings.size(), buffer.is_written ? "read_write" : "read", name,
                                buffer.is_atomic ? "atomic<u32>" : unit_type(buffer.unit_bytes)));
    }
  }
  if (std::cmp_greater(bindings.size(), frame_.profile.max_bindings)) {
    throw Error(
        ErrorKind::memory,
        fmt::format("webgpu: the arrays of one operation or loop are too large for the "
                    "adapter: they take {} "
                    "bindings of up to {} bytes, and it has {}.",
                    bindings.size(), frame_.profile.window_bytes, frame_.profile.max_bindings),
        "work on smaller pieces, or use the device \"cpu\" or "
        "\"cuda\".");
  }
  return bindings;
}

}  // namespace samebits::wgsl
