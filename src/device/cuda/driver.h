#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

/// The part of NVIDIA's driver interface that samebits uses, found at run time in libcuda.so.1.
namespace samebits::cuda {

using Status = int;
inline constexpr Status kSuccess = 0;
inline constexpr Status kOutOfMemory = 2;

using ContextHandle = struct OpaqueContext*;
using StreamHandle = struct OpaqueStream*;
using LibraryHandle = struct OpaqueLibrary*;
using ModuleHandle = struct OpaqueModule*;
using FunctionHandle = struct OpaqueFunction*;
using EventHandle = struct OpaqueEvent*;
using GraphHandle = struct OpaqueGraph*;
using NodeHandle = struct OpaqueNode*;
using InstanceHandle = struct OpaqueInstance*;

/// CUDA_KERNEL_NODE_PARAMS_v1.
struct KernelNode {
  FunctionHandle function = nullptr;
  std::array<unsigned, 3> blocks{};
  std::array<unsigned, 3> threads{};
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
};

/// CUDA_MEMSET_NODE_PARAMS_v1.
struct FillNode {
  void* memory = nullptr;
  size_t pitch = 0;
  unsigned value = 0;
  unsigned element_bytes = 1;
  size_t width = 0;
  size_t height = 1;
};

/// CUlaunchAttribute, for a programmatic dependent launch.
struct EarlyStart {
  int attribute = 6;
  alignas(8) std::array<int, 16> value{1};
};

/// CUlaunchConfig.
struct LaunchConfiguration {
  std::array<unsigned, 3> blocks{};
  std::array<unsigned, 3> threads{};
  unsigned shared_bytes = 0;
  StreamHandle stream = nullptr;
  const EarlyStart* attributes = nullptr;
  unsigned attribute_count = 0;
};

/// CUgraphEdgeData, for the same between two kernel nodes.
struct EarlyEdge {
  uint8_t from_port = 1;
  uint8_t to_port = 0;
  uint8_t type = 1;
  std::array<uint8_t, 5> reserved{};
};

/// Device addresses are 64-bit integers to the driver, which are passed as pointers are.
struct Driver {
  Status (*initialize)(unsigned flags);
  Status (*error_name)(Status status, const char** name);
  Status (*error_text)(Status status, const char** text);
  Status (*device_count)(int* count);
  Status (*device)(int* device, int ordinal);
  Status (*device_name)(char* name, int capacity, int device);
  Status (*device_attribute)(int* value, int attribute, int device);
  Status (*retain_primary_context)(ContextHandle* context, int device);
  Status (*release_primary_context)(int device);
  Status (*push_context)(ContextHandle context);
  Status (*pop_context)(ContextHandle* context);
  Status (*create_stream)(StreamHandle* stream, unsigned flags);
  Status (*destroy_stream)(StreamHandle stream);
  Status (*synchronize_stream)(StreamHandle stream);
  Status (*synchronize_context)();
  Status (*allocate)(void** memory, size_t bytes);
  Status (*free)(void* memory);
  Status (*allocate_host)(void** memory, size_t bytes, unsigned flags);
  Status (*upload)(void* memory, const void* host, size_t bytes, StreamHandle stream);
  Status (*download)(void* host, const void* memory, size_t bytes, StreamHandle stream);
  Status (*fill)(void* memory, unsigned char value, size_t bytes, StreamHandle stream);
  Status (*load_library)(LibraryHandle* library, const void* text, int* compiler_options,
                         void** compiler_values, unsigned compiler_count, int* options,
                         void** values, unsigned count);
  Status (*unload_library)(LibraryHandle library);
  Status (*find_module)(ModuleHandle* module, LibraryHandle library);
  Status (*find_function)(FunctionHandle* function, ModuleHandle module, const char* name);
  Status (*set_function_attribute)(FunctionHandle function, int attribute, int value);
  Status (*encode_tensor_map)(void* map, int type, unsigned rank, const void* memory,
                              const uint64_t* extents, const uint64_t* strides, const uint32_t* box,
                              const uint32_t* steps, int interleave, int swizzle, int promotion,
                              int fill);
  Status (*encode_window_map)(void* map, int type, unsigned rank, const void* memory,
                              const uint64_t* extents, const uint64_t* strides, const int* first,
                              const int* overhang, uint32_t channels, uint32_t windows,
                              const uint32_t* steps, int interleave, int swizzle, int promotion,
                              int fill);
  Status (*launch)(const LaunchConfiguration* configuration, FunctionHandle function,
                   void** parameters, void** extra);
  Status (*create_event)(EventHandle* event, unsigned flags);
  Status (*record_event)(EventHandle event, StreamHandle stream);
  Status (*wait_for_event)(StreamHandle stream, EventHandle event, unsigned flags);
  Status (*destroy_event)(EventHandle event);
  Status (*create_graph)(GraphHandle* graph, unsigned flags);
  Status (*add_kernel_node)(NodeHandle* node, GraphHandle graph, const NodeHandle* after,
                            size_t count, const KernelNode* kernel);
  Status (*add_fill_node)(NodeHandle* node, GraphHandle graph, const NodeHandle* after,
                          size_t count, const FillNode* fill, ContextHandle context);
  /// Null before driver 545.
  Status (*add_edges)(GraphHandle graph, const NodeHandle* from, const NodeHandle* to,
                      const EarlyEdge* kinds, size_t count);
  Status (*instantiate)(InstanceHandle* instance, GraphHandle graph, uint64_t flags);
  Status (*set_kernel_node)(InstanceHandle instance, NodeHandle node, const KernelNode* kernel);
  Status (*launch_instance)(InstanceHandle instance, StreamHandle stream);
  Status (*destroy_instance)(InstanceHandle instance);
  Status (*destroy_graph)(GraphHandle graph);
};

/// The initialised driver, which is never unloaded. Throws if there is none, or if this process was
/// forked from one that had initialised it.
const Driver& driver();

/// The same, but null where `driver` throws.
const Driver* driver_if_usable();

/// Throws unless the call succeeded. `action` completes "could not ...".
void require(Status status, std::string_view action, std::string_view detail = {});

}  // namespace samebits::cuda
