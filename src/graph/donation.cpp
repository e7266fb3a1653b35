#include "graph/donation.h"

#include "base/locks.h"

namespace samebits::lazy {

Buffer surrender(const Array& array) {
  const auto lock = lock_table(Table::nodes);
  LazyNode* node = &node_at(id_of(array));
  LazyNode* const outer = node;
  if (node->is_reshape && node->references == 1) node = &node_at(node->operands[0]);
  if (node->references != 1 || node->buffer.use_count() != 1) return nullptr;
  outer->is_traced = node->is_traced = true;
  return std::move(node->buffer);
}

}  // namespace samebits::lazy
