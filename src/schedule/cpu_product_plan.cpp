/// Chooses a CPU product's register tile, what it packs, and the block that one task takes.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "algebra/index.h"
#include "graph/orders.h"
#include "schedule/cpu_product.h"

namespace samebits::scheduling {
namespace {

using algebra::ceil_quotient;
using enum VariableKind;

/// Half of a second-level cache, for each lane: wider processors have larger caches.
constexpr int64_t kCachedBytesPerLane = 36 << 10;
constexpr int64_t kFirstLevelBytes = 32 << 10;
/// Packed rows come in groups of at least so many if the columns do not stay in the cache.
constexpr int64_t kGroupRows = 48;
/// Of a register tile.
constexpr int64_t kUsualRows = 6;
constexpr int64_t kFewRows = 64;
constexpr int64_t kFewDots = 6;
/// The steps of a chain in one iteration.
constexpr int64_t kSteps = 4;
/// The shortest run of a window that repays finding its address.
constexpr int64_t kShortestRun = 32;

/// Whether an element takes index arithmetic of its own, as that of a convolution's window does.
bool is_scattered(const Analysis& analysis, const Expression& load) {
  const auto divides_row = [&](const FormulaTerm& term) {
    return term.kind == AtomKind::quotient &&
           (axes_of(analysis.nest, {.terms = {term}}) & axis_bit(analysis.row)) != 0;
  };
  return !load.guard.empty() || std::ranges::any_of(load.formula.terms, divides_row);
}

/// The size of a part if `count` is cut evenly into the fewest parts of at most `most`.
int64_t even_part(int64_t count, int64_t most) {
  return ceil_quotient(count, ceil_quotient(count, most));
}

/// A task's register tiles in each direction.
struct Block {
  int64_t down = 1;
  int64_t across = 1;
};

class Planner {
 public:
  Planner(const Analysis& analysis, CpuProductPlan& plan)
      : analysis_(analysis),
        profile_(analysis.profile),
        plan_(plan),
        layout_(plan.layout),
        row_(analysis.row),
        replays_(expression(plan.product.dot).tier != Tier::exact),
        size_(analysis.element_bytes(plan.product.dot)),
        cached_bytes_(kCachedBytesPerLane * profile_.lanes) {}

  void run() {
    choose_axes();
    const int64_t usual_rows = replays_ ? 4 : kUsualRows;
    const int64_t most_rows = analysis_.knobs.tile != 0 ? analysis_.knobs.tile : usual_rows;
    const int64_t height = plan_.rows == kNone ? 1 : analysis_.most(plan_.rows);
    const bool turns = !analysis_.reads_along(columns().source, plan_.lead) &&
                       (columns().runs_along_row || columns().axis == kNone);
    if (turns && wants_lanes_across_chains()) {
      lay_out_lanes_across_chains();
    } else if (height > most_rows && columns().axis == plan_.lead &&
               !(replays_ && analysis_.most(row_) > kDotSegment)) {
      lay_out_blocks(height, most_rows);
    } else if (turns) {
      lay_out_turned(even_part(height, most_rows));
    } else {
      lay_out_strip(even_part(height, most_rows));
    }
    lay_out_pieces();
    layout_.add_grid();
  }

 private:
  [[nodiscard]] const Expression& expression(ExpressionId id) const {
    return analysis_.nest.expressions[id];
  }
  [[nodiscard]] const Factor& columns() const { return plan_.product.columns(); }
  [[nodiscard]] const Factor& rows() const { return plan_.product.rows(); }
  [[nodiscard]] int64_t typical_remaining(AxisId axis) const {
    return axis == kNone ? 1 : ceil_quotient(analysis_.typical(axis), layout_.span(axis));
  }
  [[nodiscard]] int64_t tile_width() const {
    return layout_.span(plan_.lead) * (plan_.panels == kNone ? 1 : layout_.span(plan_.panels));
  }
  [[nodiscard]] bool has_many_chains() const {
    return !replays_ && analysis_.range(row_).least > kDotChain;
  }
  /// Whether the columns take more than so many bytes.
  [[nodiscard]] bool exceeds(int64_t bytes) const {
    return analysis_.volume(axis_bit(plan_.lead) | axis_bit(row_)) * static_cast<double>(size_) >
           static_cast<double>(bytes);
  }
  /// The same, if they come in a run for each step.
  [[nodiscard]] bool streams_columns(int64_t bytes) const {
    return has_many_chains() && analysis_.reads_along(columns().source, plan_.lead) &&
           exceeds(bytes);
  }
  /// Whether the factors are long, and at least twice as large as the totals of all their chains.
  [[nodiscard]] bool is_deep() const {
    const auto down = static_cast<double>(analysis_.most(plan_.rows));
    const auto across = static_cast<double>(analysis_.most(plan_.lead));
    return analysis_.typical(row_) > kDotSegment / 4 && plan_.panels == kNone &&
           2 * down * across <= kDotChain * (down + across);
  }
  /// Whether the tiles so far leave threads idle, although there is work for them.
  [[nodiscard]] bool starves() const {
    constexpr double kSharedWork = 1 << 17;
    return profile_.units > 1 && layout_.parallel_tiles() < 2.0 * profile_.units &&
           analysis_.volume(analysis_.parallel | axis_bit(row_)) > kSharedWork;
  }

