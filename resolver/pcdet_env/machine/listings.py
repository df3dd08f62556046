"""Finds the cards in pasted text: each form in which a program lists them, for any number of nodes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pcdet_env.base.errors import UserError
from pcdet_env.machine.names import is_gpu_name
from pcdet_env.model.arch import Arch, match_arch

DRIVER = r"[1-9]\d\d\.\d{1,3}(?:\.\d{1,3})?"
_BUS_ID = r"[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:"
# None matches a MIG slice or a process. Runs of spaces are single spaces by now.
_FORMS = {
    # |   0  Tesla V100-SXM2...  Off  | 00000000:00:1E.0 Off |                    0 |
    "table": r"\| ?(?P<index>\d+) (?P<name>[^|]{1,200}?)(?: (?:On|Off|WDDM|TCC|MCDM|N/A|ERR!))? ?\| ?"
    + _BUS_ID,
    # GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-5d5ba0d6-...), and in mmcv's report GPU 0,1: Tesla T4
    "-L": r"\bGPU (?P<index>\d{1,3}(?:,\d+){0,99}): ?(?P<name>.{0,200}?)"
    r"(?= ?\(UUID| GPU \d+:| Nvidia driver|$)",
    # Product Name : Tesla T4. On a vGPU, the licence has such a line too.
    "-q": r"\bProduct Name ?: ?(?!.{0,40}(?:Virtual|vGaming|vComputeServer|Cloud Gaming))(?P<name>.{0,200})",
    "-q -x": r"<product_name> ?(?P<name>[^<]{0,200})",
    # [0] NVIDIA GeForce RTX 3090 | 45°C, 0 %
    "gpustat": r"\[(?P<index>\d+)\] (?P<name>[^|]{1,200}?) ?\| ?[\d?]+ ?.C\b",
    # 01:00.0 VGA compatible controller: NVIDIA Corporation GA102 [GeForce RTX 3090] (rev a1)
    "lspci": r"(?:VGA compatible|3D) controller(?: \[\w+\])?: NVIDIA (?:Corporation )?"
    r"(?:\w+ \[(?!10de))?(?P<name>[^][]{1,200})",
    "deviceQuery": r'\bDevice (?P<index>\d+): "(?P<name>[^"]{1,200})"',
    "torch": r"DeviceProperties\(name='(?P<name>[^']{0,200})', major=(?P<major>\d\d?), minor=(?P<minor>\d)",
    # Gres=gpu:a100:4
    "slurm": r"\bgpu:(?P<name>[A-Za-z0-9][\w.-]{0,200}):\d+",
}
_PATTERNS = {form: re.compile(pattern) for form, pattern in _FORMS.items()}
# What only a card's line holds. If no form reads such a line, it is damaged or the card did not answer.
_SIGN_OF_A_CARD = re.compile(rf"\| ?{_BUS_ID}|\(UUID: GPU-|Unable to determine the device handle|GPU is lost")
# Before a line: the quotation marks of a mail, or the node's name from pdsh, clush or `srun -l`.
_PREFIX = re.compile(r"^[> ]*(?:[\w.-]+: (?=\S))?")
_CSV_TITLE = re.compile(
    r"(?P<name>(?:gpu.)?name|gpu|model)|driver(?:.version)?|(?P<arch>compute.cap\w*)", re.I
)
_CSV_NAME = re.compile(
    r"(?:NVIDIA(?!-)|Tesla|GeForce|Quadro|TITAN|GRID|Graphics|RTX|[A-Z]{1,2}\d{1,3}\b)[^|:]*"
)
_CSV_VALUE = re.compile(
    rf"GPU-[\w-]+|{_BUS_ID}.*|[\d.]*(?: (?:MiB|W|%))?|P1?\d|\[.*\]"
)  # P4 is a power state
_BRANDED_NAME = re.compile(r"(?:NVIDIA|Tesla|GeForce|Quadro|GRID) (?!(?i:driver|cuda|unix))\S*(?: \S+){0,4}")
# It has a digit, and is neither a host's name, a prompt, a label nor a sentence.
_LIKE_A_NAME = re.compile(r"(?=.*\d)(?![a-z0-9.-]*\Z)[^ $#`:=<]+(?: [^ $#`:=<]+){0,5}")
_QUERY = re.compile(r"--query-gpu[= ]([\w.,]+)")
_CAPABILITY = re.compile(r"1?\d\.\d")


@dataclass(frozen=True)
class Card:
    line: int
    form: str
    name: str
    arch: Arch | None = None
    index: int | None = None
    driver: str | None = None


def _labelled(number: int, line: str) -> Iterator[Card]:
    for form, pattern in _PATTERNS.items():
        for match in pattern.finditer(line):
            fields = match.groupdict()
            arch = Arch(int(fields["major"]), int(fields["minor"])) if "major" in fields else None
            for index in fields.get("index", "").split(","):
                yield Card(number, form, match["name"].strip(), arch, int(index[:9]) if index else None)


def _capability(cells: list[str]) -> Arch | None:
    return next((match_arch(cell) for cell in cells if _CAPABILITY.fullmatch(cell)), None)


def _driver(cells: list[str]) -> str | None:
    return next((cell for cell in cells if re.fullmatch(DRIVER, cell)), None)


def _column(kind: str, header: list[str], cells: list[str]) -> list[str]:
    titles = (_CSV_TITLE.fullmatch(title) for title in header)
    return [
        cell
        for title, cell in zip(titles, cells, strict=False)
        if title and (title.lastgroup or "driver") == kind
    ]


def _under_header(number: int, header: list[str], cells: list[str]) -> Card | None:
    names, archs, drivers = (_column(kind, header, cells) for kind in ("name", "arch", "driver"))
    name, arch, driver = "".join(names[:1]), _capability(archs), _driver(drivers)
    # A single column has no shape by which to tell a row from the prose after it.
    is_row = len(cells) == len(header) > 1 and not cells[-1].endswith((":", ".", "?"))
    is_misplaced = _driver([name]) or ": " in name or not name.strip("-: ")  # other output, or a rule
    if any(cell.lower() in ("total", "sum") for cell in cells):  # a spreadsheet's last row
        return None
    if arch or (not is_misplaced and (is_row or driver)):
        return Card(number, ",".join(header), name, arch, driver=driver)
    return None


def _without_header(number: int, cells: list[str]) -> Iterator[Card]:
    # 0, GPU-5d5ba0d6, NVIDIA H100 80GB HBM3, 550.54.15, 9.0: any columns in any order.
    words = [cell for cell in cells if not _CSV_VALUE.fullmatch(cell)]
    name = next(filter(_CSV_NAME.fullmatch, words), "")
    arch, driver = _capability(cells), _driver(cells)
    has_values = arch or driver or any(re.fullmatch(r"GPU-[\w-]+|\d+ MiB", cell) for cell in cells)
    # Whatever stands beside such values is a name, even a damaged one.
    other = next(filter(_LIKE_A_NAME.fullmatch, words), "")
    is_nameless = driver and len(cells) > 1 and not any(map(_CSV_TITLE.fullmatch, cells))
    if (has_values and (name or other)) or is_nameless:
        yield Card(number, "csv", name or other or "".join(words[:1]), arch, driver=driver)
    elif name and (is_gpu_name(name) or (_BRANDED_NAME.fullmatch(name) and re.search(r"\d|Device", name))):
        yield from (Card(number, "name", word) for word in words if word == name or is_gpu_name(word))


def _is_header(cells: list[str]) -> bool:
    has_values = _driver(cells) or any(map(_CSV_NAME.fullmatch, cells))
    return any(map(_CSV_TITLE.fullmatch, cells)) and not has_values


def _rows(number: int, line: str, header: list[str]) -> Iterator[Card]:
    """Reads a line of CSV, and leaves in `header` the columns that the next line may have."""
    cells = [" ".join(cell.replace('"', "").split()) for cell in re.split("[,;\t|]", _PREFIX.sub("", line))]
    if query := _QUERY.search(line):
        header[:] = query[1].split(",")
    elif _is_header(cells):
        header[:] = cells
    elif card := _under_header(number, header, cells):
        yield card
    elif cards := list(_without_header(number, cells)):
        yield from cards
        if cells == [cards[0].name]:
            header[:] = ["name"]
    elif header == ["name"] and len(cells) == 1 and _LIKE_A_NAME.fullmatch(cells[0]):
        yield Card(number, "name", cells[0])
    elif any(cell.strip("-: ") for cell in cells):
        header.clear()


def cards_in(text: str) -> Iterator[Card]:
    header: list[str] = []
    for number, raw in enumerate(text.splitlines(), 1):
        line = " ".join(raw.split())
        if cards := list(_labelled(number, line)):
            header.clear()
            yield from cards
        elif _SIGN_OF_A_CARD.search(line):
            yield Card(number, "damaged", line)
        else:
            yield from _rows(number, raw, header)


def listings(cards: list[Card]) -> list[list[Card]]:
    """Groups the cards by the run of the program that printed them."""
    found: list[list[Card]] = []
    for card in cards:
        if card.form == "damaged":
            raise UserError(
                f"Line {card.line} is about a card, but does not name it: {card.name[:100]!r}. "
                "Correct or delete the line, or name all the cards with --gpu."
            )
        last = found[-1][-1] if found else None
        starts_again = last and last.index is not None and (card.index or 0) <= last.index
        if last and last.form == card.form and not starts_again:
            found[-1].append(card)
        else:
            found.append([card])
    return found
