#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "graph/graph.h"

namespace samebits::interp {

/// Reads any stretch of a view's elements, in row-major order.
///
/// Along the last axis, every index of a view is affine until one of its quotients steps, so a
/// stretch splits into runs that have one stride each and are wholly valid or wholly zero.
class ViewReader {
 public:
  /// A `uniform` source stores one element, which stands for all.
  ViewReader(const View& view, const Shape& shape, const Shape& source_shape, bool uniform);

  void read(const std::byte* source, size_t size, int64_t first, int64_t count, std::byte* result);

 private:
  /// A constant plus multiples of atoms, which are the axes and then the quotients.
  struct Sum {
    int64_t constant = 0;
    std::map<size_t, int64_t> coefficients;
    friend bool operator==(const Sum&, const Sum&) = default;
  };
  struct Division {
    Sum dividend;
    int64_t divisor = 1;
    friend bool operator==(const Division&, const Division&) = default;
  };
  /// A value at the start of a run, and what each step adds to it.
  struct Line {
    int64_t value = 0;
    int64_t slope = 0;
  };
  struct Run {
    int64_t length = 0;
    bool valid = true;
    Line offset;
  };

  void add_to(Sum& sum, const Index& index, int64_t factor);
  size_t atom_of(const IndexQuotient& quotient);
  void merge_last_axes();
  [[nodiscard]] Line line_of(const Sum& sum) const;
  Run run_at(int64_t position, int64_t most);

  Shape shape_;
  int64_t source_count_;
  size_t last_ = 0;  ///< The axis that runs follow. All later ones have extent 1.
  Sum offset_;
  std::vector<Sum> conditions_;
  std::vector<Division> divisions_;
  std::map<const IndexQuotient*, size_t> known_;
  std::vector<Line> atoms_;
};

}  // namespace samebits::interp
