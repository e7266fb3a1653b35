// A certificate's totals, and its JSON.

#include <fmt/core.h>
#include <samebits/conform.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "io/file.h"

namespace samebits {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kFormat = "samebits-certificate";
constexpr int kVersion = 1;
constexpr std::array<std::string_view, 3> kOutcomes{"held", "refuted", "violated"};

std::string shell_word(const std::string& text) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyz0123456789_-:/.";
  if (!text.empty() && text.find_first_not_of(kPlain) == std::string::npos) return text;
  std::string quoted = "'";
  for (const char letter : text)
    quoted += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
  return quoted + "'";
}

ConformResult result_from(const Json& entry, const io::InputFile& file) {
  const auto* const outcome = std::ranges::find(kOutcomes, entry.at("outcome").get<std::string>());
  if (outcome == kOutcomes.end()) file.damaged("a result has an unknown outcome");
  return {entry.at("level"),
          entry.at("operation"),
          entry.at("law"),
          entry.at("dtype"),
          entry.at("statement"),
          entry.at("cases"),
          static_cast<ConformResult::Outcome>(outcome - kOutcomes.begin()),
          entry.value("problem", ""),
          {entry.value("operands", ""), entry.value("left", ""), entry.value("right", "")}};
}

}  // namespace

std::string ConformResult::name() const {
  return fmt::format("level{}/{}/{}{}{}", level, operation, law, dtype.empty() ? "" : "/", dtype);
}

Certificate::Totals Certificate::totals() const {
  Totals totals;
  std::set<std::string> operations;
  std::set<std::string> laws;
  for (const ConformResult& result : results) {
    if (result.level <= 2) operations.insert(result.operation);
    if (result.level == 2 && !result.law.starts_with("not-"))
      laws.insert(result.operation + '/' + result.law);
    totals.cases += result.cases;
    totals.violations += result.outcome == ConformResult::Outcome::violated ? 1 : 0;
  }
  totals.operations = std::ssize(operations);
  totals.laws = std::ssize(laws);
  return totals;
}

std::string Certificate::command_for(const ConformResult& result) const {
  return fmt::format("samebits conform --device {} --seed {}{} --only {}", shell_word(device),
                     options.seed, options.quick ? " --quick" : "", shell_word(result.name()));
}

std::string Certificate::json() const {
  const Totals all = totals();
  const Json head{
      {"format", kFormat},    {"version", kVersion},    {"device", device},
      {"driver", driver},     {"profile", profile},     {"numerics_version", numerics_version},
      {"registry", registry}, {"seed", options.seed},   {"level", options.level},
      {"only", options.only}, {"quick", options.quick}, {"operations", all.operations},
      {"laws", all.laws},     {"cases", all.cases},     {"violations", all.violations}};
  const auto dump = [](const Json& json, int indent) {
    return json.dump(indent, ' ', false, Json::error_handler_t::replace);
  };
  // Each result takes one line, for grep and diff.
  std::string text = dump(head, 2);
  text.resize(text.rfind('\n'));
  text += ",\n  \"results\": [";
  for (const ConformResult& result : results) {
    Json entry{{"level", result.level},
               {"operation", result.operation},
               {"law", result.law},
               {"dtype", result.dtype},
               {"statement", result.statement},
               {"cases", result.cases},
               {"outcome", kOutcomes.at(static_cast<size_t>(result.outcome))}};
    if (const auto& [operands, left, right] = result.counterexample; !left.empty()) {
      entry.update({{"operands", operands}, {"left", left}, {"right", right}});
    }
    if (!result.problem.empty())
      entry.update({{"problem", result.problem}, {"replay", command_for(result)}});
    text += fmt::format("{}\n    {}", &result == results.data() ? "" : ",", dump(entry, -1));
  }
  return text + "\n  ]\n}\n";
}

void Certificate::save(const std::string& path) const {
  io::OutputFile file(path, "conform");
  file.write(path.ends_with(".html") ? html() : json());
  file.commit();
}

Certificate Certificate::load(const std::string& path) {
  const io::InputFile file(path, "certificate");
  try {
    const Json json = Json::parse(file.content());
    if (!json.is_object() || json.value("format", "") != kFormat) {
      file.refuse("it is no certificate", "give the JSON that `samebits conform --out` wrote.");
    }
    if (json.at("version") != kVersion) {
      file.refuse("it is from a later version of samebits", "upgrade samebits.");
    }
    Certificate certificate{json.at("device"),
                            json.at("driver"),
                            json.at("profile"),
                            json.at("numerics_version"),
                            json.at("registry"),
                            {json.at("level"), json.at("seed"), json.at("only"), json.at("quick")}};
    for (const Json& entry : json.at("results"))
      certificate.results.push_back(result_from(entry, file));
    const Totals all = certificate.totals();
    if (json.at("operations") != all.operations || json.at("laws") != all.laws ||
        json.at("cases") != all.cases || json.at("violations") != all.violations) {
      file.damaged("its totals are not those of its results");
    }
    return certificate;
  } catch (const Json::exception& error) {
    if (file.content().starts_with("<!"))
      file.refuse("it is a web page", "give the certificate's JSON.");
    file.damaged(
        fmt::format("its JSON is not a certificate's: {}", io::quoted_excerpt(error.what())));
  }
}

}  // namespace samebits
