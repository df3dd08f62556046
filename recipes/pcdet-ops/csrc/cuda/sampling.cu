// Exact farthest point sampling.
//
// A large cloud is shared by a team of blocks, which makes many picks a round. Each block lowers its points'
// distances and posts its farthest few. Every block then ranks all that was posted. Going down the ranking,
// each point is the next pick unless an earlier pick of the round came too close to it. That holds down to
// the first rank that a point which was not posted, or one that was moved down, could have taken.
#include "cuda/launch.cuh"
#include "cuda/warp.cuh"
#include "ops/sampling.h"

namespace pcdet::cuda {
namespace {

// Orders points by distance, then by priority. No two points of a cloud have the same key.
using Key = uint64_t;

PCDET_DEVICE Key key_of(float distance, uint32_t priority) {
  return Key(__float_as_uint(distance)) << 32 | priority;
}
PCDET_DEVICE float distance_of(Key key) { return __uint_as_float(unsigned(key >> 32)); }
PCDET_DEVICE Point xyz(float4 p) { return {p.x, p.y, p.z}; }

constexpr int kSmallThreads = 128;

// One pick at a time, with the cloud in registers.
template <int Each>
__global__ void __launch_bounds__(kSmallThreads) sample_small(const Sampling op) {
  constexpr int kWarps = kSmallThreads / 32;
  __shared__ float4 all[kSmallThreads * Each];
  __shared__ Key warp_best[2][kWarps];
  const Cloud cloud = op.cloud(blockIdx.x);
  Point points[Each];
  float distances[Each];
  uint32_t priorities[Each];
#pragma unroll
  for (int k = 0; k < Each; ++k) {
    int i = lesser<int>(k * kSmallThreads + threadIdx.x, cloud.size - 1);
    Point p = points[k] = Point::at(cloud.points, i);
    all[k * kSmallThreads + threadIdx.x] = {p.x, p.y, p.z, 0};
    distances[k] = cloud.start_distance(p);
    priorities[k] = cloud.priority(i);
  }
  __syncthreads();
  for (int done = 0, pick = 0; done < cloud.samples; ++done) {
    if (threadIdx.x == 0) cloud.out[done] = pick;
    Point centre = xyz(all[pick]);
    Key best = 0;
#pragma unroll
    for (int k = 0; k < Each; ++k) {
      distances[k] = fminf(distances[k], (points[k] - centre).norm2());
      best = greater(best, key_of(distances[k], priorities[k]));
    }
    best = warp_max(best);
    if (lane() == 0) warp_best[done & 1][warp()] = best;
    __syncthreads();
    const Key* bests = warp_best[done & 1];
    pick = cloud.index_of(uint32_t(greater(greater(bests[0], bests[1]), greater(bests[2], bests[3]))));
  }
}

constexpr int kThreads = 1024;
constexpr int kGroups = 4, kRanked = 32 * kGroups;
// A post is a warp's three greatest keys, and then a bound on all its others.
constexpr int kPostSize = 4, kMaxPosts = kThreads / kPostSize;

struct Team {
  int blocks, posts_per_block;
  float4* points;  // shuffled; w is the distance to the nearest pick
  uint32_t* priorities;
  Key* boards;  // where the blocks post their keys: two for each cloud, used in turn, zeroed

  PCDET_HD int board_size() const { return blocks * posts_per_block * kPostSize; }
};

struct TopTwo {
  Key first = 0, second = 0;

  PCDET_DEVICE void add(Key key) {
    second = greater(second, lesser(first, key)), first = greater(first, key);
  }
};

struct Round {
  Key firsts[kThreads], seconds[kThreads], bounds[kThreads / 32], candidates[kThreads], keys[kRanked + 1];
  float4 ranked[kRanked], picks[kRanked];
  unsigned too_close[kRanked][kGroups];  // for each ranked point, the earlier ones that would move it down
  int candidate_count, pick_count;
};

// A block's part of the cloud. Each thread keeps its first point in registers.
class Share {
 public:
  PCDET_DEVICE Share(const Cloud& cloud, const Team& team, int member) {
    int each = ceil_div(cloud.size, team.blocks), begin = lesser(each * member, cloud.size);
    size = lesser(each, cloud.size - begin);
    points_ = team.points + cloud.begin + begin, priorities_ = team.priorities + cloud.begin + begin;
    for (int i = threadIdx.x; i < size; i += kThreads) {
      // Neighbours in a sweep are about equally far, and would crowd one post. Multiplying by a prime above
      // any cloud's size permutes them. This one is near 2^32 divided by the golden ratio.
      constexpr uint64_t kPrime = 2654435761;
      static_assert(kPrime > kMaxSize);
      int index = (begin + i) * kPrime % cloud.size;
      Point p = Point::at(cloud.points, index);
      float4 point = {p.x, p.y, p.z, cloud.start_distance(p)};
      if (i < kThreads) own_ = point, own_priority_ = cloud.priority(index);
      else points_[i] = point, priorities_[i] = cloud.priority(index);
    }
  }

