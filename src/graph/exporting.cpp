#include "graph/exporting.h"

#include <utility>

namespace samebits::lazy {
namespace {

constinit thread_local const Exporting* innermost = nullptr;

}  // namespace

Exporting::Exporting(std::string_view target, bool has_open_sizes)
    : target_(target), has_open_sizes_(has_open_sizes), outer_(std::exchange(innermost, this)) {}

Exporting::~Exporting() { innermost = outer_; }

std::string_view Exporting::target() { return innermost == nullptr ? "" : innermost->target_; }

bool Exporting::has_open_sizes() { return innermost != nullptr && innermost->has_open_sizes_; }

}  // namespace samebits::lazy
