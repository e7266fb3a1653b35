#pragma once

#include <samebits/dtype.h>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/operation.h"

/// What the printers and parsers of Graph and Tile share.
namespace samebits {

inline constexpr std::array<std::string_view, 3> kTiers = {"exact", "tensor", "fast"};

/// Appends "3*x", " + x" or " - 3*x". An empty factor makes it a constant.
void append_term(std::string& sum, int64_t coefficient, std::string_view factor);

/// Appends a constant, unless it is zero and the sum has terms.
void append_constant(std::string& sum, int64_t constant);

/// A float's bits in hexadecimal; any other dtype's as a signed decimal.
std::string bits_text(Bits bits, DType dtype);

/// In double quotes, with \xNN for every byte that is not a letter, a digit or an underscore.
std::string quoted_text(std::string_view text);

/// The items' texts between the two characters of `brackets`, separated by commas.
template <typename Items, typename Print>
std::string list_text(std::string_view brackets, const Items& items, Print print) {
  std::string text(1, brackets[0]);
  for (const auto& item : items) {
    if (text.size() > 1) text += ", ";
    text += print(item);
  }
  return text + brackets[1];
}

/// Reads text that has one statement on each line. A token is a word, a number, a quoted string or
/// any other single character; # starts a comment. Each `accept` takes the next token only if it
/// fits. The other readers throw an Error of kind `format`, with the line, if it does not.
class Lexer {
 public:
  /// `subject` names the language in messages.
  Lexer(std::string_view text, std::string_view subject);

  [[noreturn]] void fail(std::string_view cause) const;
  /// Fails with "expected `wanted`, found ...".
  [[noreturn]] void expected(std::string_view wanted) const;

  /// Empty at the end of the text.
  [[nodiscard]] std::string_view peek() const { return token_; }
  std::string_view take();
  [[nodiscard]] bool at_end() const { return token_.empty(); }
  [[nodiscard]] bool at_line_end() const { return at_end() || token_ == "\n"; }
  /// Takes the end of the line and any blank lines after it.
  void end_line();

  bool accept(std::string_view token);
  void require(std::string_view token);

  /// The position of the next word among `names`.
  std::optional<size_t> accept_one_of(std::span<const std::string_view> names);
  std::optional<DType> accept_dtype();
  std::optional<Operation> accept_operation();

  /// The number in a name such as "a12", if it starts with `letter`.
  std::optional<uint32_t> accept_numbered(char letter);
  uint32_t numbered(char letter);

  /// Decimal, or 64 bits in hexadecimal; with an optional minus sign.
  int64_t integer();
  /// An integer from 0 to `most`.
  int64_t natural(int64_t most);
  std::string string();

  /// Reads what `append_term` wrote, and returns the constant. For each other term it calls
  /// `read_factor(coefficient)`, with the factor still to be read.
  int64_t sum(const std::function<void(int64_t)>& read_factor);

  /// Reads what `list_text` wrote, calling `read_item` for each item.
  void list(std::string_view brackets, const std::function<void()>& read_item);

 private:
  [[nodiscard]] bool at_number() const;
  int64_t number(bool negative);

  std::string_view rest_;
  std::string_view subject_;
  std::string_view token_;
  int64_t line_ = 1;
};

}  // namespace samebits
