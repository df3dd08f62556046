#include "cuda/launch.cuh"
#include "ops/checks.h"

namespace pcdet::cuda {

PCDET_ELEMENTWISE(CheckCounts, 32)
PCDET_ELEMENTWISE(CheckFrameIndices)
PCDET_ELEMENTWISE(CheckIndices)
PCDET_ELEMENTWISE(CheckIntervals)

}  // namespace pcdet::cuda
