#pragma once

#include <cstdint>

/// The constants of the summation orders in docs/numerics.md. Changing one changes users' bits.
namespace samebits {

/// In a sum or product, element i belongs to lane i mod 64. Each lane is a binary tree over
/// neighbours, and the lanes then fold in halves: index bits go in the order 6, 7, ..., 5, 4, ...
/// 0.
inline constexpr int64_t kSumLanes = 64;

/// A Dot is made of chains of this many ascending fmas, each from +0.
inline constexpr int64_t kDotChain = 256;

/// Chain totals add left to right within segments of this length; segments form a tree. On
/// tensor cores, one chain runs through the whole segment.
inline constexpr int64_t kDotSegment = 8192;

/// Attention takes its keys in blocks of this many, by absolute position.
inline constexpr int64_t kKeyBlock = 128;

}  // namespace samebits
