#pragma once

#include <fmt/core.h>

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/operation.h"

namespace samebits::wgsl {

/// A name or a literal. A bool is a `bool`, a 64-bit type a `vec2u`, and any other, floats too, its
/// bits in a `u32`.
using Name = std::string;

inline constexpr const char* kTrue = "true";
inline constexpr const char* kFalse = "false";

/// As in the prelude's names: "i64", "bf16".
std::string suffix_of(DType dtype);
Name literal(DType dtype, Bits bits);
/// The low 32 bits.
inline Name word(int64_t number) { return literal(DType::uint32, static_cast<Bits>(number)); }
std::string joined(const std::vector<Name>& names);

/// All the routines that a shader may call.
std::string prelude_text();

/// One shader. Pure expressions are shared: asking for one twice computes it once.
class Code {
 public:
  /// The value of an expression that reads no variable.
  template <typename... Parts>
  Name let(fmt::format_string<Parts...> form, Parts&&... parts) {
    return shared(fmt::format(form, std::forward<Parts>(parts)...));
  }
  template <typename... Parts>
  void line(fmt::format_string<Parts...> form, Parts&&... parts) {
    add_line(fmt::format(form, std::forward<Parts>(parts)...));
  }
  /// Tells `let` that an expression has a value already.
  void know(std::string expression, const Name& value);
  /// What an expression of variables or of written memory gives here.
  Name snapshot(std::string_view expression);
  Name variable(std::string_view initial);

  Name both(const Name& a, const Name& b);
  Name either(const Name& a, const Name& b);
  Name select(const Name& condition, const Name& yes, const Name& no);

  /// Starts a block. What it computes is not shared with the code after it.
  void open(std::string_view head);
  void close();
  template <typename Body>
  void when(const Name& condition, Body body) {
    if (condition == kFalse) return;
    if (condition != kTrue) open(fmt::format("if ({})", condition));
    body();
    if (condition != kTrue) close();
  }

  /// Adds a declaration outside the entry point, once for each name.
  void declare(const std::string& name, const std::string& text) {
    declarations_.try_emplace(name, text);
  }

  /// The module: the prelude's routines that it needs, its declarations, and the entry point.
  [[nodiscard]] std::string text(std::string_view signature) const;

 private:
  Name shared(std::string expression);
  void add_line(std::string_view text);

  std::string body_;
  std::map<std::string, std::string> declarations_;
  int names_ = 0;
  std::unordered_map<std::string, Name> shared_;
  std::vector<std::vector<std::string>> scopes_{1};  ///< The keys that each open block added.
};

}  // namespace samebits::wgsl
