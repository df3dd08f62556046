#include "cpu/threads.h"

#include <atomic>
#include <new>
#include <thread>
#include <vector>

namespace pcdet {

void Threads::share(int threads, int64_t count, const std::function<void(int64_t, int64_t)>& work) {
  // Items differ in cost and cores in speed, so each thread comes back for more.
  constexpr int kRangesPerThread = 8;
  const int64_t range = ceil_div(count, int64_t(threads) * kRangesPerThread);
  std::atomic<int64_t> next{0};
  std::atomic<bool> out_of_memory{false};
  auto take_ranges = [&] {
    try {
      for (int64_t begin; (begin = next.fetch_add(range)) < count;) work(begin, lesser(begin + range, count));
    } catch (const std::bad_alloc&) {
      out_of_memory = true;
    }
  };

  std::vector<std::thread> started;
  try {
    for (int i = 1; i < threads; ++i) started.emplace_back(take_ranges);
  } catch (const std::exception&) {  // the system allows no more threads; those that run do all the work
  }
  take_ranges();
  for (std::thread& thread : started) thread.join();
  if (out_of_memory) throw std::bad_alloc();
}

}  // namespace pcdet
