"""Runs rattler-build on one recipe, offering it nothing but the lock and the packages built before."""

import json
from collections.abc import Iterable
from pathlib import Path

from pcdet_env.base.log import Log, Result, StepFailed
from pcdet_env.base.progress import Advance
from pcdet_env.builder.plan import Step
from pcdet_env.lock.recipes import tool, write_variant
from pcdet_env.model.package import LOCAL, UPSTREAM, Package
from pcdet_env.store.cache import Cache, write_index
from pcdet_env.store.unpacked import unpacked_folder


def write_inputs(
    folder: Path, cache: Cache, step: Step, sources: Path, offered: Iterable[Package]
) -> list[Path]:
    """Writes `variant.yaml` and the channels that a build of this step may use, and returns the channels."""
    write_variant(
        folder / "variant.yaml", step.recipe.variant | {"build_key": step.key, "sources": str(sources)}
    )
    offered = list(offered)
    for channel in (LOCAL, UPSTREAM):
        packages = (package for package in offered if package.channel == channel)
        write_index(folder / channel, packages, files_in=cache.channel(channel))
    return [folder / LOCAL, folder / UPSTREAM]


class RecipeRun:
    """Needs a fresh folder: in a reused one, rattler-build keeps the hash of a package that it replaces."""

    def __init__(
        self, folder: Path, cache: Cache, log: Log, step: Step, sources: Path, offered: list[Package]
    ):
        self._folder, self._log, self._step = folder, log, step
        channels = write_inputs(folder, cache, step, sources, offered)
        self._options = [f"--channel={channel.as_uri()}" for channel in channels]
        self._options += ["--log-style=plain", "--color=never", "--wrap-log-lines=false"]
        cache.claim(cache.root / "ccache")
        for name in ("bin", "home", "tmp"):
            (folder / name).mkdir()
        (folder / "bin" / "patchelf").symlink_to(tool("patchelf"))
        # Nothing of the user's environment reaches a recipe: not CUDA_HOME, PATH or any flag.
        self.env = {
            "PATH": f"{folder / 'bin'}:/usr/bin:/bin",
            "HOME": str(folder / "home"),
            "TMPDIR": str(folder / "tmp"),
            "LANG": "C.UTF-8",
            "RATTLER_CACHE_DIR": str(unpacked_folder().parent),
            "CCACHE_DIR": str(cache.folder("ccache")),
            "CCACHE_UMASK": f"{~cache.mode & 0o777:03o}",
        }

    def build(self, jobs: int, makeflags: str, advance: Advance) -> tuple[Package, Path, Result]:
        output, recipe = self._folder / "out", self._step.recipe
        command: list[str | Path] = [tool("rattler-build"), "build", "-r", recipe.folder, *self._options]
        command += [
            "-m",
            self._folder / "variant.yaml",
            "--output-dir",
            output,
            "--no-build-id",
            "--test=skip",
        ]
        command += ["--env-isolation=none", "--package-format=conda:1", f"--compression-threads={jobs}"]
        # Not as MAKEFLAGS itself, on which a make older than 4.4 would stop.
        env = self.env | {"CPU_COUNT": str(jobs), "JOBSERVER": makeflags}
        result = self._log.run(f"Building {recipe.name}", command, env, self._folder, advance)
        (file,) = output.glob("*/*.conda")
        if self._step.key not in file.name:
            raise StepFailed(
                f"The build string of {recipe.name} must hold ${{{{ build_key }}}}. Correct its recipe."
            )
        record = json.loads(file.with_name("repodata.json").read_bytes())["packages.conda"][file.name]
        return Package.from_json(record | {"channel": LOCAL, "file": file.name}), file, result