  void choose_axes() {
    Product& product = plan_.product;
    const Access output = analysis_.access_of(analysis_.nest.outputs[0]);
    AxisId shared = kNone;
    for (const AxisId axis : analysis_.parallel_order(kNone)) {
      if (!Analysis::is_contiguous(output, axis) || analysis_.typical(axis) < 8) continue;
      const auto is_read_along = [&](const Factor& factor) {
        return analysis_.reads_along(factor.source, axis);
      };
      if (std::ranges::all_of(product.factors, is_read_along)) shared = axis;
      // A factor that is stored in panels has its columns on two axes.
      for (const size_t side : {0, 1}) {
        Factor& factor = product.factors.at(side);
        if (!is_read_along(factor) ||
            analysis_.depends(product.factors.at(1 - side).expression, axis))
          continue;
        factor.axis = axis;
        product.wide = side;
      }
    }
    plan_.lead = shared != kNone ? shared : columns().axis;
    if (plan_.lead == kNone) plan_.lead = analysis_.lead_axis(analysis_.parallel);
    if (shared == kNone && rows().axis != plan_.lead) plan_.rows = rows().axis;
    for (const AxisId axis : analysis_.parallel_order(kNone)) {
      if (plan_.panels == kNone && axis != plan_.lead &&
          analysis_.depends(columns().expression, axis) &&
          !analysis_.depends(rows().expression, axis)) {
        plan_.panels = axis;
      }
    }
  }

  /// Gives a register tile its lanes, up to so many vectors, and its rows.
  void add_tile(int64_t vectors, int64_t tile_rows) {
    layout_.add_simd_lanes(plan_.lead);
    const int bits = layout_.add_bits(plan_.lead, unrolled, bits_for(vectors + 1) - 1);
    if (plan_.panels != kNone) layout_.add_bits(plan_.panels, unrolled, bits);
    if (plan_.rows != kNone) layout_.add(plan_.rows, unrolled, tile_rows);
  }

  /// Accumulators take three quarters of the registers.
  [[nodiscard]] int64_t vectors_beside(int64_t tile_rows) const {
    const int64_t vectors = int64_t{profile_.vector_registers} * 3 / size_ / tile_rows;
    return replays_ ? 2 : std::clamp<int64_t>(vectors, 1, 8);
  }

  /// Unrolls up to so many steps of a chain, but only as many as need no mask. The innermost loop
  /// ends with a `run`, if there is one.
  void add_chain(int64_t steps, int64_t run = 0) {
    while (analysis_.range(row_).divisor % steps != 0) steps /= 2;
    lay_out_chain(layout_, analysis_.nest, plan_.product.dot, {steps, run});
  }

  /// A few long dots would leave most lanes idle, so the lanes take a chain each instead.
  [[nodiscard]] bool wants_lanes_across_chains() const {
    if (replays_ || analysis_.range(row_).least <= profile_.lanes * kDotChain) return false;
    return analysis_.volume(analysis_.parallel) < 4 ||
           (plan_.rows == kNone && analysis_.most(plan_.lead) <= kFewDots * profile_.lanes / 8);
  }

  void lay_out_lanes_across_chains() {
    lay_out_chain(layout_, analysis_.nest, plan_.product.dot,
                  {profile_.lanes == 8 ? kSteps : profile_.lanes});
    layout_.add_simd_lanes(row_);
    layout_.add(plan_.lead, unrolled,
                even_part(analysis_.most(plan_.lead), profile_.lanes == 8 ? kFewDots : 2));
    plan_.piece = kDotChain;
  }

