"""Reads what nvidia-smi prints: its table, `-L`, `-q` and CSV queries, alone or pasted together."""

import re

from pcdet_env.base.errors import UserError
from pcdet_env.machine.names import gpu_named
from pcdet_env.model.arch import Arch, match_arch
from pcdet_env.model.machine import Gpu, Machine, is_windows_driver, parse_driver
from pcdet_env.model.version import Version

_LONGEST_LINE = 1000
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_DRIVER = r"[1-9]\d\d\.\d{1,3}(?:\.\d{1,3})?"
# | NVIDIA-SMI 535.103    Driver Version: 537.13    CUDA Version: 12.2 |
# The first number is the program's own and the last may be cuda-compat's. 610 says "KMD Version".
_DRIVER_LABEL = re.compile(rf"(?:Driver|KMD) Version ?: ?({_DRIVER})", re.IGNORECASE)
# None matches a MIG slice or a process.
_NAME_FORMS = (
    # GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-5d5ba0d6-...)
    re.compile(r"\bGPU \d+: (.+?)(?: \(UUID.*)?$"),
    #     Product Name                          : Tesla T4
    re.compile(r"\bProduct Name ?: (.+)"),
    # |   0  Tesla V100-SXM2...  Off  | 00000000:00:1E.0 Off |                    0 |
    re.compile(r"\| ?\d+ ([^|]+?)(?: (?:On|Off|WDDM|TCC|MCDM|N/A|ERR!))? ?\| ?[0-9A-Fa-f]{4,8}:"),
)
_CSV_NAME = re.compile(
    r"(?:NVIDIA(?!-)|Tesla|GeForce|Quadro|TITAN|GRID|Graphics|RTX|[A-Z]{1,2}\d{1,3}\b)[^|:]*"
)
_CSV_TITLE = re.compile(r"(?:gpu.)?name|driver.version|compute.cap", re.IGNORECASE)
_CAPABILITY = re.compile(r"1?\d\.\d")

REBOOT = (
    "The NVIDIA driver was upgraded, but the old kernel module is still loaded "
    "(Driver/library version mismatch). Reboot, then try again."
)


def _capabilities(cells: list[str]) -> list[Arch]:
    return [arch for cell in cells if _CAPABILITY.fullmatch(cell) and (arch := match_arch(cell))]


def _drivers(cells: list[str]) -> list[str]:
    return [cell for cell in cells if re.fullmatch(_DRIVER, cell)]


def _csv_name(row: list[str]) -> str:
    return next(filter(_CSV_NAME.fullmatch, row), "")


def _csv_rows(lines: list[str]) -> list[list[str]]:
    # 0, GPU-5d5ba0d6, NVIDIA H100 80GB HBM3, 550.54.15, 9.0: any columns in any order, header or none.
    rows = [[" ".join(cell.replace('"', "").split()) for cell in re.split("[,;\t]", line)] for line in lines]
    if header := next((row for row in rows if len(row) > 1 and any(map(_CSV_TITLE.fullmatch, row))), None):
        wanted = [number for number, title in enumerate(header) if _CSV_TITLE.fullmatch(title)]
        rows = [[row[number] for number in wanted if number < len(row)] for row in rows]
    return [row for row in rows if _csv_name(row) or (_capabilities(row) and (header or _drivers(row)))]


def _names(lines: list[str], rows: list[list[str]]) -> list[str]:
    """From the form that cuts the fewest names short."""
    forms = [[found[1] for line in lines if (found := form.search(line))] for form in _NAME_FORMS]
    forms.append(list(map(_csv_name, rows)))
    return min(filter(None, forms), key=lambda names: sum(name.endswith("...") for name in names), default=[])


def _gpus(lines: list[str], rows: list[list[str]]) -> list[Gpu]:
    if rows and all(map(_capabilities, rows)):
        return [Gpu(_csv_name(row), _capabilities(row)[0]) for row in rows]
    names = _names(lines, rows)
    # `--query-gpu=compute_cap` alone prints one bare number a card.
    if "compute_cap" in lines and (archs := _capabilities(lines[lines.index("compute_cap") :])):
        return list(map(Gpu, names if len(names) == len(archs) else [""] * len(archs), archs))
    gpus = {name: gpu_named(name) for name in dict.fromkeys(names)}
    return [gpus[name] for name in names]


def _driver(lines: list[str], rows: list[list[str]]) -> Version | None:
    found = [version for line in lines for version in _DRIVER_LABEL.findall(line)]
    found = found or [version for row in rows for version in _drivers(row)]
    # Output of several machines pasted together must run on the oldest.
    return min(map(parse_driver, found), default=None)


def parse_output(text: str, gpus: tuple[Gpu, ...] = ()) -> Machine:
    """`gpus`, if given, stand in for those of the text, whose names may be cut or unknown."""
    raw = [line[:_LONGEST_LINE] for line in _COLOUR.sub("", text).splitlines()]
    lines, rows = [" ".join(line.split()) for line in raw], _csv_rows(raw)
    if not (gpus := gpus or tuple(_gpus(lines, rows))):
        if "version mismatch" in text:
            return Machine(fault=REBOOT)
        if failure := next((line for line in lines if re.search("SMI has failed|NVML:", line)), None):
            return Machine(fault=f"nvidia-smi could not reach the driver: {failure}")
        raise UserError(
            "It lists no GPU. Paste the whole output of `nvidia-smi`, or of "
            "`nvidia-smi --query-gpu=name,driver_version,compute_cap --format=csv`."
        )
    driver = _driver(lines, rows)
    wsl = driver is not None and is_windows_driver(driver)
    return Machine(gpus, driver, wsl=wsl, driver_sees_gpus=True)
