#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

/// The part of WGSL that map kernels and the prelude are written in.
namespace samebits::proving {

struct Syntax {
  enum class Kind : uint8_t {
    // Expressions.
    number,
    name,
    call,    ///< `text` includes a template's arguments: "bitcast<u32>".
    member,  ///< `text` of the child.
    index,
    unary,   ///< `text` is the operator.
    binary,  ///< Likewise.
    // Statements. A call is one too.
    block,
    declaration,  ///< Of the name `text`.
    assignment,   ///< Of the name `text`. "a += b" becomes "a = a + b".
    store,        ///< (an index, a value).
    branch,       ///< (condition, block).
    loop,         ///< (declaration, condition, assignment, block).
    leave,        ///< `break`.
    result,       ///< `return`.
  };

  Kind kind = Kind::block;
  std::string text;
  std::vector<Syntax> children;
  friend bool operator==(const Syntax&, const Syntax&) = default;
};

/// Something at a module's top level.
struct Declaration {
  struct Field {
    std::string name;
    std::string type;
    std::map<std::string, std::string> attributes;
    friend bool operator==(const Field&, const Field&) = default;
  };

  std::string keyword;  ///< "fn", "const", "struct", or with its space "var<storage,read>".
  std::string type;     ///< Of a variable or a result, without blanks.
  std::map<std::string, std::string> attributes;
  std::vector<Field> fields;  ///< Or parameters.
  Syntax body;
  std::set<std::string> words;  ///< All that occur in it.
  friend bool operator==(const Declaration&, const Declaration&) = default;
};

using Module = std::map<std::string, Declaration>;

/// Throws smt::Unsupported, with the line, for any other text.
Module parse_wgsl(std::string_view text);

}  // namespace samebits::proving
