#include <samebits/distributed.h>
#include <samebits/ops.h>
#include <samebits/runtime.h>

#include <algorithm>
#include <bit>
#include <exception>
#include <iterator>
#include <sstream>

#include "distributed/channel.h"
#include "graph/complex.h"
#include "graph/tape.h"
#include "ops/arguments.h"

namespace samebits::distributed {

using ops::fail;
using ops::Name;

namespace {

using Arrays = std::vector<Array>;
using Bytes = std::vector<std::byte>;
using Messages = std::vector<Channel::Message>;

constexpr std::string_view kFailure = "failed: ";

Bytes bytes_of(const Array& x) {
  Bytes bytes(x.size() * size_of(x.dtype()));
  x.copy_to(bytes, x.dtype());
  return bytes;
}

/// One line for each array.
std::string describe(Name name, const Arrays& arrays) {
  if (std::ranges::any_of(lazy::real_arrays(arrays), tape::is_followed)) {
    fail(ErrorKind::value, name, "a collective has no derivative",
         "call it on the gradients, outside grad");
  }
  std::string text;
  for (const Array& x : arrays)
    text += fmt::format("\n{} of shape {}", name_of(x.dtype()), shape_text(x.shape()));
  return text;
}

/// Refuses texts that differ, naming their first lines that do.
void require_same(Name name, std::string_view holders, size_t holder, const std::string& first,
                  const std::string& other) {
  if (first == other) return;
  std::array streams = {std::istringstream(first), std::istringstream(other)};
  std::array<std::string, 2> lines;
  while (lines[0] == lines[1]) {
    for (size_t i = 0; i < 2; ++i) {
      if (!std::getline(streams.at(i), lines.at(i))) lines.at(i) = "no further array";
    }
  }
  fail(ErrorKind::value, name,
       fmt::format("{0} {1} has {2}, and an earlier {0} has {3}", holders, holder, lines[1],
                   lines[0]),
       "make the same call on every rank, with the same shapes and dtypes");
}

/// One collective. It starts with each rank's account of its call, so that all take one decision.
class Collective {
 public:
  /// `prepare` does all that may fail on this rank alone, and gives the account.
  template <typename Prepare>
  Collective(Name name, Channel& channel, const Prepare& prepare) : name_(name), channel_(channel) {
    if (channel.is_busy) {
      fail(ErrorKind::device, name, "another collective is under way, or has failed midway",
           "call one at a time, and restart the job after such a failure");
    }
    std::string account;
    try {
      account = fmt::format("{}{}", name, prepare());
    } catch (const std::exception& error) {
      const std::string_view cause = error.what();
      static_cast<void>(
          channel.share(fmt::format("{}{}", kFailure, cause.substr(0, cause.find('\n')))));
      throw;
    }
    accounts_ = channel.share(account);
    for (size_t rank = 0; rank < accounts_.size(); ++rank) {
      const std::string& text = accounts_[rank];
      if (text != kFarewell && !text.starts_with(kFailure)) continue;
      fail(ErrorKind::value, name,
           fmt::format("rank {} has {}", rank, text == kFarewell ? "exited" : text),
           "see that rank's own output, and make the same calls on every rank");
    }
  }

  [[nodiscard]] const std::vector<std::string>& accounts() const { return accounts_; }

  void require_agreement() const {
    for (size_t rank = 0; rank < accounts_.size(); ++rank)
      require_same(name_, "rank", rank, accounts_[0], accounts_[rank]);
  }

  /// The ranks' results of `work(i)` for i below `count`.
  template <typename Work>
  Arrays run(size_t count, const Work& work) {
    channel_.is_busy = channel_.size() > 1;
    Arrays results;
    for (size_t i = 0; i < count; ++i) results.push_back(work(i));
    channel_.is_busy = false;
    return results;
  }

  /// Rank r's even part of the elements in `bytes`.
  [[nodiscard]] std::span<std::byte> part(Bytes& bytes, size_t width, size_t rank) const {
    const auto start = [&](size_t r) { return bytes.size() / width * r / channel_.size() * width; };
    return std::span(bytes).subspan(start(rank), start(rank + 1) - start(rank));
  }

  void exchange(const Messages& sent, const Messages& received) {
    for (const Channel::Message& message : sent) channel_.bytes_sent += std::ssize(message.bytes);
    channel_.exchange(sent, received);
  }

  /// Each rank has its own part, and gets the others'.
  void complete(Bytes& bytes, size_t width) {
    Messages sent;
    Messages received;
    for (int step = 1; step < channel_.size(); ++step) {
      const int other = (channel_.rank() + step) % channel_.size();
      sent.push_back({other, part(bytes, width, channel_.rank())});
      received.push_back({other, part(bytes, width, other)});
    }
    exchange(sent, received);
  }

