#pragma once

#include <array>
#include <string_view>

/// Sound kernels, written by hand. Each has one input and one output, of int32.
namespace samebits::kernels {

/// Doubles 254 elements with 8-byte accesses.
inline constexpr std::string_view kDouble = R"(kernel "double"
inputs 1 scalars 0
axis a0 parallel 254
e0 = load int32 slot 0 at a0
e1 = map add int32 e0 e0
output e1 {a0} at a0
stage
  variables g0:4 l1@0 l2@1 l3@2 l4@3 l5@4 r6
  grid g0 a0 at [64*g0]
  %x = load int32 e0 a0 count 2 at [64*g0 + 2*l1 + 4*l2 + 8*l3 + 16*l4 + 32*l5 + r6] mask {a0}
  %y = map add int32 %x %x
  store int32 %y slot 0 at [64*g0 + 2*l1 + 4*l2 + 8*l3 + 16*l4 + 32*l5 + r6] mask {a0}
)";

/// Sums each of 4 rows of 2 across two warps, through shared memory.
inline constexpr std::string_view kExchange = R"(kernel "exchange"
inputs 1 scalars 0
axis a0 parallel 4
axis a1 row 2
e0 = load int32 slot 0 at 2*a0 + a1
e1 = reduce add int32 e0 a1
output e1 {a0} at a0
region 0 shared int32 [2*1]
stage
  variables g0:1 l1@0 l2@1 l3@2 l4@3 l5@4 w6@0 i7:4 r8
  grid g0 a0 at [4*g0]
  loop i7 a0 at [i7]
    %x = load int32 e0 at [i7, w6]
    write int32 %x slot 0 cell [w6] leaders {l1, l2, l3, l4, l5}
    barrier # written
    %both = read int32 slot 0 cell [r8]
    %sum = reduce add int32 %both r8
    store int32 %sum slot 0 at [i7, 0] leaders {l1, l2, l3, l4, l5, w6}
    barrier # read
  end
)";

/// The same across the two blocks of a cluster.
inline constexpr std::string_view kCluster = R"(kernel "cluster"
inputs 1 scalars 0
axis a0 parallel 4
axis a1 row 2
e0 = load int32 slot 0 at 2*a0 + a1
e1 = reduce add int32 e0 a1
output e1 {a0} at a0
region 0 cluster int32 [2*1]
stage
  variables g0:4 l1@0 l2@1 l3@2 l4@3 l5@4 c6@0 r7
  grid g0 a0 at [g0]
  %x = load int32 e0 at [g0, c6]
  write int32 %x slot 0 cell [c6] leaders {l1, l2, l3, l4, l5}
  barrier count 1
  %both = read int32 slot 0 cell [r7]
  %sum = reduce add int32 %both r7
  store int32 %sum slot 0 at [g0, 0] leaders {l1, l2, l3, l4, l5, c6}
)";

/// Sums 3 elements: the first warp takes two and the second takes one. A second stage adds those.
inline constexpr std::string_view kSplit = R"(kernel "split"
inputs 1 scalars 0
axis a0 parallel 1
axis a1 row 3
e0 = load int32 slot 0 at a1
e1 = reduce add int32 e0 a1
output e1 {a0} at a0
region 0 scratch int32 [2*1]
stage
  variables g0:1 l1@0 l2@1 l3@2 l4@3 l5@4 w6@0 i7:2
  grid g0 a0 at [g0]
  %sum = accumulator add chain int32
  loop i7 a1 at [w6 + 2*i7]
    %x = load int32 e0 at [0, w6 + 2*i7]
    %one = map bit_or int32 %x %x
    accumulate %sum %one
  end
  %part = total int32 %sum
  write int32 %part slot 0 cell [w6] leaders {l1, l2, l3, l4, l5}
stage
  variables g0:1 l1@0 l2@1 l3@2 l4@3 l5@4
  grid g0 a0 at [g0]
  %parts = read int32 slot 0 cell [l1]
  %sum = reduce add int32 %parts l1
  store int32 %sum slot 0 at [g0, 0] leaders {l1, l2, l3, l4, l5}
)";

/// Sums 4 rows of 2 through a ring of two slots, which is filled one row ahead.
inline constexpr std::string_view kRing = R"(kernel "ring"
inputs 1 scalars 0
axis a0 parallel 4
axis a1 row 2
e0 = load int32 slot 0 at 2*a0 + a1
e1 = reduce add int32 e0 a1
output e1 {a0} at a0
region 0 shared int32 [2*2, 2*1] ring
stage
  variables g0:1 l1@0 l2@1 l3@2 l4@3 l5@4 i6:4 r7
  grid g0 a0 at [4*g0]
  copy int32 e0 slot 0 at [0, l1] cell [0, l1] leaders {l2, l3, l4, l5}
  commit
  loop i6
    wait count 0
    barrier
    copy int32 e0 slot 0 at [i6 + 1, l1] mask {a0} cell [i6 + 1, l1] leaders {l2, l3, l4, l5}
    commit # ahead
    %both = read int32 slot 0 cell [i6, r7]
    %sum = reduce add int32 %both r7
    store int32 %sum slot 0 at [i6, 0] leaders {l1, l2, l3, l4, l5}
  end
)";

/// The cumulative sum of 3 pairs, with one block for each pair.
inline constexpr std::string_view kScan = R"(kernel "scan"
inputs 1 scalars 0
axis a0 row 6
e0 = load int32 slot 0 at a0
e1 = scan add int32 e0 a0
output e1 {a0} at a0
stage ticketed
  variables g0:3 l1@0 l2@1 l3@2 l4@3 l5@4
  grid g0 a0 at [2*g0]
  %x = load int32 e0 at [2*g0 + l1]
  %pair = reduce add int32 %x l1
  %after = prefix add int32 %pair g0
  %before = previous int32 %after
  %first = pick int32 %x l1 count 0
  %middle = combine add int32 %before %first
  %y = choose int32 %middle %after l1
  %z = finish add int32 %y e1
  store int32 %z slot 0 at [2*g0 + l1] leaders {l2, l3, l4, l5}
)";

/// Element 3 - i / 2 is the index of element i, if i is not 7.
inline constexpr std::string_view kGather = R"(kernel "gather"
inputs 1 scalars 0
parameter p0 1 to 100 by 1
axis a0 parallel 8
q0 = (a0) / 2
e0 = load int32 slot 0 at 3 - q0
e1 = map cast int64 e0
e2 = bound int64 e1 value p0 where [6 - a0]
e3 = load int32 e2 slot 0 at x0 where [6 - a0]
output e3 {a0} at a0
stage
  variables g0:1 l1@0 l2@1 l3@2 l4@3 l5@4
  grid g0 a0 at [8*g0]
  %narrow = load int32 e0 at [l1 + 2*l2 + 4*l3]
  %wide = map cast int64 %narrow
  %index = bound int64 %wide e2 at [l1 + 2*l2 + 4*l3]
  %y = load int32 %index e3 at [l1 + 2*l2 + 4*l3]
  store int32 %y slot 0 at [l1 + 2*l2 + 4*l3] leaders {l4, l5}
)";

inline constexpr std::array kAll = {kDouble, kExchange, kCluster, kSplit, kRing, kScan, kGather};

}  // namespace samebits::kernels
