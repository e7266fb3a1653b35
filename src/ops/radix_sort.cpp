// A radix sort that only gathers, from the lowest digit up. A pass sorts each run by the digit, and
// counts how many of each digit the runs hold. Each element of the result then searches the counts
// for its digit and its run.

#include "ops/radix_sort.h"

#include <samebits/ops.h>

#include <optional>

#include "graph/lazy.h"
#include "ops/merge_sort.h"
#include "ops/search.h"
#include "ops/targets.h"
#include "ops/views.h"

namespace samebits::ops {
namespace {

constexpr int kRunBits = 9;
constexpr int64_t kRun = int64_t{1} << kRunBits;
constexpr int kUsualDigitBits = 8;

int64_t run_count(int64_t length) { return ((length - 1) / kRun) + 1; }

int pass_count(int width) { return ((width - 1) / kUsualDigitBits) + 1; }

int digit_bits(int width, int passes) { return ((width - 1) / passes) + 1; }

/// Wider digits save passes, and are taken while the runs' counts of them stay few.
int fewest_passes(const SortKey& key) {
  constexpr int64_t kMostCounts = int64_t{1} << 18;
  const int64_t runs = key.word.shape()[0] * run_count(key.word.shape()[1]);
  int passes = pass_count(key.width);
  while (passes > 1 && (runs << digit_bits(key.width, passes - 1)) <= kMostCounts) --passes;
  return passes;
}

/// The positions of a matrix's uint32 digits in their stable order.
Word order_by_digit(const Word& digits, int64_t radix) {
  const int64_t rows = digits.shape()[0];
  const int64_t length = digits.shape()[1];
  const int64_t runs = run_count(length);
  const Device device = digits.array().device();
  const Word padded(lazy::reshape(pad(digits.array(), {{0, 0}, {0, (runs * kRun) - length}}, radix),
                                  {rows, runs, kRun}));
  const Word words =
      sorted_runs((padded << kRunBits) | positions_in(padded.shape(), DType::uint32, device));

  // At (d, r), how many elements of the runs up to r are below d.
  const Word below =
      count_below(words, positions_in({rows, runs, radix + 1}, DType::uint32, device) << kRunBits);
  const Word counts(lazy::reshape(lazy::scan(Operation::add, matrix_transpose(below.array())),
                                  {rows, (radix + 1) * runs}));
  const Word table = CountedLoop::table(counts);

  const Word place = positions_in(digits.shape(), counts.dtype(), device);
  const Word pitch = place.parameter(runs);
  const auto search = [&](int64_t choices, const auto& precedes) {
    return partition_point({place.constant(0), place.parameter(choices - 1), choices - 1}, {counts},
                           precedes);
  };
  const Word digit = search(radix, [&](const CountedLoop& loop, const Word& lower) {
    return read_at(table, ((lower + 2) * loop.constant(pitch)) - 1, 2) <= loop.constant(place);
  });
  const Word start = digit * pitch;
  const Word end = start + pitch;
  const Word rank = place - read_at(counts, end - 1, 1);
  const Word run = search(runs, [&](const CountedLoop& loop, const Word& earlier) {
    return read_at(table, loop.constant(end) + earlier, 2) -
               read_at(table, loop.constant(start) + earlier, 2) <=
           loop.constant(rank);
  });
  const Word passed = select(run == 0, 0, read_at(counts, end + run - 1, 1));
  const Word source = (run * kRun) + read_at(counts, start + run, 1) + rank - passed;
  const Word word = read_at(Word(lazy::reshape(words.array(), {rows, runs * kRun})), source, 1);
  return (run * kRun) + (word & (kRun - 1)).cast(run.dtype());
}

}  // namespace

// It has fewer kernels than a merge sort, but more work. That suits a GPU that neither would fill.
bool suits_radix_sort(const SortKey& key) {
  constexpr int kMostPasses = 3;
  constexpr int64_t kMostKeys = int64_t{1} << 19;
  const Array& keys = key.word.array();
  const int passes = pass_count(key.width);
  return is_cuda(keys.device()) && keys.dtype() == DType::uint32 && passes <= kMostPasses &&
         keys.size() > 0 && keys.size() <= kMostKeys && keys.shape()[1] > kRun << (2 * passes);
}

Word radix_order(const SortKey& key) {
  const int passes = fewest_passes(key);
  const int bits = digit_bits(key.width, passes);
  const int64_t radix = int64_t{1} << bits;
  std::optional<Word> order;
  for (int pass = 0; pass < passes; ++pass) {
    const Word keys = order ? read_at(key.word, *order, 1) : key.word;
    const Word next =
        order_by_digit((keys >> keys.parameter(pass * bits)) & keys.parameter(radix - 1), radix);
    order = order ? read_at(*order, next, 1) : next;
  }
  return order.value();
}

}  // namespace samebits::ops
