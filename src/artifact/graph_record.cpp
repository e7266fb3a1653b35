// The graph record, which every later version must read as it is.

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "artifact/manifest.h"
#include "base/text.h"
#include "graph/store.h"
#include "graph/text.h"

namespace samebits::artifact {
namespace {

constexpr size_t kMostFormulas = 65536;
constexpr size_t kMostTerms = 16;

Json ports_json(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    list.push_back({{"name", port.name}, {"dtype", name_of(port.dtype)}, {"shape", port.shape}});
    if (!port.open.empty()) list.back()["open"] = port.open;
  }
  return list;
}

Json formula_json(const SizeFormula& formula) {
  Json fields = {
      {"terms", Json::array()}, {"divisor", formula.divisor}, {"positions", formula.positions}};
  for (const SizeTerm& term : formula.terms)
    fields["terms"].push_back({{"coefficient", term.coefficient}, {"factors", term.factors}});
  if (const std::optional<RealForm>& real = formula.real) {
    fields["real"] = {{"dtype", name_of(real->dtype)},
                      {"halves", real->halves},
                      {"numerator", real->numerator},
                      {"denominator", real->denominator}};
    if (real->rounded != DType::float64) fields["real"]["rounded"] = name_of(real->rounded);
  }
  return fields;
}

Json case_json(const Case& each) {
  Json fields = {
      {"text", to_text(each.sketch.graph)},
      {"scalars", std::vector<int64_t>(each.sketch.scalars.begin(), each.sketch.scalars.end())},
      {"formulas", Json::array()}};
  for (const Box& box : each.boxes) {
    Json ranges = Json::array();
    for (const auto [least, most, step] : box) ranges.push_back({least, most, step});
    fields["boxes"].push_back(ranges);
  }
  for (const SizeFormula& formula : each.formulas)
    fields["formulas"].push_back(formula_json(formula));
  return fields;
}

class Reader {
 public:
  explicit Reader(const io::InputFile& file) : file_(file) {}

  Source source(const Json& record, std::string_view bytes) {
    Source source{.notes = record.at("notes").get<std::string>()};
    const auto* const tier = std::ranges::find(kTiers, record.at("tier").get<std::string>());
    require(tier != kTiers.end(), "its tier is unknown");
    source.tier = static_cast<Tier>(tier - kTiers.begin());
    size_count_ = integer(record.at("open_sizes"), 0, kMostOpenSizes);
    source.inputs = ports(record.at("inputs"));
    source.outputs = ports(record.at("outputs"));
    const Sizes example = example_sizes(source.inputs, size_count_);
    for (const Port& port : source.inputs)
      require(shape_at(port, example) == port.shape, "its open sizes contradict each other");
    for (const Json& each : list(record.at("cases"), kMostBoxes)) {
      source.cases.push_back(one_case(each));
      require(source.cases.back().sketch.graph.outputs.size() == source.outputs.size(),
              "a graph has not the program's outputs");
    }
    require(!source.cases.empty() && !source.outputs.empty(), "it has no graph or no output");
    for (const Json& each : list(record.at("constants"), kMostNodes)) {
      Constant& constant = source.constants.emplace_back(dtype(each), shape(each));
      const uint64_t size = file_.size_in_bytes(constant.dtype, constant.shape);
      require(padded(size) <= bytes.size(), "a constant lies beyond its end");
      constant.bytes = io::bytes_of(bytes.substr(0, size));
      bytes.remove_prefix(padded(size));
    }
    require(bytes.empty(), "it has bytes that belong to no constant");
    return source;
  }

 private:
  void require(bool holds, std::string_view otherwise) const {
    if (!holds) file_.damaged(otherwise);
  }
  [[nodiscard]] int64_t integer(const Json& value, int64_t least = INT64_MIN,
                                int64_t most = INT64_MAX) const {
    return integer_in(file_, value, least, most);
  }
  [[nodiscard]] const Json& list(const Json& value, size_t most) const {
    return list_in(file_, value, most);
  }

  template <typename T>
  [[nodiscard]] std::vector<T> integers(const Json& values, size_t count, int64_t least,
                                        int64_t most) const {
    std::vector<T> result;
    for (const Json& value : list(values, count))
      result.push_back(static_cast<T>(integer(value, least, most)));
    return result;
  }

  [[nodiscard]] DType dtype(const Json& fields, const char* key = "dtype") const {
    const auto name = fields.at(key).get<std::string>();
    for (int i = 0; i <= static_cast<int>(DType::complex128); ++i) {
      if (name_of(static_cast<DType>(i)) == name) return static_cast<DType>(i);
    }
    file_.damaged(fmt::format("the dtype {} is unknown", io::quoted_excerpt(name)));
  }

