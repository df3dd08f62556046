// Shares a loop among threads. They end with the call, so a forked process, such as a DataLoader worker,
// inherits no pool whose threads are missing.
#pragma once

#include <functional>

#include "core/base.h"

namespace pcdet {

class Threads {
 public:
  explicit Threads(int most) : most_(most) {}

  // Calls work(begin, end) for ranges that cover [0, count), in any order. `nanoseconds` is a rough cost of
  // one item, from which follows how many threads are worth starting. `work` may throw only std::bad_alloc.
  template <class Work>
  void for_ranges(int64_t count, double nanoseconds, const Work& work) const {
    int threads = int(lesser(count * nanoseconds / kLeastNanoseconds, double(lesser<int64_t>(most_, count))));
    if (threads > 1) share(threads, count, std::cref(work));
    else if (count > 0) work(0, count);
  }

  template <class Work>
  void for_each(int64_t count, double nanoseconds, const Work& work) const {
    for_ranges(count, nanoseconds, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) work(i);
    });
  }

 private:
  // The work that a thread must have: several times what it costs to start one.
  static constexpr double kLeastNanoseconds = 200'000;

  static void share(int threads, int64_t count, const std::function<void(int64_t, int64_t)>& work);

  int most_;
};

}  // namespace pcdet
