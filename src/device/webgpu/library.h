#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

/// The part of wgpu-native's C interface that samebits uses, found at run time. Its structures
/// change between major versions, so only one is accepted.
namespace samebits::webgpu {

inline constexpr uint32_t kLibraryVersion = 29;

using Handle = void*;

struct Text {
  const char* data = nullptr;
  size_t length = 0;

  [[nodiscard]] std::string_view view() const {
    if (data == nullptr) return {};
    return length == SIZE_MAX ? std::string_view(data) : std::string_view(data, length);
  }
};

struct Link {
  const void* next = nullptr;
  uint32_t type = 0;
};

struct InstanceExtras {
  Link link{.type = 0x30004};
  uint64_t back_ends = 0;
  uint64_t flags = 0;
  std::array<uint64_t, 16> defaults{};
};

struct InstanceDescriptor {
  const void* next = nullptr;
  std::array<uint64_t, 3> defaults{};
};

struct AdapterInfo {
  const void* next = nullptr;
  Text driver;
  Text architecture;
  Text device;
  Text driver_version;
  uint32_t back_end = 0;
  uint32_t kind = 0;  ///< 1 to 4: discrete, integrated, CPU, unknown.
  uint32_t vendor = 0;
  uint32_t model = 0;
  std::array<uint32_t, 2> subgroup_sizes{};  ///< Left unset by the library.
};

struct Limits {
  const void* next = nullptr;
  std::array<uint32_t, 11> of_textures_and_groups{};
  uint32_t storage_buffers = 0;
  std::array<uint32_t, 2> of_other_bindings{};
  uint64_t uniform_binding_bytes = 0;
  uint64_t storage_binding_bytes = 0;
  std::array<uint32_t, 3> of_alignments{};
  uint64_t buffer_bytes = 0;
  std::array<uint32_t, 5> of_rendering{};
  uint32_t workgroup_bytes = 0;
  uint32_t invocations = 0;
  uint32_t workgroup_width = 0;
  std::array<uint32_t, 4> of_dispatches{};
};

template <typename... Arguments>
struct Callback {
  const void* next = nullptr;
  uint32_t mode = 3;  ///< From within any call.
  void (*function)(Arguments..., Text message, void* state, void* unused) = nullptr;
  void* state = nullptr;
  void* unused = nullptr;
};

struct DeviceDescriptor {
  const void* next = nullptr;
  Text label;
  size_t feature_count = 0;
  const uint32_t* features = nullptr;
  const Limits* limits = nullptr;
  std::array<uint64_t, 3> queue{};
  Callback<const Handle*, uint32_t> on_loss;
  const void* next_of_error = nullptr;
  void (*on_error)(const Handle*, uint32_t type, Text message, void*, void*) = nullptr;
  std::array<void*, 2> state_of_error{};
};

struct BufferDescriptor {
  const void* next = nullptr;
  Text label;
  uint64_t usage = 0;
  uint64_t bytes = 0;
  uint32_t is_mapped = 0;
};

struct ShaderSource {
  Link link{.type = 2};
  Text code;
};

struct ShaderDescriptor {
  const ShaderSource* source = nullptr;
  Text label;
};

enum class BindingType : uint8_t { uniform = 2, written = 3, read = 4 };

struct LayoutEntry {
  const void* next = nullptr;
  uint32_t binding = 0;
  uint64_t stages = 4;  ///< Compute.
  uint32_t array_size = 0;
  const void* next_of_buffer = nullptr;
  uint32_t type = 0;
  uint32_t has_dynamic_offset = 0;
  uint64_t least_bytes = 0;
  std::array<uint64_t, 8> of_textures{};
};

/// Describes a bind group's layout, or a pipeline's.
struct LayoutDescriptor {
  const void* next = nullptr;
  Text label;
  size_t count = 0;
  const void* entries = nullptr;
  uint32_t immediate_bytes = 0;
};

struct PipelineDescriptor {
  const void* next = nullptr;
  Text label;
  Handle layout = nullptr;
  const void* next_of_stage = nullptr;
  Handle shader = nullptr;
  Text entry;
  std::array<uint64_t, 2> constants{};
};

struct GroupEntry {
  const void* next = nullptr;
  uint32_t binding = 0;
  Handle buffer = nullptr;
  uint64_t offset = 0;
  uint64_t bytes = 0;
  std::array<Handle, 2> of_textures{};
};

struct GroupDescriptor {
  const void* next = nullptr;
  Text label;
  Handle layout = nullptr;
  size_t count = 0;
  const GroupEntry* entries = nullptr;
};

using Release = void (*)(Handle);
using Owned = std::unique_ptr<void, Release>;

struct Library {
  Handle (*create_instance)(const InstanceDescriptor*);
  size_t (*list_adapters)(Handle instance, const void* options, Handle* adapters);
  uint32_t (*adapter_info)(Handle adapter, AdapterInfo*);
  uint32_t (*adapter_limits)(Handle adapter, Limits*);
  uint32_t (*has_feature)(Handle adapter, uint32_t feature);
  uint64_t (*request_device)(Handle adapter, const DeviceDescriptor*, Callback<uint32_t, Handle>);
  Handle (*queue_of)(Handle device);
  uint32_t (*poll)(Handle device, uint32_t waits, const uint64_t* submission);
  Handle (*create_buffer)(Handle device, const BufferDescriptor*);
  Handle (*create_shader)(Handle device, const ShaderDescriptor*, uint64_t checks);
  Handle (*create_group_layout)(Handle device, const LayoutDescriptor*);
  Handle (*create_pipeline_layout)(Handle device, const LayoutDescriptor*);
  Handle (*create_pipeline)(Handle device, const PipelineDescriptor*);
  Handle (*create_group)(Handle device, const GroupDescriptor*);
  Handle (*create_encoder)(Handle device, const void* descriptor);
  Handle (*begin_pass)(Handle encoder, const void* descriptor);
  void (*set_pipeline)(Handle pass, Handle pipeline);
  void (*set_group)(Handle pass, uint32_t index, Handle group, size_t count,
                    const uint32_t* offsets);
  void (*dispatch)(Handle pass, uint32_t x, uint32_t y, uint32_t z);
  void (*end_pass)(Handle pass);
  void (*copy)(Handle encoder, Handle from, uint64_t offset, Handle to, uint64_t place,
               uint64_t bytes);
  Handle (*finish)(Handle encoder, const void* descriptor);
  uint64_t (*submit)(Handle queue, size_t count, const Handle* commands);
  uint64_t (*when_done)(Handle queue, Callback<uint32_t>);
  void (*write)(Handle queue, Handle buffer, uint64_t offset, const void* data, size_t bytes);
  uint64_t (*map)(Handle buffer, uint64_t mode, size_t offset, size_t bytes, Callback<uint32_t>);
  void* (*mapped_range)(Handle buffer, size_t offset, size_t bytes);
  Release unmap;
  Release destroy_device;
  Release release_buffer;
  Release release_shader;
  Release release_group_layout;
  Release release_pipeline_layout;
  Release release_pipeline;
  Release release_group;
  Release release_encoder;
  Release release_pass;
  Release release_commands;
};

/// The library, which is never unloaded. Throws if there is none, or if this process was forked
/// from one that had loaded it.
const Library& library();

/// The same, but null where `library` throws.
const Library* library_if_usable();

/// Adds a file to those that the first use tries.
void suggest_library(std::string path);

}  // namespace samebits::webgpu
