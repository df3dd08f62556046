"""Packages arrive over a bad link, and nothing that has arrived is fetched again."""

import random
from concurrent.futures import CancelledError, ThreadPoolExecutor
from email.utils import formatdate
from itertools import chain, cycle, repeat
from time import time
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from loopback import CHANNEL, sha256

from pcdet_env.base.errors import UserError
from pcdet_env.model.package import Package
from pcdet_env.network.transfer import Watcher
from pcdet_env.store.cache import Cache
from pcdet_env.store.download import Downloads, partial_of

DATA = random.Random(0).randbytes(200_000)
PACKAGE = Package("big", "1", "0", 0, "conda-forge", "linux-64", "big-1-0.conda", sha256(DATA), len(DATA))
FILES = {"/linux-64/big-1-0.conda": DATA}


@pytest.fixture
def mirror(serve, home):
    server = serve(FILES)
    home(".pixi/config.toml", f'[mirrors]\n"{CHANNEL}" = ["{server.url}"]')
    return server


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path)


def fetch(cache, watcher=None):
    Downloads(cache, watcher).wait([PACKAGE])
    assert cache.path(PACKAGE).read_bytes() == DATA
    assert not list(cache.root.glob("downloads/*/*.partial"))


def test_stalls_cuts_and_refusals_cost_no_byte_twice(mirror, cache, impatient):
    mirror.faults = chain(["stalls"], cycle([(429, {}), "cuts", (503, {}), "cuts"]))
    said = []
    fetch(cache, Watcher(said.append))
    assert mirror.sent == len(DATA)
    assert "big-1-0.conda: the connection stalled" in said[0]


def test_a_trickle_is_a_stall(mirror, cache, impatient):
    mirror.faults = iter(["trickles"])
    fetch(cache)


@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from(["cuts", (429, {}), (502, {})]), max_size=4),
    st.integers(0, 250_000),
    st.booleans(),
)
def test_any_few_faults_after_any_leftover(mirror, cache, faults, leftover, knows_ranges):
    cache.make_room(PACKAGE).unlink(missing_ok=True)
    partial_of(cache.path(PACKAGE)).write_bytes((DATA * 2)[:leftover])
    mirror.faults, mirror.knows_ranges = iter(faults), knows_ranges
    fetch(cache)


@pytest.mark.parametrize("as_date", [False, True])
def test_it_waits_as_long_as_the_server_asks(mirror, cache, as_date):
    mirror.faults = iter([(429, {"Retry-After": formatdate(time() + 300, usegmt=True) if as_date else 300})])
    waits = []
    fetch(cache, Watcher(stop=SimpleNamespace(wait=waits.append)))  # notes each wait in the place of waiting
    assert 240 < max(waits) <= 300


def test_a_wait_of_hours_is_refused_at_once(mirror, cache):
    mirror.faults = repeat((429, {"Retry-After": 7200}))
    with pytest.raises(UserError, match=r"429 Too Many Requests.*wait 120 minutes"):
        fetch(cache)
    assert len(mirror.requests) == 1


@pytest.mark.parametrize("then", [(500, {}), (404, {}), (401, {}), "login page"])
def test_a_rerun_goes_on_where_the_last_run_gave_up(mirror, cache, then):
    mirror.faults = chain(["cuts"] * 3, repeat(then))
    with pytest.raises(UserError, match=f"big-1-0.conda could not be downloaded:\n  {mirror.address}: "):
        fetch(cache)
    assert partial_of(cache.path(PACKAGE)) in cache.ledger.paths()
    mirror.faults = iter(())
    fetch(cache)
    assert mirror.sent == len(DATA)


def test_a_damaged_start_is_fetched_again(mirror, cache):
    partial_of(cache.make_room(PACKAGE)).write_bytes(b"junk")
    fetch(cache)


@pytest.mark.parametrize(("fault", "message"), [("cuts", "broke off"), ("alters", "sha256")])
def test_a_hopeless_server_is_given_up(mirror, cache, fault, message):
    mirror.faults, mirror.knows_ranges = repeat(fault), False
    with pytest.raises(UserError, match=message):
        fetch(cache)
    assert not cache.path(PACKAGE).exists()


def test_the_next_mirror_sends_only_the_rest(serve, home, cache, dead_address):
    first, second = serve(FILES), serve(FILES)
    first.faults = chain(["cuts"], repeat((503, {})))
    home(
        ".pixi/config.toml",
        f'[mirrors]\n"{CHANNEL}" = ["http://{dead_address}", "{first.url}", "{second.url}"]',
    )
    fetch(cache)
    assert first.sent + second.sent == len(DATA) > second.sent


def test_runs_that_share_a_cache_fetch_a_file_once(mirror, cache):
    mirror.faults = repeat("cuts")
    with ThreadPoolExecutor() as pool:
        list(pool.map(fetch, [cache] * 3))
    assert mirror.sent == len(DATA)


def test_closing_ends_a_wait(mirror, cache):
    mirror.faults = repeat((429, {"Retry-After": 500}))
    downloads = Downloads(cache, Watcher(lambda _: downloads.close()))
    with pytest.raises(CancelledError):
        downloads.wait([PACKAGE])
