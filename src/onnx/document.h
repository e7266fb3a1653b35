#pragma once

#include <samebits/error.h>
#include <samebits/onnx.h>

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"

/// What an ONNX file says. Names and elements are views of the file.
namespace samebits::onnx {

inline constexpr int64_t kOldestOpset = 11;
inline constexpr int64_t kNewestOpset = 26;
/// Of subgraphs and calls of functions.
inline constexpr int kMostNesting = 32;

using Name = std::string_view;

/// Where values that decide shapes are computed: the interpreter, which compiles nothing.
inline Device host_device() { return Device("reference"); }

struct Tensor {
  Name name;
  DType dtype = DType::float32;
  Shape shape;
  std::string_view bytes;  ///< Row-major, little-endian and perhaps not aligned.
  bool is_mapped = false;
};

struct Body;

struct Attribute {
  Name name;
  Name reference;  ///< The attribute of the enclosing function that it stands for, if any.
  /// A single value is a list of one.
  std::vector<int64_t> integers;
  std::vector<float> reals;
  std::vector<Name> texts;
  const Tensor* tensor = nullptr;
  Body* body = nullptr;
};

struct Node {
  Name name;
  Name type;
  Name domain;  ///< Empty for the standard operators.
  Name overload;
  std::vector<Name> inputs;  ///< An empty name leaves one out.
  std::vector<Name> outputs;
  std::vector<Attribute> attributes;
};

/// A graph, a subgraph, or the nodes of a function.
struct Body {
  std::vector<Node> nodes;
  std::vector<const Tensor*> initializers;
  std::vector<Name> inputs;
  std::vector<Name> outputs;
};

/// The version of each domain.
using Opsets = std::map<Name, int64_t>;

struct LocalFunction {
  Body body;
  Opsets opsets;
  std::vector<Attribute> defaults;
};

struct Document {
  std::string label;  ///< What messages call it.
  Body main;
  Opsets opsets;
  std::map<std::array<Name, 3>, LocalFunction> functions;  ///< By domain, name and overload.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::set<std::string> unsupported_types;

  // What the views and pointers refer to.
  std::map<std::string, io::InputFile> files;
  std::deque<std::string> buffers;
  std::deque<Tensor> tensors;
  std::deque<Body> bodies;

  /// Null if the node calls none.
  [[nodiscard]] const LocalFunction* function_of(const Node& node) const {
    const auto found = functions.find({node.domain, node.type, node.overload});
    return found == functions.end() ? nullptr : &found->second;
  }

  [[noreturn]] void refuse(std::string_view cause, std::string_view fix) const;
  [[noreturn]] void damaged(std::string_view cause) const;
};

/// Both give a document that `validate` has passed.
std::shared_ptr<const Document> read_file(const std::string& path);
std::shared_ptr<const Document> read_content(std::string_view content);

/// Puts every body's nodes after those that they read. Throws for a cycle, for a name that is
/// defined twice or never, and for all that is unsupported.
void validate(Document& document);

/// The dtype for a number of `TensorProto.DataType`, if there is one, and the type's name.
std::optional<DType> dtype_numbered(int64_t number);
std::string type_name(int64_t number);

}  // namespace samebits::onnx
