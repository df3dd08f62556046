#pragma once

#include "core/points.h"

namespace pcdet {

// Each query's three nearest points in its frame.
struct ThreeNearest {
  const float *queries, *points;
  float* distances;
  int* indices;
  Frames frames;
  bool global_indices;
  bool mark_empty;  // with -1, where a query has no point at all

  PCDET_HD void write(int64_t query, Frame frame, const Nearest& nearest) const {
    bool marked = mark_empty && nearest.distance[0] == INFINITY;
    int first = global_indices ? int(frame.begin) : 0;
    for (int j = 0; j < 3; ++j) {
      distances[3 * query + j] = nearest.distance[j];
      indices[3 * query + j] = marked ? -1 : first + nearest.index[j];
    }
  }
};

// For each of a query's centres, the three nearest points in the query's list.
struct ThreeNearestListed {
  const float *points, *centres;
  int* indices;
  float* distances;
  const int *neighbours, *start_length;
  int point_count, neighbour_count, query_count, centre_count;

  struct List {
    const int* points;
    int length;
  };

  PCDET_HD List list(int64_t query) const {
    int start = load(start_length + 2 * query);
    if (!in_range(start, neighbour_count)) return {neighbours, 0};
    return {neighbours + start, clamp(load(start_length + 2 * query + 1), 0, neighbour_count - start)};
  }

  // An index out of range gives a point that is never near.
  PCDET_HD Point point(int index) const {
    return in_range(index, point_count) ? Point::at(points, index) : Point{NAN, NAN, NAN};
  }

  PCDET_HD void write(int64_t centre, const Nearest& nearest) const {
    int spare = nearest.distance[0] < INFINITY ? nearest.index[0] : -1;  // spare slots repeat the nearest
    for (int j = 0; j < 3; ++j) {
      bool found = nearest.distance[j] < INFINITY;
      distances[3 * centre + j] = found ? nearest.distance[j] : nearest.distance[0];
      indices[3 * centre + j] = found ? nearest.index[j] : spare;
    }
  }
};

}  // namespace pcdet
