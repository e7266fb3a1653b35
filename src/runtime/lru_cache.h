#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <unordered_map>
#include <utility>

namespace samebits {

/// A map whose total weight is bounded by evicting what was used least recently. The newest entry
/// stays, whatever it weighs. Callers do their own locking.
template <typename Key, typename Value, typename Hash>
class LruCache {
 public:
  struct Entry {
    Key key;
    Value value;
    size_t hash = 0;
    size_t weight = 0;
  };
  /// Evicted entries are handed over, so that they can be destroyed after the lock is released.
  using Entries = std::list<Entry>;

  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  /// Makes the entry the newest. Null if there is none. `hash` is `Hash()(key)`.
  Value* find(const Key& key, size_t hash) {
    const auto found = index_.find({&key, hash});
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->value;
  }

  /// Adds an entry for a key that has none, as the newest.
  Value& insert(Key key, Value value, size_t weight, Entries& evicted) {
    const size_t hash = Hash()(key);
    Entries added;
    added.push_back({std::move(key), std::move(value), hash, 0});
    index_.emplace(Reference{&added.front().key, hash}, added.begin());
    entries_.splice(entries_.begin(), added);
    reweigh_newest(weight, evicted);
    return entries_.front().value;
  }

  void reweigh_newest(size_t weight, Entries& evicted) {
    weight_ += weight - std::exchange(entries_.front().weight, weight);
    while (weight_ > capacity_ && entries_.size() > 1) {
      const auto oldest = std::prev(entries_.end());
      weight_ -= oldest->weight;
      index_.erase({&oldest->key, oldest->hash});
      evicted.splice(evicted.end(), entries_, oldest);
    }
  }

 private:
  struct Reference {
    const Key* key;
    size_t hash;
    bool operator==(const Reference& other) const {
      return key == other.key || (hash == other.hash && *key == *other.key);
    }
  };
  struct HashReference {
    size_t operator()(const Reference& reference) const noexcept { return reference.hash; }
  };

  size_t capacity_;
  size_t weight_ = 0;
  Entries entries_;  ///< The newest first.
  std::unordered_map<Reference, typename Entries::iterator, HashReference> index_;
};

}  // namespace samebits