 private:
  Name name_;
  Channel& channel_;
  std::vector<std::string> accounts_;
};

std::vector<Bytes> on_host(const Arrays& arrays) {
  eval(arrays);
  std::vector<Bytes> copies;
  for (const Array& x : arrays) copies.push_back(bytes_of(x));
  return copies;
}

/// The shards from `first` to before `end`: a node of the tree, or its part below the count.
using Span = std::pair<int64_t, int64_t>;

/// Adds up the subtrees, which cover the span.
Array total_of(const std::map<Span, Array>& subtrees, Span span) {
  if (const auto known = subtrees.find(span); known != subtrees.end()) return known->second;
  const auto half =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(span.second - span.first - 1)));
  return total_of(subtrees, {span.first, span.first + half}) +
         total_of(subtrees, {span.first + half, span.second});
}

/// The largest whole subtrees among ascending shard numbers.
std::vector<Span> subtrees_of(const std::vector<int64_t>& numbers) {
  std::vector<Span> spans;
  for (const int64_t number : numbers) {
    Span span = {number, number + 1};
    while (!spans.empty()) {
      const int64_t length = span.second - span.first;
      if (spans.back() != Span{span.first - length, span.first} ||
          spans.back().first % (2 * length) != 0)
        break;
      span.first -= length;
      spans.pop_back();
    }
    spans.push_back(span);
  }
  return spans;
}

DType summed_dtype(DType dtype) { return is_half(dtype) ? DType::float32 : dtype; }

/// Each rank adds up one part of the array, from every rank's subtrees, and then shares it.
class ShardSum {
 public:
  static constexpr Name kName = "sum_shards";

  ShardSum(Channel& channel, const std::map<int64_t, Arrays>& shards)
      : channel_(channel), collective_(kName, channel, [&] { return prepare(shards); }) {
    std::vector<int64_t> all;
    std::string layout;
    for (const std::string& account : collective_.accounts()) {
      const size_t rank = spans_.size();
      if (!account.starts_with(kName))
        require_same(kName, "rank", rank, std::string(kName), account);
      std::istringstream stream(account.substr(kName.size()));
      const std::vector<int64_t> numbers(std::istream_iterator<int64_t>{stream}, {});
      spans_.push_back(subtrees_of(numbers));
      if (numbers.empty()) continue;
      const std::string own = account.substr(account.find(':'));
      if (all.empty()) layout = own;
      require_same(kName, "rank", rank, layout.substr(0, layout.find('|')),
                   own.substr(0, own.find('|')));
      all.insert(all.end(), numbers.begin(), numbers.end());
    }
    require_each_once(all);
    count_ = std::ssize(all);
    std::istringstream stream(layout.substr(layout.find('|') + 1));
    for (int dtype = 0, rank = 0; stream >> dtype >> rank;) {
      Shape shape(rank);
      for (int64_t& extent : shape) stream >> extent;
      const Device device =
          shards.empty() ? Device() : shards.begin()->second[models_.size()].device();
      models_.push_back(zeros(shape, static_cast<DType>(dtype), device));
    }
  }

  Arrays run() {
    return collective_.run(models_.size(), [&](size_t i) { return sum_of(i); });
  }

 private:
  /// Adds up this rank's subtrees. The account has its numbers, then its arrays for people and
  /// for ranks without shards.
  std::string prepare(const std::map<int64_t, Arrays>& shards) {
    if (shards.empty()) return "";
    const Arrays& first = shards.begin()->second;
    std::string account;
    std::vector<int64_t> numbers;
    for (const auto& [number, arrays] : shards) {
      if (number < 0 || number >= INT32_MAX)
        fail(ErrorKind::value, kName, fmt::format("a shard has the number {}", number),
             "number the shards from 0");
      require_same(kName, "shard", number, describe(kName, first), describe(kName, arrays));
      numbers.push_back(number);
      account += fmt::format(" {}", number);
    }
    account += fmt::format(":{}|", describe(kName, first));
    const Math exact(Tier::exact);
    for (size_t i = 0; i < first.size(); ++i) {
      const DType dtype = first[i].dtype();
      if (dtype == DType::bool_) ops::fail_dtype(kName, dtype, "a numeric dtype");
      account += fmt::format(" {} {}", static_cast<int>(dtype), first[i].ndim());
      for (const int64_t extent : first[i].shape()) account += fmt::format(" {}", extent);
      std::map<Span, Array> leaves;
      for (const auto& [number, arrays] : shards)
        leaves[{number, number + 1}] = astype(arrays[i], summed_dtype(dtype));
      Arrays totals;
      for (const Span& span : subtrees_of(numbers)) totals.push_back(total_of(leaves, span));
      partial_.push_back(std::move(totals));
    }
    Arrays all;
    for (const Arrays& totals : partial_) all.insert(all.end(), totals.begin(), totals.end());
    eval(all);
    if (channel_.size() > 1) {
      for (const Arrays& totals : partial_) on_host_.push_back(on_host(totals));
    }
    return account;
  }

  static void require_each_once(std::vector<int64_t> numbers) {
    std::ranges::sort(numbers);
    for (int64_t i = 0; i < std::max<int64_t>(std::ssize(numbers), 1); ++i) {
      if (!numbers.empty() && numbers[i] == i) continue;
      fail(ErrorKind::value, kName,
           !numbers.empty() && numbers[i] < i ? fmt::format("two ranks hold shard {}", numbers[i])
                                              : fmt::format("no rank holds shard {}", i),
           "number the shards from 0, and give each to one rank, as own_shards does");
    }
  }

