"""The CPU code's threads."""

import threading
from functools import partial
from pathlib import Path

import pytest
import torch
from scenes import OPERATORS, counts, example

import pcdet_ops as ops
from pcdet_ops.compat import pointnet2_batch_cuda
from pcdet_ops.wrappers import pointnet2_stack

LARGE = {"n": 12_000, "m": 1500, "c": 64}  # enough work for threads to start


@pytest.fixture(autouse=True)
def same_thread_count_afterwards():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


def assert_threads_change_nothing(operator, *arguments):
    results = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(operator(*arguments))
    torch.testing.assert_close(*results, atol=0, rtol=0)


@pytest.mark.parametrize("name", OPERATORS)
def test_the_thread_count_changes_no_result(name):
    assert_threads_change_nothing(getattr(ops, name), *example(name, **LARGE))


def test_nor_does_it_change_vector_pooling():
    xyz, queries, features = torch.randn(3000, 3), torch.randn(4500, 3), torch.randn(3000, 4)
    sizes, query_sizes, centres = counts(1000, 2000), counts(300, 4200), queries[:, None] + torch.randn(8, 3)
    pooling = xyz, sizes, features, queries, query_sizes, 2, 2, 2, 0.3, 2, True
    assert_threads_change_nothing(pointnet2_stack.vector_pool_with_voxel_query_op, *pooling)
    search = xyz, sizes, queries, centres, query_sizes, 0.3, -1, 0, 1, 8, 1.0
    assert_threads_change_nothing(pointnet2_stack.three_nn_for_vector_pool_by_two_step, *search)


def threads_started_by(work):
    """The operators release Python's lock, so another thread can watch them."""
    seen, finished = set(), threading.Event()

    def thread_ids():
        return set(Path("/proc/self/task").iterdir())

    def watch():
        while not finished.wait(0.001):
            seen.update(thread_ids())

    watcher = threading.Thread(target=watch)
    watcher.start()
    before = thread_ids()
    work()
    finished.set()
    watcher.join()
    return len(seen - before)


@pytest.mark.parametrize("threads", [1, 3])
def test_torchs_thread_count_is_obeyed(threads):
    clouds, unused, out = torch.randn(24, 20_000, 3), torch.empty(24, 20_000), torch.empty(24, 2000).int()
    torch.set_num_threads(threads)
    sample = partial(
        pointnet2_batch_cuda.farthest_point_sampling_wrapper, 24, 20_000, 2000, clouds, unused, out
    )
    sample()  # torch starts threads of its own when it is first asked for their number
    # On a busy machine the watcher may miss a thread, but it never sees one too many.
    assert max(threads_started_by(sample) for _ in range(3)) == threads - 1


def test_threads_work_in_a_worker_forked_after_they_were_used():
    boxes = example("boxes_iou_bev", m=1000)

    def checksum(_):
        torch.set_num_threads(3)
        return float(ops.boxes_iou_bev(*boxes).numpy().sum())

    expected = checksum(0)
    loader = torch.utils.data.DataLoader(
        [0], num_workers=1, collate_fn=checksum, multiprocessing_context="fork", timeout=60
    )
    assert list(loader) == [expected]
