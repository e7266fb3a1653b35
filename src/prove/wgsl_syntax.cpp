#include "prove/wgsl_syntax.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "io/file.h"
#include "prove/smt.h"

namespace samebits::proving {
namespace {

using enum Syntax::Kind;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

/// Higher binds tighter, and 0 is no operator. WGSL demands brackets where C's order is surprising.
int precedence_of(std::string_view symbol) {
  constexpr std::array kLevels{
      " | ", " ^ ", " & ", " == != < <= > >= ", " << >> ", " + - ", " * / "};
  const std::string spaced = fmt::format(" {} ", symbol);
  for (size_t level = 0; level < kLevels.size(); ++level) {
    if (std::string_view(kLevels.at(level)).find(spaced) != std::string_view::npos)
      return static_cast<int>(level) + 1;
  }
  return 0;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) { advance(); }

  Module module() {
    Module module;
    while (!token_.empty()) {
      words_.clear();
      Declaration declared{.attributes = attributes()};
      declared.keyword = type();
      const std::string named = word();
      if (declared.keyword == "fn") {
        declared.fields = fields("(", ")");
        if (take("->")) declared.type = type();
        declared.body = statements();
      } else if (declared.keyword == "struct") {
        declared.fields = fields("{", "}");
      } else if (declared.keyword == "const") {
        require("=");
        declared.body = expression();
        require(";");
      } else {
        require(":");
        declared.type = type();
        require(";");
      }
      declared.words = words_;
      if (!module.emplace(named, std::move(declared)).second) fail("a new name");
    }
    return module;
  }

 private:
  /// Keeps the depth of the syntax, and so of all recursion over it, within bounds.
  class Deeper {
   public:
    explicit Deeper(Parser& parser) : parser_(parser), before_(parser.depth_) { more(); }
    ~Deeper() { parser_.depth_ = before_; }
    void more() {
      if (++parser_.depth_ > 200) parser_.fail("less nesting");
    }

   private:
    Parser& parser_;
    int before_;
  };

  [[noreturn]] void fail(std::string_view wanted) const {
    const auto line = 1 + std::count(text_.begin(), text_.begin() + position_, '\n');
    throw smt::Unsupported{
        fmt::format("line {} of the WGSL has {} where the prover expects {}", line,
                    token_.empty() ? "its end" : io::quoted_excerpt(token_), wanted)};
  }

  void advance() {
    for (;;) {
      position_ = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size());
      if (!text_.substr(position_).starts_with("//")) break;
      // WGSL also ends a comment at a vertical tab, a form feed and some of Unicode's separators.
      while (position_ < text_.size() && (text_[position_] >= ' ' || text_[position_] == '\t'))
        ++position_;
    }
    const std::string_view rest = text_.substr(position_);
    size_t length = 0;
    while (length < rest.size() &&
           (is_in_word(rest[length]) || (rest[length] == '.' && is_digit(rest[0]))))
      ++length;
    if (length == 0) {
      const bool is_pair =
          std::string_view(" << >> <= >= == != -> += -= ++ -- && || /* ")
              .find(fmt::format(" {} ", rest.substr(0, 2))) != std::string_view::npos;
      length = is_pair ? 2 : 1;
    }
    token_ = rest.substr(0, length);
    position_ += token_.size();
  }

  bool take(std::string_view token) {
    if (token_ != token) return false;
    advance();
    return true;
  }
  void require(std::string_view token) {
    if (!take(token)) fail(fmt::format("'{}'", token));
  }

  std::string word() {
    if (token_.empty() || !is_in_word(token_[0])) fail("a name or a number");
    std::string taken(token_);
    words_.insert(taken);
    advance();
    return taken;
  }

  std::string type() {
    std::string text = word();
    if (token_ != "<") return text;
    int64_t open = 0;
    do {
      if (token_.empty()) fail("'>'");
      open += std::ranges::count(token_, '<') - std::ranges::count(token_, '>');
      text += token_;
      advance();
    } while (open > 0);
    return text;
  }