  /// Few rows, and columns that run along the contracted axis: the emitter transposes squares.
  void lay_out_turned(int64_t tile_rows) {
    // One short vector would wait for each of its own steps, so a second runs beside it. It takes
    // more columns, unless there are none, or they may lie nearly a multiple of a page apart and so
    // share one set of the cache. It then takes the next chain, which main memory does not follow.
    const Parameter depth = analysis_.range(row_);
    // The processor itself overlaps the shortest chains.
    const bool waits = tile_rows <= 2 && profile_.lanes == 8 && !replays_ &&
                       (depth.most > 32 || !exceeds(2 * kLastLevelBytes));
    const bool collides = depth.least > kDotChain && ((depth.most * size_) + 32) % 4096 <= 64;
    const int64_t vectors = ceil_quotient(analysis_.typical(plan_.lead), profile_.lanes);
    const bool is_wide = waits && !collides && (vectors % 2 == 0 || vectors > 6);
    const Parameter width = analysis_.range(plan_.lead);  // Only small work has loose ranges.
    const bool is_cached = !exceeds(2 * kLastLevelBytes) || 4 * width.least < width.most;
    const bool is_paired = waits && !is_wide && has_many_chains() && is_cached;
    add_tile(is_wide ? 2 : 1, tile_rows);
    const bool halves = profile_.lanes == 8 && (waits || tile_rows > 2);
    lay_out_chain(layout_, analysis_.nest, plan_.product.dot, {halves ? kSteps : profile_.lanes});
    if (has_many_chains() && starves()) plan_.piece = kDotChain;
    if (is_paired) layout_.add(row_, unrolled, 2);
  }

  /// Few rows, so the columns are read once, where they lie.
  void lay_out_strip(int64_t tile_rows) {
    const int64_t in_registers = vectors_beside(tile_rows);
    const int64_t vectors = typical_remaining(plan_.lead) / profile_.lanes;
    // More rows, or a mask, make a stream's steps dearer, which only main memory's delays repay.
    const bool is_light =
        tile_rows <= 2 && analysis_.range(plan_.lead).divisor % profile_.lanes == 0;
    if (tile_rows <= 4 && columns().axis == plan_.lead && vectors > 2 * in_registers &&
        streams_columns(is_light ? 2 * cached_bytes_ : kLastLevelBytes)) {
      lay_out_stream(tile_rows, vectors);
      return;
    }
    add_tile(in_registers, tile_rows);
    add_chain(analysis_.most(row_) < 32 ? 1 : kSteps);
    if (has_many_chains() && starves()) plan_.piece = kDotChain;
  }

  /// Memory delivers long runs so much faster that the accumulators had better wait in the cache.
  void lay_out_stream(int64_t tile_rows, int64_t vectors) {
    constexpr int64_t kRunBytes = 4096;
    const int64_t vector_bytes = size_ * profile_.lanes;
    const int64_t chains = ceil_quotient(analysis_.typical(row_), kDotChain);
    int64_t shared_out = vectors * chains / ((2 * int64_t{profile_.units}) - 1);
    // Tiles cannot be cut to fit an extent that is not known, and the last one is slow.
    const Parameter width = analysis_.range(plan_.lead);
    if (width.least != width.most)
      shared_out = std::min(shared_out, width.most / 4 / profile_.lanes);
    const int64_t run = std::max(std::min(kRunBytes / vector_bytes / tile_rows, shared_out),
                                 kRunBytes / 8 / vector_bytes);
    layout_.add_simd_lanes(plan_.lead);
    layout_.add(plan_.lead, unrolled, even_part(layout_.remaining(plan_.lead), run));
    if (plan_.rows != kNone) layout_.add(plan_.rows, unrolled, tile_rows);
    lay_out_chain(layout_, analysis_.nest, plan_.product.dot, {kSteps});
    plan_.piece = kDotChain;
  }

  /// A tile of one row fewer does less for each load, but may waste fewer rows.
  [[nodiscard]] int64_t rows_of_tile(int64_t height, int64_t most_rows) const {
    constexpr double kFewerRowsCost = 1.03;
    const auto padded = [&](int64_t count) {
      return static_cast<double>(ceil_quotient(height, count) * count);
    };
    const int64_t even = even_part(height, most_rows);
    const bool is_known = analysis_.range(plan_.rows).least == height;
    return is_known && even == 6 && kFewerRowsCost * padded(5) < padded(6) ? 5 : even;
  }

  /// Whether a tile of three vectors, with as many accumulators, wastes fewer columns.
  [[nodiscard]] bool suits_three_vectors() const {
    constexpr double kLeastGain = 1.03;
    const Parameter width = analysis_.range(plan_.lead);
    if (replays_ || size_ != 4 || analysis_.knobs.tile != 0 || plan_.panels != kNone ||
        width.least != width.most || width.most <= 2 * int64_t{profile_.lanes})
      return false;
    const auto padded = [&](int64_t vectors) {
      const int64_t columns = vectors * profile_.lanes;
      return static_cast<double>(ceil_quotient(width.most, columns) * columns);
    };
    return kLeastGain * padded(3) < padded(vectors_beside(kUsualRows));
  }

