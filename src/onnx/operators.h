#pragma once

#include <samebits/ops.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "onnx/document.h"

/// ONNX's operators, as formulas on the public operations.
namespace samebits::onnx {

using Integers = std::vector<int64_t>;
using Results = std::vector<Array>;

/// Throws for a node that breaks its operator's rules. The importer adds which node it is.
[[noreturn]] void malformed(std::string_view cause);
[[noreturn]] void unsupported(std::string_view what);

/// One node with its operands. New arrays belong on the default device.
class Call {
 public:
  Call(const Node& node, int64_t opset, std::span<const Attribute* const> attributes)
      : node_(node), opset_(opset), attributes_(attributes) {}
  virtual ~Call() = default;
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  [[nodiscard]] int64_t opset() const { return opset_; }
  [[nodiscard]] size_t input_count() const { return node_.inputs.size(); }
  [[nodiscard]] size_t output_count() const { return node_.outputs.size(); }

  // Inputs. All but `has` throw for one that is left out.

  [[nodiscard]] virtual bool has(size_t input) const = 0;
  virtual Array operator[](size_t input) const = 0;
  /// For its dtype and its shape alone.
  [[nodiscard]] virtual Array prototype(size_t input) const = 0;
  /// With its axes permuted, as the right factor of a product. A weight is stored to suit that.
  [[nodiscard]] virtual Array factor(size_t input, const std::vector<int>& axes) const = 0;
  /// The value itself, on the host. The plan is then specialised by the inputs that it depends on.
  [[nodiscard]] virtual Array known(size_t input) const = 0;
  /// Whether it is a single element that follows from constants and shapes.
  [[nodiscard]] virtual bool is_number(size_t input) const = 0;

  [[nodiscard]] std::vector<Array> all() const;
  [[nodiscard]] Integers known_integers(size_t input) const;
  [[nodiscard]] int64_t known_integer(size_t input) const;
  [[nodiscard]] std::vector<double> known_reals(size_t input) const;
  [[nodiscard]] double known_real(size_t input) const;

  // Attributes. Without a default, one is required. Integers must fit 32 bits.

  [[nodiscard]] const Attribute* find(Name name) const;
  [[nodiscard]] int integer(Name name, std::optional<int> otherwise = {}) const;
  [[nodiscard]] bool flag(Name name, bool otherwise = false) const;
  [[nodiscard]] int positive(Name name, std::optional<int> otherwise = {}) const;
  [[nodiscard]] Integers integers(Name name, const Integers& otherwise = {}) const;
  [[nodiscard]] double real(Name name, double otherwise) const;
  [[nodiscard]] Name text(Name name, Name otherwise = "") const;
  /// One of the choices, of which the first is the default.
  [[nodiscard]] Name choice(Name name, std::initializer_list<Name> choices) const;
  [[nodiscard]] DType dtype(Name name, std::optional<DType> otherwise = {}) const;
  [[nodiscard]] const Body& body(Name name) const;
  /// An attribute that later opsets made an input.
  [[nodiscard]] Integers attribute_or_input(Name name, size_t input) const;

 private:
  const Node& node_;
  int64_t opset_;
  std::span<const Attribute* const> attributes_;  ///< For each of the node's, its value or null.
};

/// What the importer may do with an operator.
enum class Form : uint8_t {
  general,
  elementwise,    ///< It commutes with a permutation of its operands' axes.
  channels_last,  ///< Its first input and its first result have their axis 1 at the end.
  of_shape,       ///< It reads only the prototype of its last input.
  on_host,        ///< The shapes of its results depend on its inputs' values.
};

struct Operator {
  /// `since` is the first opset in which the operator had the meaning that it has in the oldest.
  constexpr Operator(Name name, Array (*single)(const Call&), Form form = Form::general,
                     int64_t since = kOldestOpset)
      : name(name), single(single), form(form), since(since) {}
  constexpr Operator(Name name, Results (*several)(const Call&), Form form = Form::general,
                     int64_t since = kOldestOpset)
      : name(name), several(several), form(form), since(since) {}

  Results operator()(const Call& call) const {
    return single != nullptr ? Results{single(call)} : several(call);
  }

  Name name;
  Array (*single)(const Call&) = nullptr;
  Results (*several)(const Call&) = nullptr;
  Form form;
  int64_t since;
};

std::span<const Operator> elementwise_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> layer_operators();
std::span<const Operator> quantized_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> sequence_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> window_operators();

/// Null for Constant and for control flow, which the importer handles, and for unknown names.
const Operator* find_operator(Name name);
bool is_supported(Name name, int64_t opset);

// What the operators share. A negative axis counts from the end.

int axis_within(int64_t axis, int rank);
std::vector<int> axes_within(const Integers& axes, int rank);
/// The axes from `first` to before `end`.
std::vector<int> axis_range(int first, int end);
int64_t extent(const Array& x, int64_t axis);
/// Of the extents from `first` to before `end`.
int64_t extent_product(const Array& x, int first, int end);
/// Both throw if the result does not fit.
int64_t times(int64_t a, int64_t b);
int64_t plus(int64_t a, int64_t b);
/// Throws unless `divisor` is positive and divides.
int64_t exact_quotient(int64_t dividend, int64_t divisor);
Array require_rank(Array x, int least, int most = kMaxRank);
Array slice_along(const Array& x, int axis, Slice slice);
/// The elements of `x` along one of `rank` axes, for broadcasting.
Array along_axis(const Array& x, int axis, int rank);
/// Each position's coordinate along an axis of `x`, for broadcasting.
Array coordinates(const Array& x, int axis);
/// Half types become float32.
Array widened(const Array& x);

/// Of an image with its channels last and the weights at an input, less `weight_zero` if given.
Array convolve(const Call& call, const Array& x, size_t weights,
               const std::optional<Array>& weight_zero = {});

}  // namespace samebits::onnx