  std::map<std::string, std::string> attributes() {
    std::map<std::string, std::string> all;
    while (take("@")) {
      std::string& value = all[word()];
      if (!take("(")) continue;
      value = word();
      require(")");
    }
    return all;
  }

  std::vector<Declaration::Field> fields(std::string_view open, std::string_view close) {
    std::vector<Declaration::Field> all;
    require(open);
    while (!take(close)) {
      if (!all.empty()) require(",");
      Declaration::Field& field = all.emplace_back(Declaration::Field{.attributes = attributes()});
      field.name = word();
      require(":");
      field.type = type();
    }
    return all;
  }

  Syntax primary() {
    if (take("(")) {
      Syntax inner = expression();
      require(")");
      return inner;
    }
    Syntax leaf{name, token_ == "bitcast" ? type() : word()};
    if (is_digit(leaf.text[0])) leaf.kind = number;
    if (leaf.kind == name && take("(")) {
      leaf.kind = call;
      while (!take(")")) {
        if (!leaf.children.empty()) require(",");
        leaf.children.push_back(expression());
      }
    }
    return leaf;
  }

  static Syntax node(Syntax::Kind kind, std::string text, auto... children) {
    Syntax made{kind, std::move(text)};
    (made.children.push_back(std::move(children)), ...);
    return made;
  }

  Syntax operand() {
    Deeper deeper(*this);
    for (const char* const symbol : {"!", "~", "-", "&"}) {
      if (take(symbol)) return node(unary, symbol, operand());
    }
    for (Syntax value = primary();; deeper.more()) {
      if (take(".")) {
        value = node(member, word(), std::move(value));
      } else if (take("[")) {
        value = node(index, "", std::move(value), expression());
        require("]");
      } else {
        return value;
      }
    }
  }

  Syntax expression(int weakest = 1) {
    Deeper deeper(*this);
    Syntax left = operand();
    for (int level = 0; (level = precedence_of(token_)) >= weakest; deeper.more()) {
      std::string symbol(token_);
      advance();
      left = node(binary, std::move(symbol), std::move(left), expression(level + 1));
    }
    return left;
  }

  /// What may stand in a loop's head.
  Syntax simple_statement() {
    if (take("let") || take("var")) {
      std::string named = word();
      require("=");
      return node(declaration, std::move(named), expression());
    }
    Syntax target = operand();
    if (target.kind == call) return target;
    if (target.kind == index && take("=")) return node(store, "", std::move(target), expression());
    if (target.kind != name) fail("a variable before it");
    const std::string symbol(token_);
    if (take("=")) return node(assignment, target.text, expression());
    if (!take("+=") && !take("-=") && !take("++")) fail("an assignment");
    Syntax amount = symbol == "++" ? Syntax{number, "1"} : expression();
    return node(assignment, target.text,
                node(binary, symbol.substr(0, 1), target, std::move(amount)));
  }

  Syntax statement() {
    if (take("if")) {
      Syntax condition = expression();
      return node(branch, "", std::move(condition), statements());
    }
    Syntax made;
    if (take("for")) {
      made.kind = loop;
      require("(");
      for (const char* const end : {";", ";", ")"}) {
        made.children.push_back(made.children.size() == 1 ? expression() : simple_statement());
        require(end);
      }
      made.children.push_back(statements());
      return made;
    }
    if (take("break")) {
      made.kind = leave;
    } else if (take("return")) {
      made = token_ == ";" ? node(result, "") : node(result, "", expression());
    } else {
      made = simple_statement();
    }
    require(";");
    return made;
  }

  Syntax statements() {
    const Deeper deeper(*this);
    Syntax all;
    require("{");
    while (!take("}")) all.children.push_back(statement());
    return all;
  }

  std::string_view text_;
  size_t position_ = 0;
  std::string_view token_;
  std::set<std::string> words_;
  int depth_ = 0;
};

}  // namespace

Module parse_wgsl(std::string_view text) { return Parser(text).module(); }

}  // namespace samebits::proving
