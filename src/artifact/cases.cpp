// A function sees its sizes as plain integers, so what it does with them can only be observed. It
// is traced at *probes*: the ends of each range, small values, powers of two with their neighbours,
// and seeded values between. A box whose probes disagree is cut where the agreement ends, found by
// bisection, so every threshold is met from both sides.

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <set>
#include <utility>

#include "artifact/tracer.h"
#include "base/error.h"

namespace samebits::artifact {
namespace {

/// Enough that a branch on such multiples takes more boxes than there may be.
constexpr int64_t kMostMultiples = 40;

int64_t value_count(const OpenSize& range) { return ((range.most - range.least) / range.step) + 1; }

Sizes corner_of(const Box& box, unsigned high_sides) {
  Sizes corner;
  for (size_t i = 0; i < box.size(); ++i)
    corner.push_back((high_sides >> i & 1) != 0 ? box[i].most : box[i].least);
  return corner;
}

/// The function's Sketch, but for its numbers.
struct Form {
  Sketch sketch;
  std::vector<NumberUse> uses;
};

struct Outcome {
  const Form* form = nullptr;  ///< Null if the function raised.
  Numbers numbers;
};

/// What the function does throughout a box.
struct Rule {
  const Outcome* first = nullptr;
  std::vector<SizeFormula> formulas;
  std::vector<Box> boxes;
};

class Search {
 public:
  Search(Tracer& tracer, const std::vector<Port>& inputs, const Box& box)
      : tracer_(tracer),
        inputs_(inputs),
        example_(example_sizes(inputs, box.size())),
        probes_(box.size()),
        pinned_{example_} {
    for (size_t i = 0; i < box.size(); ++i) {
      probes_[i].insert(example_[i]);
      for (int64_t power = 2; power * box[i].step <= box[i].most; power *= 2) {
        for (const int64_t count :
             {power - 1, power, power + 1, power + static_cast<int64_t>(random_() % power)})
          probes_[i].insert(count * box[i].step);
      }
    }
  }

  void cover(Box box) {
    if (++visits_ > 4 * kMostBoxes) refuse();
    add_inner_probes(box);
    if (accept(box) || cut(box, corner_of(box, 0))) return;
    // A limit on a sum or a product of sizes is no box, so a smaller one must do.
    const Sizes far = corner_of(box, ~0U);
    if (outcome_at(far).form == nullptr && outcome_at(corner_of(box, 0)).form != nullptr &&
        halve(box)) {
      cover(std::move(box));
      return;
    }
    if (cut(box, far)) return;
    for (const Sizes& point : std::vector(pinned_.begin(), pinned_.end())) {
      if (contains(box, point) && cut(box, point)) return;
    }
    refuse();
  }

  std::vector<Case> cases() && {
    std::vector<Case> cases;
    for (Rule& rule : rules_) {
      Case& added = cases.emplace_back(std::move(rule.boxes), rule.first->form->sketch,
                                       std::move(rule.formulas));
      auto next = rule.first->numbers.begin();
      for_each_number(added.sketch, [&](int64_t& number, NumberUse) { number = *next++; });
    }
    return cases;
  }

 private:
  [[noreturn]] void refuse() const {
    constexpr size_t kMostShown = 8;
    const std::span shown = std::span(cuts_).first(std::min(cuts_.size(), kMostShown));
    throw Error(
        ErrorKind::value,
        fmt::format(
            "export: the function's work does not follow its open sizes by a formula, even in {} "
            "pieces{}. It may loop over a size, branch on a remainder or on two sizes, make host "
            "data or an unusual float from one, or sort, scatter or call linspace along it.",
            kMostBoxes,
            shown.empty() ? "" : fmt::format(": it changes at {} and on", shape_text(shown))),
        "compute with arrays instead (arange, where, fold), or leave that size fixed.");
  }

  Outcome trace_at(const Sizes& sizes) {
    std::vector<Shape> shapes;
    shapes.reserve(inputs_.size());
    for (const Port& port : inputs_) shapes.push_back(shape_at(port, sizes));
    std::optional<Sketch> sketch = tracer_.try_trace(shapes);
    if (!sketch) return {};
    const auto [entry, is_new] = forms_.try_emplace(skeleton_of(*sketch));
    Form& form = entry->second;
    Outcome outcome{&form};
    for_each_number(*sketch, [&, is_first = is_new](int64_t& number, NumberUse use) {
      outcome.numbers.push_back(number);
      if (is_first) form.uses.push_back(use);
    });
    if (is_new) form.sketch = std::move(*sketch);
    return outcome;
  }

  const Outcome& outcome_at(const Sizes& sizes) {
    const auto known = outcomes_.find(sizes);
    return (known != outcomes_.end() ? known : outcomes_.emplace(sizes, trace_at(sizes)).first)
        ->second;
  }

