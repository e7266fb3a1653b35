#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace samebits {

/// Where an array lives and its kernels run.
class Device {
 public:
  /// This thread's default device: the innermost DefaultDevice, else SAMEBITS_DEVICE, else "cpu".
  Device();
  /// "cpu", "cuda[:n]", "webgpu[:n]" or "reference". Throws if there is no such device on this
  /// machine.
  explicit Device(std::string_view name);

  [[nodiscard]] std::string name() const;
  /// The hardware behind the name, for people to read.
  [[nodiscard]] std::string description() const;
  friend bool operator==(Device, Device) = default;

 private:
  friend struct DeviceAccess;
  explicit constexpr Device(uint8_t id) : id_(id) {}
  uint8_t id_;
};

/// The devices that work on this machine, "cpu" first.
std::vector<Device> devices();

/// Makes a device this thread's default until the end of the scope.
class DefaultDevice {
 public:
  explicit DefaultDevice(Device device);
  ~DefaultDevice();
  DefaultDevice(const DefaultDevice&) = delete;
  DefaultDevice& operator=(const DefaultDevice&) = delete;

 private:
  int previous_;
};

/// The arithmetic that an operation is held to: see docs/numerics.md.
enum class Tier : uint8_t { exact, tensor, fast };

/// Sets the tier of the operations that this thread builds until the end of the scope.
class Math {
 public:
  explicit Math(Tier tier);
  ~Math();
  Math(const Math&) = delete;
  Math& operator=(const Math&) = delete;

 private:
  Tier previous_;
};

}  // namespace samebits
