"""What the channel holds, without solving."""

import asyncio
import re
from functools import cache

from rattler.exceptions import GatewayError
from rattler.package_streaming import PackageArchive

from pcdet_env.lock import upstream
from pcdet_env.model.arch import Arch, parse_archs
from pcdet_env.model.package import UPSTREAM, Package

# What torch.cuda.get_arch_list() returns, as it lies in the library: "sm_80 sm_86 compute_86".
_ARCH_FLAGS = re.compile(rb"sm_\d\d+[af]?(?: (?:sm|compute)_\d\d+[af]?)+(?=\0)")


def offered(*requests: str) -> list[Package]:
    """The packages that match any of the requests, newest first."""
    try:
        found = asyncio.run(upstream.gateway().query([UPSTREAM], ["linux-64"], requests, recursive=False))
    except GatewayError as error:
        raise upstream.unreadable(error) from None
    records = [record for channel in found for record in channel]
    records.sort(key=lambda record: (record.version, record.build_number, record.file_name), reverse=True)
    return list(map(upstream.from_record, records))


async def _bindings(torch: Package) -> bytes:
    archive = await PackageArchive.from_url(upstream.client(), upstream.download_url(torch))
    async for entry in archive.stream("pkg"):
        if entry.is_file and entry.name.endswith("/libtorch_python.so"):
            return await entry.read()
    return b""


@cache
def torch_archs(torch: Package) -> tuple[Arch, ...]:
    """Read from the package itself, a download of about 30 MB: no metadata records them."""
    try:
        flags = _ARCH_FLAGS.search(asyncio.run(_bindings(torch)))
    except OSError as error:
        raise upstream.unreadable(error) from None
    return parse_archs(flags[0].decode()) if flags else ()