  /// Whether the columns already lie as a panel would hold them.
  [[nodiscard]] bool has_panels() const {
    const Expression& load = expression(columns().expression);
    const auto steps_by_a_panel = [&](const FormulaTerm& term) {
      return term.kind == AtomKind::axis && term.id == row_ &&
             term.coefficient.is(layout_.span(plan_.lead));
    };
    return load.kind == ExpressionKind::load && !is_scattered(analysis_, load) &&
           std::ranges::any_of(load.formula.terms, steps_by_a_panel) &&
           analysis_.run_length(analysis_.access_of(columns().expression), plan_.lead,
                                profile_.lanes) == profile_.lanes;
  }

  [[nodiscard]] bool rows_run_across() const {
    return analysis_.reads_along(rows().source, plan_.rows) &&
           !analysis_.reads_along(rows().source, row_);
  }

  /// For how many steps the rows are read in place before their addresses are worked out afresh, or
  /// 0 if they had better be packed.
  [[nodiscard]] int64_t run_of_rows() const {
    const ExpressionId id = rows().expression;
    const Expression& load = expression(id);
    if (!analysis_.depends(id, row_)) return kDotChain;
    if (load.kind != ExpressionKind::load) return 0;
    if (!is_scattered(analysis_, load)) {
      const int64_t bytes = analysis_.typical(plan_.rows) * analysis_.typical(row_) * size_;
      return bytes <= kFirstLevelBytes || analysis_.reads_along(id, row_) ? kDotChain : 0;
    }
    if (replays_ || rows_run_across()) return 0;
    const int64_t run = analysis_.run_length(analysis_.access_of(id), row_, kDotChain);
    if (run >= (load.guard.empty() ? kSteps : kShortestRun)) return run;
    // Without a guard, all rows share the arithmetic of a step, which constants make cheap.
    return load.guard.empty() && analysis_.nest.parameters.empty() ? kDotChain : 0;
  }

  void lay_out_blocks(int64_t height, int64_t most_rows) {
    const int64_t run = run_of_rows();
    const bool turns_rows = run == 0 && rows_run_across();
    int64_t tile_rows = turns_rows ? most_rows : rows_of_tile(height, most_rows);
    if (!turns_rows && suits_three_vectors()) {
      tile_rows = even_part(height, profile_.vector_registers / 4);
      layout_.add_simd_lanes(plan_.lead);
      layout_.add(plan_.lead, unrolled, 3);
      layout_.add(plan_.rows, unrolled, tile_rows);
    } else {
      add_tile(vectors_beside(tile_rows), tile_rows);
    }
    add_chain(kSteps, run < kShortestRun ? 0 : run);
    plan_.packs_columns = !has_panels();
    // With few rows, the time goes into fetching the columns, and a task of one chain has room
    // for long runs of them.
    const bool streams =
        plan_.packs_columns && height <= kFewRows && streams_columns(2 * cached_bytes_);
    if (analysis_.most(row_) > kDotSegment) plan_.piece = kDotSegment;
    if (streams || (has_many_chains() && (starves() || (run == 0 && is_deep()))))
      plan_.piece = kDotChain;

    const int64_t longest = plan_.piece != 0 ? plan_.piece : kDotSegment;
    const int64_t depth = std::min(analysis_.typical(row_), longest);
    // Short runs are slow to pack, which matters more than the cache unless there are many rows.
    const int64_t cache = cached_bytes_ * (plan_.packs_columns && height <= 2 * kFewRows ? 2 : 1);
    const int64_t cached = std::max<int64_t>(cache / (depth * size_) / tile_width(), 1);
    // How many rows and columns the regions can hold together, with their padding.
    const int64_t room =
        profile_.shared_bytes / size_ / (std::min(analysis_.most(row_), longest) + (2 * kDotChain));
    const int64_t whole_vectors = std::lcm(tile_rows, int64_t{profile_.lanes});
    const int64_t group = ceil_quotient(kGroupRows, whole_vectors) * whole_vectors;
    const bool packs_rows = run == 0 && group + tile_width() <= room;
    plan_.turns_rows = turns_rows && packs_rows;
    // Packed rows should serve many columns, so those may outgrow the second-level cache.
    const int64_t widest =
        packs_rows ? std::min(room * 2 / 3, room - group) / tile_width() : cached;

    const AxisId across = layout_.remaining(plan_.lead) > 1 ? plan_.lead : plan_.panels;
    int64_t group_tiles = plan_.turns_rows ? group / tile_rows : 1;
    const int64_t fitting = std::max<int64_t>(std::min(widest, room / tile_width()), 1);
    const Block block = choose_block(across, fitting, group_tiles, packs_rows);
    if (packs_rows && !turns_rows && block.across > cached)
      group_tiles = even_part(block.down, group / tile_rows);
    if (across != kNone) layout_.add(across, loop, block.across);
    layout_.add(plan_.rows, loop, group_tiles);
    if (packs_rows) plan_.packed_rows = layout_.span(plan_.rows);
    layout_.add(plan_.rows, loop, ceil_quotient(block.down, group_tiles));
  }

