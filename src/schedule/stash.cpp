#include "schedule/stash.h"

#include <utility>

namespace samebits::scheduling {

void stash(StageBuilder& builder, ExpressionId expression, Point point, AxisId lead, AxisId axis,
           Digits digits) {
  if (builder.recipes.contains(expression) || !builder.analysis.depends(expression, axis)) return;
  Digits cell{{.extent = builder.layout.in_block(lead)}, {.extent = 1}};
  for (const Digit& digit : digits) cell[1].extent *= digit.extent;
  const uint32_t region =
      builder.add_region(Space::shared, builder.analysis.nest.expressions[expression].dtype, cell);
  const auto cell_at = [=](const Point& place) {
    return std::vector{part_within(place[lead], cell[0]), part_within(place[axis], cell[1])};
  };
  round_down(point[axis], cell[1].extent);
  const int loops = builder.open_digits(axis, std::move(digits), point[axis]);
  builder.write(region, builder.value(expression, point), cell_at(point));
  builder.close_loops(loops);
  builder.barrier();
  builder.recipes[expression] = [&builder, region, expression, cell_at](const Point& place) {
    return builder.read(region, expression, cell_at(place));
  };
}

}  // namespace samebits::scheduling