  Array sum_of(size_t i) {
    const Math exact(Tier::exact);
    const Array& model = models_[i];
    const int rank = channel_.rank();
    std::map<Span, Array> subtrees;
    if (channel_.size() == 1) {
      for (size_t j = 0; j < spans_[0].size(); ++j) subtrees[spans_[0][j]] = partial_[i][j];
      return astype(total_of(subtrees, {0, count_}), model.dtype());
    }
    const DType dtype = summed_dtype(model.dtype());
    const size_t width = size_of(dtype);
    Bytes whole(model.size() * width);
    const std::span<std::byte> own = collective_.part(whole, width, rank);
    std::map<Span, Bytes> parts;
    Messages sent;
    Messages received;
    for (int other = 0; other < channel_.size(); ++other) {
      for (size_t j = 0; j < spans_[rank].size(); ++j) {
        const std::span<std::byte> part = collective_.part(on_host_[i][j], width, other);
        other == rank ? parts[spans_[rank][j]].assign(part.begin(), part.end())
                      : sent.push_back({other, part});
      }
      for (const Span& span : spans_[other]) {
        if (other != rank) received.push_back({other, parts[span] = Bytes(own.size())});
      }
    }
    collective_.exchange(sent, received);
    const Shape shape = {static_cast<int64_t>(own.size() / width)};
    for (const auto& [span, bytes] : parts)
      subtrees[span] = from_bytes(bytes, dtype, shape, model.device());
    total_of(subtrees, {0, count_}).copy_to(own, dtype);
    collective_.complete(whole, width);
    return astype(from_bytes(whole, dtype, model.shape(), model.device()), model.dtype());
  }

  Channel& channel_;
  std::vector<Arrays> partial_;  ///< For each array, the total of each of this rank's subtrees.
  std::vector<std::vector<Bytes>> on_host_;
  Collective collective_;
  std::vector<std::vector<Span>> spans_;  ///< By rank.
  Arrays models_;
  int64_t count_ = 0;
};

}  // namespace

Communicator::Communicator(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

Communicator Communicator::world() { return Communicator(Channel::world()); }
Communicator Communicator::from_handle(int handle) {
  return Communicator(Channel::from_fortran(handle));
}

int Communicator::rank() const { return channel_->rank(); }
int Communicator::size() const { return channel_->size(); }
int64_t Communicator::bytes_sent() const { return channel_->bytes_sent; }

// The root deals out the parts, so that no rank sends much more than the array.
Arrays Communicator::broadcast(const Arrays& arrays, int root) const {
  constexpr Name kName = "broadcast";
  std::vector<Bytes> copies;
  Collective collective(kName, *channel_, [&] {
    if (root < 0 || root >= size()) {
      fail(ErrorKind::value, kName, fmt::format("the root is {}", root),
           fmt::format("give a rank from 0 to {}", size() - 1));
    }
    std::string account = fmt::format(" from rank {}{}", root, describe(kName, arrays));
    if (rank() == root) copies = on_host(arrays);
    return account;
  });
  collective.require_agreement();
  return collective.run(arrays.size(), [&](size_t i) {
    const Array& x = arrays[i];
    Bytes bytes = rank() == root ? std::move(copies[i]) : Bytes(x.size() * size_of(x.dtype()));
    Messages dealt;
    for (int other = 0; other < size(); ++other) {
      if (other != root) dealt.push_back({other, collective.part(bytes, 1, other)});
    }
    rank() == root ? collective.exchange(dealt, {})
                   : collective.exchange({}, {{root, collective.part(bytes, 1, rank())}});
    collective.complete(bytes, 1);
    return rank() == root ? x : from_bytes(bytes, x.dtype(), x.shape(), x.device());
  });
}

Arrays Communicator::all_gather(const Arrays& arrays) const {
  constexpr Name kName = "all_gather";
  std::vector<Bytes> copies;
  Collective collective(kName, *channel_, [&] {
    std::string account = describe(kName, arrays);
    copies = on_host(arrays);
    return account;
  });
  collective.require_agreement();
  return collective.run(arrays.size(), [&](size_t i) {
    Bytes all(copies[i].size() * size());
    std::ranges::copy(copies[i], collective.part(all, 1, rank()).begin());
    collective.complete(all, 1);
    Shape shape = arrays[i].shape();
    shape.insert(shape.begin(), size());
    return from_bytes(all, arrays[i].dtype(), shape, arrays[i].device());
  });
}

Arrays Communicator::sum_shards(const std::map<int64_t, Arrays>& shards) const {
  return ShardSum(*channel_, shards).run();
}

std::vector<int64_t> Communicator::own_shards(int64_t count) const {
  if (count < 0 || count > INT32_MAX) {
    fail(ErrorKind::value, "own_shards", fmt::format("the count is {}", count),
         "give one from 0 to 2^31 - 1");
  }
  std::vector<int64_t> numbers;
  for (int64_t i = count * rank() / size(); i < count * (rank() + 1) / size(); ++i)
    numbers.push_back(i);
  return numbers;
}

}  // namespace samebits::distributed