  /// The block with the least estimated time, in cycles for each step of the contracted axis. Small
  /// blocks share the work evenly, and large ones fetch and pack less. `unit` divides its rows.
  [[nodiscard]] Block choose_block(AxisId across, int64_t widest, int64_t unit,
                                   bool packs_rows) const {
    const auto tile_rows = static_cast<double>(layout_.span(plan_.rows));
    const double vectors = static_cast<double>(tile_width()) / profile_.lanes;
    const double tile_cost = tile_rows * vectors / 2;
    const double row_cost = tile_rows * (packs_rows ? 1 : 0.125);
    const double column_cost = vectors * (plan_.packs_columns ? 3 : 1.5);
    const double run_cost = plan_.packs_columns ? 10 : 0;

    const Block whole{typical_remaining(plan_.rows), typical_remaining(across)};
    double others = layout_.parallel_tiles() / static_cast<double>(whole.down * whole.across);
    if (plan_.piece != 0)
      others *= static_cast<double>(ceil_quotient(analysis_.typical(row_), plan_.piece));
    const bool is_known = analysis_.nest.parameters.empty();
    const auto units = static_cast<double>(profile_.units);
    const auto time_of = [&](Block block) {
      const double tasks = others * static_cast<double>(ceil_quotient(whole.down, block.down) *
                                                        ceil_quotient(whole.across, block.across));
      // Threads start late and differ in speed, so the last ends a part of a task after the others.
      double turns = is_known ? std::ceil(tasks / units) + 0.2 : (tasks / units) + 1;
      if (profile_.units == 1) turns = tasks;
      const auto down = static_cast<double>(block.down);
      const auto wide = static_cast<double>(block.across);
      return turns * ((down * ((wide * tile_cost) + row_cost)) + (wide * column_cost) + run_cost);
    };

    Block best;
    double least = std::numeric_limits<double>::infinity();
    const auto next = [](int64_t parts) { return parts + 1 + (parts / 16); };
    const int64_t most_parts = profile_.units == 1 ? 1 : int64_t{16} * profile_.units;
    const int64_t fewest = ceil_quotient(whole.across, widest);
    for (int64_t strips = fewest; strips <= std::min(whole.across, fewest * most_parts);
         strips = next(strips)) {
      for (int64_t bands = 1; bands <= std::min(whole.down, most_parts); bands = next(bands)) {
        const Block block{ceil_quotient(whole.down, bands * unit) * unit,
                          ceil_quotient(whole.across, strips)};
        if (time_of(block) >= least) continue;
        least = time_of(block);
        best = block;
      }
    }
    // A block that takes all of an axis does so at any extent.
    if (best.down >= whole.down) best.down = layout_.remaining(plan_.rows);
    if (across != kNone && best.across == whole.across)
      best.across = std::min(layout_.remaining(across), widest);
    return best;
  }

  void lay_out_pieces() {
    if (plan_.piece == 0) {
      lay_out_chain_loops(layout_, row_);
      return;
    }
    layout_.add(row_, loop, plan_.piece / layout_.span(row_));
    // The second stage counts whole segments.
    const int64_t most = analysis_.most(row_);
    const int64_t reach =
        most > kDotSegment ? ceil_quotient(most, kDotSegment) * kDotSegment : most;
    layout_.add(row_, grid, ceil_quotient(reach, layout_.span(row_)));
  }

  const Analysis& analysis_;
  const Profile& profile_;
  CpuProductPlan& plan_;
  Layout& layout_;
  AxisId row_;
  bool replays_;
  int64_t size_;
  int64_t cached_bytes_;
};

}  // namespace

CpuProductPlan::CpuProductPlan(const Analysis& analysis, const Product& product)
    : product(product), layout(analysis) {
  Planner(analysis, *this).run();
}

}  // namespace samebits::scheduling