  [[nodiscard]] Shape shape(const Json& fields) const {
    const Shape extents = integers<int64_t>(fields.at("shape"), kMaxRank, 0, lazy::kMaxElements);
    require(file_.size_in_bytes(DType::uint8, extents) <= lazy::kMaxElements,
            "an array is too large");
    return extents;
  }

  [[nodiscard]] std::vector<Port> ports(const Json& values) const {
    std::vector<Port> result;
    for (const Json& each : list(values, kMostPorts)) {
      Port& port =
          result.emplace_back(each.at("name").get<std::string>(), dtype(each), shape(each));
      if (!each.contains("open")) continue;
      port.open = integers<int>(each.at("open"), kMaxRank, -1, size_count_ - 1);
      require(port.open.size() == port.shape.size(), "an input's open axes are not its axes");
    }
    const std::string problem = problem_with_names(result);
    require(problem.empty(), problem);
    return result;
  }

  [[nodiscard]] SizeFormula formula(const Json& fields, int64_t values, int64_t numbers) const {
    SizeFormula result{
        .divisor = integer(fields.at("divisor"), 1),
        .positions = integers<uint32_t>(fields.at("positions"), numbers, 0, numbers - 1)};
    for (const Json& term : list(fields.at("terms"), kMostTerms)) {
      result.terms.push_back({integer(term.at("coefficient")),
                              integers<uint32_t>(term.at("factors"), kMostTerms, 0, values - 1)});
    }
    if (!fields.contains("real")) return result;
    const Json& real = fields.at("real");
    result.real = {dtype(real), static_cast<int>(integer(real.at("halves"), -2, 2)),
                   integer(real.at("numerator")), integer(real.at("denominator"))};
    if (real.contains("rounded")) result.real->rounded = dtype(real, "rounded");
    require(
        is_float(result.real->dtype) && is_float(result.real->rounded) && result.real->halves != 0,
        "a formula's float is not valid");
    return result;
  }

  Case one_case(const Json& fields) {
    Case result;
    for (const Json& ranges : list(fields.at("boxes"), kMostBoxes)) {
      Box& box = result.boxes.emplace_back();
      for (const Json& range : list(ranges, kMostOpenSizes)) {
        const auto ends = integers<int64_t>(range, 3, 1, 4 * lazy::kMaxElements);
        require(ends.size() == 3, "a range is not valid");
        box.push_back({ends[0], ends[1], ends[2]});
      }
      require(std::ssize(box) == size_count_, "a box has not a range for each open size");
    }
    require(!result.boxes.empty(), "a graph is for no sizes");
    const auto& text = fields.at("text").get_ref<const std::string&>();
    require(std::cmp_less_equal(std::ranges::count(text, '='), kMostNodes),
            "a graph has too many nodes");
    Sketch& sketch = result.sketch;
    sketch = {parse_graph(text),
              integers<Bits>(fields.at("scalars"), kMostNodes, INT64_MIN, INT64_MAX)};
    unshare_shapes(sketch.graph);
    for (const Node& node : sketch.graph.nodes) {
      require(node.kind != NodeKind::scalar ||
                  (node.payload < sketch.scalars.size() && node.dtype != DType::bool_),
              "a scalar has no value");
    }
    int64_t numbers = 0;
    for_each_number(sketch, [&](int64_t&, NumberUse) { ++numbers; });
    for (const Json& each : list(fields.at("formulas"), kMostFormulas))
      result.formulas.push_back(formula(each, size_count_ + std::ssize(result.formulas), numbers));
    return result;
  }

  const io::InputFile& file_;
  int64_t size_count_ = 0;
};

}  // namespace

int64_t integer_in(const io::InputFile& file, const Json& value, int64_t least, int64_t most) {
  if (!value.is_number_integer() || value.get<int64_t>() < least || value.get<int64_t>() > most)
    file.damaged(fmt::format("a value is not a whole number from {} to {}", least, most));
  return value.get<int64_t>();
}

const Json& list_in(const io::InputFile& file, const Json& value, size_t most) {
  if (!value.is_array() || value.size() > most)
    file.damaged(fmt::format("a value is not a list of at most {}", most));
  return value;  // NOLINT(bugprone-return-const-ref-from-parameter): a part of the manifest.
}

Json graph_record(const Source& source) {
  Json record = {{"tier", kTiers.at(static_cast<size_t>(source.tier))},
                 {"inputs", ports_json(source.inputs)},
                 {"outputs", ports_json(source.outputs)},
                 {"open_sizes", source.size_count()},
                 {"constants", Json::array()},
                 {"notes", source.notes}};
  for (const Case& each : source.cases) record["cases"].push_back(case_json(each));
  for (const Constant& constant : source.constants)
    record["constants"].push_back({{"dtype", name_of(constant.dtype)}, {"shape", constant.shape}});
  return record;
}

Source read_graph_record(const io::InputFile& file, const Json& record,
                         std::string_view constants) {
  return Reader(file).source(record, constants);
}

}  // namespace samebits::artifact