  /// Many more points than the probes, for a rule that those have passed: the first values of each
  /// size, round ones, and multiples of the export's sizes.
  std::vector<Sizes> sweep_of(const Box& box, size_t nodes) {
    const int64_t dense =
        std::clamp<int64_t>((int64_t{1} << 20) / static_cast<int64_t>(nodes), 1024, 4096) /
        (box.size() == 1 ? 1 : 4);
    std::vector<Sizes> points;
    for (size_t size = 0; size < box.size(); ++size) {
      const int64_t step = box[size].step;
      std::set<int64_t> values;
      for (int64_t count = 1; count <= dense; ++count) values.insert(count * step);
      for (const int64_t unit :
           {1000, 1024, 5040, 10'000, 100'000, 720'720, 1'000'000, 10'000'000}) {
        for (int64_t count = 1; count <= kMostMultiples; ++count) values.insert(count * unit);
      }
      for (const int64_t value : values) {
        Sizes point;
        for (const OpenSize& range : box) {
          point.push_back(
              range.least +
              (range.step * static_cast<int64_t>(random_() % std::min(value_count(range), dense))));
        }
        point[size] = value;
        points.push_back(std::move(point));
      }
    }
    for (int64_t count = 1; count <= kMostMultiples; ++count) {
      for (int64_t& size : points.emplace_back(example_)) size *= count;
    }
    std::erase_if(points, [&](const Sizes& point) { return !contains(box, point); });
    return points;
  }

  static bool predicts(const Rule& rule, const Sizes& sizes, const Outcome& outcome) {
    Numbers numbers = rule.first->numbers;
    return outcome.form == rule.first->form && artifact::apply(rule.formulas, sizes, numbers) &&
           numbers == outcome.numbers;
  }

  /// The first point that fails becomes a probe.
  bool survives_sweep(const Rule& rule, const Box& box) {
    for (const Sizes& point : sweep_of(box, rule.first->form->sketch.graph.nodes.size())) {
      if (predicts(rule, point, trace_at(point))) continue;
      pinned_.insert(point);
      for (size_t size = 0; size < box.size(); ++size) probes_[size].insert(point[size]);
      return false;
    }
    return true;
  }

  void add_inner_probes(const Box& box) {
    constexpr int64_t kCount = 12;
    for (size_t i = 0; i < box.size(); ++i) {
      const int64_t count = value_count(box[i]);
      for (int64_t k = 0; k < std::min(count, kCount); ++k) {
        const bool is_next = count <= kCount || k < 4;
        probes_[i].insert(box[i].least +
                          (box[i].step * (is_next ? k : static_cast<int64_t>(random_() % count))));
      }
    }
  }

  Sizes probes_in(size_t size, const OpenSize& range) {
    probes_[size].insert({range.least, range.most});
    return {probes_[size].lower_bound(range.least), probes_[size].upper_bound(range.most)};
  }

  /// The corners, and each probe of each size among scattered values of the others. The smallest
  /// come first, so that a function that loops over a size is found out before it meets a large
  /// one.
  std::vector<Sizes> points_in(const Box& box) {
    constexpr size_t kFew = 64;
    std::vector<Sizes> probes;
    size_t longest = 0;
    size_t all = 1;
    for (size_t i = 0; i < box.size(); ++i) {
      Sizes& values = probes.emplace_back(probes_in(i, box[i]));
      for (size_t k = values.size(); k > 1; --k) std::swap(values[k - 1], values[random_() % k]);
      longest = std::max(longest, values.size());
      all *= values.size();
    }
    std::set<Sizes> points;
    for (const Sizes& point : pinned_) {
      if (contains(box, point)) points.insert(point);
    }
    for (unsigned sides = 0; sides < 1U << box.size(); ++sides)
      points.insert(corner_of(box, sides));
    for (size_t k = 0; k < (all <= kFew ? all : std::max(longest, kFew)); ++k) {
      Sizes point;
      size_t digits = k;
      for (const Sizes& values : probes) {
        point.push_back(values[(all <= kFew || k < longest ? digits : random_()) % values.size()]);
        if (all <= kFew) digits /= values.size();
      }
      points.insert(point);
    }
    std::vector<Sizes> ordered(points.begin(), points.end());
    std::ranges::stable_sort(ordered, {},
                             [](const Sizes& point) { return std::ranges::max(point); });
    return ordered;
  }

  /// Nothing unless the function has one form at all the points, or raises at all.
  std::optional<std::vector<Sample>> samples_in(const Box& box) {
    std::vector<Sample> samples;
    const Form* const form = outcome_at(corner_of(box, 0)).form;
    for (Sizes& point : points_in(box)) {
      const Outcome& outcome = outcome_at(point);
      if (outcome.form != form) return std::nullopt;
      samples.push_back({std::move(point), &outcome.numbers});
    }
    return samples;
  }

  /// A quotient is pinned by probes on both sides of its steps. Returns whether any is new.
  bool add_steps(const Box& box, std::span<const SizeFormula> formulas) {
    bool is_new = false;
    for (const SizeFormula& formula : formulas) {
      if (formula.divisor == 1) continue;
      const std::vector<uint32_t>& factors = formula.terms[0].factors;
      if (factors.size() > 1 || factors[0] >= box.size()) continue;
      const uint32_t size = factors[0];
      const auto [least, most, step] = box[size];
      const int64_t first =
          least + formula.divisor - ((least + formula.terms[1].coefficient) % formula.divisor);
      for (const int64_t edge : {first, first + formula.divisor}) {
        const int64_t before = (edge - 1) / step * step;
        for (const int64_t value : {before, before + step})
          is_new |= value <= most && probes_[size].insert(value).second;
      }
    }
    return is_new;
  }

  std::optional<Rule> rule_for(const Box& box) {
    constexpr int kMostRounds = 16;
    for (int round = 0; round < kMostRounds; ++round) {
      const std::optional<std::vector<Sample>> samples = samples_in(box);
      if (!samples) break;
      Rule rule{&outcome_at(samples->front().sizes)};
      if (rule.first->form == nullptr) return rule;
      std::optional<std::vector<SizeFormula>> formulas = fit(*samples, rule.first->form->uses);
      if (!formulas) break;
      rule.formulas = std::move(*formulas);
      if (!add_steps(box, rule.formulas)) return rule;
    }
    return std::nullopt;
  }

  bool follows(const Rule& rule, const Box& box) {
    if (outcome_at(corner_of(box, 0)).form != rule.first->form) return false;
    add_steps(box, rule.formulas);
    const std::optional<std::vector<Sample>> samples = samples_in(box);
    return samples && std::ranges::all_of(*samples, [&](const Sample& sample) {
             return predicts(rule, sample.sizes, outcome_at(sample.sizes));
           });
  }

  /// Formulas are tried on fresh points, which have had no part in finding them. A point that fails
  /// has a part in the next attempt.
  bool accept(const Box& box) {
    constexpr int kMostAttempts = 4;
    for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
      auto rule =
          std::ranges::find_if(rules_, [&](const Rule& known) { return follows(known, box); });
      std::optional<Rule> found;
      if (rule == rules_.end()) {
        found = rule_for(box);
        if (!found) return false;
        if (found->first->form == nullptr) return true;
        add_inner_probes(box);
        if (!follows(*found, box)) continue;
      }
      if (!survives_sweep(found ? *found : *rule, box)) continue;
      if (found) rule = rules_.insert(rules_.end(), std::move(*found));
      rule->boxes.push_back(box);
      if (++box_count_ > kMostBoxes) refuse();
      return true;
    }
    return false;
  }

