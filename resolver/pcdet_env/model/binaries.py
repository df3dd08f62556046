"""Reads what a shared library holds and needs, without loading it and with no CUDA tool."""

# pyelftools has no annotations.
# mypy: allow-untyped-calls

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from pcdet_env.base.errors import UserError
from pcdet_env.model.arch import Arch

# nvcc embeds one fatbin for each source file: a header, then an entry for each cubin or PTX text.
# NVIDIA does not document the entries; the tests compare this reading with cuobjdump's.
_FATBIN_MAGIC = struct.pack("<I", 0xBA55ED50)
_FATBIN = struct.Struct("<6xHQ")  # header size, size of the entries
_ENTRY = struct.Struct("<H2xIQ12xI")  # kind, header size, payload size, arch (86 for 8.6)
_PTX, _CUBIN = 1, 2
_SYMBOL = struct.Struct("<IBxH16x")  # Elf64_Sym: name, binding and type, section
_STB_GLOBAL = 1


@dataclass(frozen=True)
class DeviceCode:
    """Both ascend, and both are empty in a library without CUDA."""

    cubins: tuple[Arch, ...]
    ptx: tuple[Arch, ...]


@dataclass(frozen=True)
class Linkage:
    needed: tuple[str, ...]
    """The libraries that it names."""
    imports: frozenset[str]
    """The symbols that something else must define for it to load; weak ones are left out."""
    exports: frozenset[str]


@contextmanager
def _open_elf(path: Path) -> Iterator[tuple[ELFFile, mmap.mmap]]:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield ELFFile(file), data
    except (ELFError, ValueError, OverflowError, struct.error) as error:
        raise UserError(
            f"{path} is damaged or is no ELF binary ({error}). Reinstall or rebuild it."
        ) from None


def _fatbin_entries(data: mmap.mmap, start: int, end: int) -> Iterator[tuple[int, int]]:
    # The linker may pad between fatbins, so each is searched for; payloads are jumped over, never read.
    while (start := data.find(_FATBIN_MAGIC, start, end)) >= 0:
        header_size, size = _FATBIN.unpack_from(data, start)
        entry = start + max(header_size, _FATBIN.size)
        start = entry + size
        while entry < start:
            kind, header_size, payload_size, arch = _ENTRY.unpack_from(data, entry)
            if header_size < _ENTRY.size:
                raise ValueError("a fatbin entry is cut short")
            yield kind, arch
            entry += header_size + payload_size


def device_code(path: Path) -> DeviceCode:
    """The archs of the cubins and of the PTX in a shared library, executable or object file."""
    with _open_elf(path) as (elf, data):
        section = elf.get_section_by_name(".nv_fatbin")
        if section is None:
            return DeviceCode((), ())
        start = section["sh_offset"]
        entries = sorted(set(_fatbin_entries(data, start, start + section["sh_size"])))
    cubins = tuple(Arch(*divmod(number, 10)) for kind, number in entries if kind == _CUBIN)
    ptx = tuple(Arch(*divmod(number, 10)) for kind, number in entries if kind == _PTX)
    return DeviceCode(cubins, ptx)


def linkage(path: Path) -> Linkage:
    """What the dynamic loader sees of a 64-bit shared library."""
    needed, imports, exports = [], set(), set()
    with _open_elf(path) as (elf, _):
        for dynamic in elf.iter_sections("SHT_DYNAMIC"):
            needed += [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")]
        for table in elf.iter_sections("SHT_DYNSYM"):
            names = elf.get_section(table["sh_link"]).data().decode("latin-1")
            # pyelftools takes seconds to parse libtorch's symbols one by one.
            for offset, info, section in _SYMBOL.iter_unpack(table.data()):
                name = names[offset : names.index("\0", offset)]
                if section:
                    exports.add(name)
                elif info >> 4 == _STB_GLOBAL:
                    imports.add(name)
    return Linkage(tuple(needed), frozenset(imports), frozenset(exports))


def dynamic_strings(path: Path) -> bytes:
    """The names of a library's symbols and needs in one piece: a quick way to tell whether to read more."""
    with _open_elf(path) as (elf, _):
        section = elf.get_section_by_name(".dynstr")
        return bytes(section.data()) if section else b""