  PCDET_DEVICE void apply_picks(Round& round) {
    if (threadIdx.x >= size) return;
    TopTwo top;
    own_.w = lowered(own_, round);
    top.add(key_of(own_.w, own_priority_));
    for (int i = threadIdx.x + kThreads; i < size; i += kThreads) {
      uint32_t priority = priorities_[i];
      float4 point = points_[i];
      float distance = lowered(point, round);
      if (distance < point.w) points_[i].w = distance;
      top.add(key_of(distance, priority));
    }
    round.firsts[threadIdx.x] = top.first, round.seconds[threadIdx.x] = top.second;
  }

  int size;

 private:
  // Past `pick_count` are picks of earlier rounds, which change nothing.
  static PCDET_DEVICE float lowered(float4 point, const Round& round) {
    constexpr int kStride = 4;
    float distance = point.w;
#pragma unroll 2
    for (int i = 0; i < round.pick_count; i += kStride) {
#pragma unroll
      for (int k = 0; k < kStride; ++k)
        distance = fminf(distance, (xyz(point) - xyz(round.picks[i + k])).norm2());
    }
    return distance;
  }

  float4 *points_, own_ = {};
  uint32_t *priorities_, own_priority_ = 0;
};

// Posts the block's keys, and returns one posted key of the team to each thread. A key's spare top bit tells
// it from the one posted two rounds before, so a single word is both the message and the signal.
PCDET_DEVICE Key exchange(const Team& team, int member, int turn, const Round& round, int threads_in_use) {
  constexpr Key kStampBit = Key(1) << 63;
  volatile Key* board =
      team.boards + (int64_t(blockIdx.x / team.blocks) * 2 + (turn & 1)) * team.board_size();
  Key stamp = turn & 2 ? 0 : kStampBit;
  if (warp() < team.posts_per_block) {
    TopTwo top;
    for (int i = threadIdx.x; i < threads_in_use; i += 32 * team.posts_per_block) {
      top.add(round.firsts[i]);
      top.second = greater(top.second, round.seconds[i]);
    }
    Key posted = 0;
#pragma unroll
    for (int k = 0; k < kPostSize; ++k) {
      Key best = warp_max(k < kPostSize - 1 ? top.first : greater(top.first, top.second));
      if (best == top.first) top.first = 0;
      if (lane() == k) posted = best;
    }
    if (lane() < kPostSize)
      board[(member * team.posts_per_block + warp()) * kPostSize + lane()] = posted | stamp;
  }
  __syncthreads();  // polling any sooner would only slow the posts down
  Key key = stamp;
  do {
    if (threadIdx.x < team.board_size()) key = board[threadIdx.x];
  } while (ballot((key & kStampBit) != stamp));
  return key & ~kStampBit;
}

// Lists the posted keys that beat every bound, and returns the greatest bound.
PCDET_DEVICE Key list_candidates(Round& round, Key key) {
  Key floor = warp_max(threadIdx.x % kPostSize == kPostSize - 1 ? key : 0);
  if (lane() == 0) round.bounds[warp()] = floor;
  __syncthreads();
  floor = greater(warp_max(round.bounds[lane()]), key_of(0, ~0u));
  if (key > floor) round.candidates[atomicAdd(&round.candidate_count, 1)] = key;
  __syncthreads();
  return floor;
}

PCDET_DEVICE void rank_candidates(const Cloud& cloud, Round& round, int count) {
  constexpr int kShare = 4;  // threads for each candidate
  for (int i = threadIdx.x / kShare; i - lane() / kShare < count; i += kThreads / kShare) {
    Key key = round.candidates[lesser(i, count - 1)];
    Point p = Point::at(cloud.points, cloud.index_of(uint32_t(key)));
    int rank = 0;
#pragma unroll 8
    for (int j = threadIdx.x % kShare; j < count; j += kShare) rank += round.candidates[j] > key;
    for (int step = 1; step < kShare; step *= 2) rank += __shfl_xor_sync(kAllLanes, rank, step);
    if (i >= count || threadIdx.x % kShare) continue;
    if (rank <= kRanked) round.keys[rank] = key;
    if (rank < kRanked) round.ranked[rank] = {p.x, p.y, p.z, distance_of(key)};
  }
}

PCDET_DEVICE void find_too_close(Round& round, int count) {
#pragma unroll
  for (int g = 0; g < kGroups; ++g) {
    int i = 32 * g + warp();
    if (i >= count) break;
    float4 p = round.ranked[i];
#pragma unroll
    for (int h = 0; h <= g; ++h) {
      int j = 32 * h + lane();
      unsigned mask = ballot(((xyz(p) - xyz(round.ranked[lesser(j, i)])).norm2() < p.w) & (j < i));
      if (lane() == 0) round.too_close[i][h] = mask;
    }
  }
}

// Run by one warp. No point outside the ranking has a key above `floor`.
PCDET_DEVICE void choose_picks(const Cloud& cloud, Round& round, int count, Key floor, int done,
                               bool report) {
  unsigned kept[kGroups] = {};
#pragma unroll
  for (int g = 0; g < kGroups; ++g) {
    if (32 * g >= count) break;
    int i = lesser(32 * g + lane(), count - 1);
    unsigned close[kGroups];
    bool free = 32 * g + lane() < count;
#pragma unroll
    for (int h = 0; h <= g; ++h) close[h] = round.too_close[i][h];
#pragma unroll
    for (int h = 0; h < g; ++h) free &= !(close[h] & kept[h]);
    // Each pass settles at least one more lane, and the greedy choice is the only fixed point.
    for (unsigned before = ~0u; kept[g] != before;) {
      before = kept[g];
      kept[g] = ballot(free && !(close[g] & before));
    }
    float4 p = round.ranked[i];
    float distance = p.w;
#pragma unroll
    for (int h = 0; h <= g; ++h)
      for (unsigned left = close[h] & kept[h]; left; left &= left - 1)
        distance = fminf(distance, (xyz(p) - xyz(round.ranked[32 * h + first_lane(left)])).norm2());
    if (distance < p.w) floor = greater(floor, key_of(distance, uint32_t(round.keys[i])));
  }
  floor = warp_max(floor);
  int picks = 0;
#pragma unroll
  for (int g = 0; g < kGroups; ++g) {
    int i = 32 * g + lane();
    bool picked = has_own_lane(kept[g]) && round.keys[i] > floor;
    unsigned mask = ballot(picked);
    int slot = picks + lanes_before(mask);
    if (picked) round.picks[slot] = round.ranked[i];
    if (picked && report && slot < cloud.samples - done)
      cloud.out[done + slot] = cloud.first_index + cloud.index_of(uint32_t(round.keys[i]));
    picks += __popc(mask);
  }
  if (lane() == 0) round.pick_count = picks, round.candidate_count = 0;
}

__global__ void __launch_bounds__(kThreads) sample_large(const Sampling op, const Team team) {
  __shared__ Round round;
  const Cloud cloud = op.cloud(blockIdx.x / team.blocks);
  int member = blockIdx.x % team.blocks, done = 0;
  if (cloud.size > 0 && cloud.samples > 1) {
    Share share(cloud, team, member);
    Point start = Point::at(cloud.points, 0);
    if (threadIdx.x < kRanked) round.picks[threadIdx.x] = {start.x, start.y, start.z, 0};
    if (threadIdx.x == 0) round.pick_count = 1, round.candidate_count = 0;
    if (threadIdx.x == 0 && member == 0) cloud.out[0] = cloud.first_index;
    __syncthreads();

    for (int turn = 0;; ++turn) {
      done += round.pick_count;
      if (done >= cloud.samples) break;
      share.apply_picks(round);
      __syncthreads();
      Key key = exchange(team, member, turn, round, lesser(share.size, kThreads));
      Key floor = list_candidates(round, key);
      int count = round.candidate_count;
      if (count == 0) break;
      rank_candidates(cloud, round, count);
      __syncthreads();
      if (count > kRanked) count = kRanked, floor = round.keys[kRanked];
      find_too_close(round, count);
      __syncthreads();
      if (warp() == 0) choose_picks(cloud, round, count, floor, done, member == 0);
      __syncthreads();
    }
  }
  // Once every distance is 0, the first point wins each tie.
  for (int i = done + threadIdx.x; member == 0 && i < cloud.samples; i += kThreads)
    cloud.out[i] = cloud.first_index;
}

}  // namespace

template <>
void run(Device& device, const Sampling& op) {
  if (!op.sizes && op.size <= 4 * kSmallThreads)
    return launch(device, sample_small<4>, {op.clouds, kSmallThreads}, op);
  if (!op.sizes && op.size <= 8 * kSmallThreads)
    return launch(device, sample_small<8>, {op.clouds, kSmallThreads}, op);
  if (op.clouds == 0) return;
  constexpr int kLeastShare = 256;  // points for each block
  int64_t total = op.sizes ? op.size : int64_t(op.clouds) * op.size;
  Team team{1, 0, device.scratch<float4>(total), device.scratch<uint32_t>(total), nullptr};
  Limits limit = limits(device);
  int most = lesser(lesser(limit.processors / op.clouds, op.size / kLeastShare), kMaxPosts);
  while (limit.cooperative && 2 * team.blocks <= most) team.blocks *= 2;
  for (;; team.blocks /= 2) {
    team.posts_per_block = lesser(kMaxPosts / team.blocks, kThreads / 32);
    int64_t keys = int64_t(2) * op.clouds * team.board_size();
    team.boards = device.scratch<Key>(keys);
    fill(device, team.boards, 0, keys * sizeof(Key));
    if (team.blocks == 1) return launch(device, sample_large, {op.clouds, kThreads}, op, team);
    if (launch_together(device, sample_large, {op.clouds * team.blocks, kThreads}, op, team)) return;
  }
}

}  // namespace pcdet::cuda
