// A search structure for each frame that has queries.
#pragma once

#include <algorithm>
#include <vector>

#include "core/points.h"
#include "cpu/threads.h"

namespace pcdet {

template <class Index>
class IndexedFrames {
 public:
  struct Entry {
    Frame frame;
    int64_t queries;
    Index index;
  };

  // `build(frame, its number of queries)` returns an Index.
  template <class Build>
  IndexedFrames(const Threads& threads, const Frames& frames, Build build) {
    for (int64_t query = 0; query < frames.queries; query = entries_.back().frame.queries_end) {
      Frame frame = frames.of(query);
      entries_.push_back({frame, frame.queries_end - query, {}});
    }
    double points_per_frame = double(frames.supports) / greater<int64_t>(frames.count, 1);
    threads.for_each(entries_.size(), Index::kNanosecondsPerPoint * points_per_frame,
                     [&](int64_t i) { entries_[i].index = build(entries_[i].frame, entries_[i].queries); });
  }

  const Entry& of(int64_t query) const {
    return *std::partition_point(entries_.begin(), entries_.end(),
                                 [=](const Entry& entry) { return entry.frame.queries_end <= query; });
  }

 private:
  std::vector<Entry> entries_;
};

}  // namespace pcdet