  /// Follows each size from a point, and cuts the box where the first of them leaves its rule.
  bool cut(const Box& box, const Sizes& through) {
    for (size_t size = 0; size < box.size(); ++size) {
      Box line = box;
      for (size_t other = 0; other < box.size(); ++other) {
        if (other != size) line[other].least = line[other].most = through[other];
      }
      const auto holds_until = [&](int64_t most) {
        line[size].most = most;
        return rule_for(line).has_value();
      };
      if (holds_until(box[size].most)) continue;
      // First among the probes, by leaps from the low end, and then between two of them.
      const Sizes probes = probes_in(size, box[size]);
      size_t low = 0;
      size_t high = probes.size() - 1;
      for (size_t leap = 1; high - low > 1; leap *= 2) {
        const size_t middle = low + std::min(leap, (high - low) / 2);
        (holds_until(probes[middle]) ? low : high) = middle;
      }
      const int64_t step = box[size].step;
      int64_t good = probes[low];
      for (int64_t bad = probes[high]; bad - good > step;) {
        const int64_t middle =
            bad == probes[high] ? bad - step : good + ((bad - good) / step / 2 * step);
        (holds_until(middle) ? good : bad) = middle;
      }
      cuts_.push_back(good + step);
      std::array<Box, 2> parts{box, box};
      parts[0][size].most = good;
      parts[1][size].least = good + step;
      for (Box& part : parts) cover(std::move(part));
      return true;
    }
    return false;
  }

  /// Keeps the sizes of the export.
  bool halve(Box& box) const {
    bool has_shrunk = false;
    for (size_t i = 0; i < box.size(); ++i) {
      const int64_t half = box[i].least + ((value_count(box[i]) - 1) / 2 * box[i].step);
      const int64_t most = std::min(std::max(half, example_[i]), box[i].most);
      has_shrunk |= std::exchange(box[i].most, most) != most;
    }
    return has_shrunk;
  }

  Tracer& tracer_;
  const std::vector<Port>& inputs_;
  Sizes example_;
  std::vector<std::set<int64_t>> probes_;
  std::set<Sizes> pinned_;  ///< Points that are tried as they are.
  std::vector<int64_t> cuts_;
  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed): exports are repeatable.
  std::map<std::vector<int64_t>, Form> forms_;  ///< By skeleton.
  std::map<Sizes, Outcome> outcomes_;
  std::vector<Rule> rules_;
  size_t visits_ = 0;
  size_t box_count_ = 0;
};

}  // namespace

std::vector<Case> find_cases(Tracer& tracer, const std::vector<Port>& inputs, const Box& box) {
  Search search(tracer, inputs, box);
  search.cover(box);
  return std::move(search).cases();
}

}  // namespace samebits::artifact
