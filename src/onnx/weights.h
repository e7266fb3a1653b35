#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "base/locks.h"
#include "onnx/document.h"

namespace samebits::onnx {

/// An array of one element as a number within the Graph, on the default device.
Array as_number(const Array& x);

/// A document's tensors as arrays, each made once for a device.
class Weights {
 public:
  explicit Weights(std::shared_ptr<const Document> document) : document_(std::move(document)) {}

  /// On the default device. `axes`, if there are any, permute it as it is stored.
  Array get(const Tensor& tensor, const std::vector<int>& axes = {});
  /// The same value. On the CPU, a wide one is a view of panels of its last axis, each of which a
  /// product's task then reads from consecutive addresses.
  Array get_factor(const Tensor& tensor, const std::vector<int>& axes);

 private:
  Array stored(const Tensor& key, const Tensor& tensor, const std::vector<int>& axes);
  [[nodiscard]] Array make(const Tensor& tensor, const std::vector<int>& axes) const;

  std::shared_ptr<const Document> document_;
  Gate gate_;
  std::map<std::tuple<const Tensor*, std::string, std::vector<int>>, Array> arrays_;
};

}  // namespace samebits::onnx
