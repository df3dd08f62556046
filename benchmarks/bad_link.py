"""Downloads a locked package through a loopback mirror that stalls, cuts every 20 MB and answers 429.

    bin/pixi run python benchmarks/bad_link.py torch21-cu118 cudatoolkit

The mirror serves the copy in the cache, which is fetched first if need be.
"""

import os
import sys
import tempfile
import time
from itertools import chain, cycle
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "resolver"), str(ROOT / "tests" / "support")]

from loopback import CHANNEL, Server  # noqa: E402

from pcdet_env.lock.lockfile import read_lock  # noqa: E402
from pcdet_env.network.pixi_config import pixi_config  # noqa: E402
from pcdet_env.network.transfer import Watcher  # noqa: E402
from pcdet_env.store.cache import Cache  # noqa: E402
from pcdet_env.store.download import Downloads  # noqa: E402


def main(environment: str, name: str) -> None:
    (package,) = (each for each in read_lock(ROOT / f"envs/{environment}.lock").packages if each.name == name)
    Downloads(Cache.open()).wait([package])
    files = {f"/{package.subdir}/{package.file}": Cache.open().path(package).read_bytes()}
    with Server(files) as mirror, tempfile.TemporaryDirectory() as folder:
        mirror.piece = 20 * 10**6
        busy = (429, {"Retry-After": 2})
        mirror.faults = chain(["cuts", "stalls"], cycle([busy, *["cuts"] * 8, busy, *["cuts"] * 8, "stalls"]))
        settings = Path(folder, "config.toml")
        settings.write_text(f'[mirrors]\n"{CHANNEL}" = ["{mirror.url}"]\n')
        os.environ["PIXI_CONFIG_FILE"] = str(settings)
        pixi_config.cache_clear()
        started = time.monotonic()
        Downloads(Cache(Path(folder)), Watcher(print)).wait([package])
        seconds, twice = time.monotonic() - started, mirror.sent / package.size - 1
        print(f"{package.size} bytes in {len(mirror.requests)} requests and {seconds:.0f} s")
        print(f"Sent twice: {twice:.2%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
