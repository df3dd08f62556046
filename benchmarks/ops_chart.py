"""Draws docs/ops-speed.svg from the table of workloads in docs/ops-speed.md."""

import math
import re
import statistics
from collections import defaultdict
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
ROW = re.compile(r"^\| ([^|]+) \| [^|]+ \| ([\d.]+) \| ([\d.]+) \| [\d.]+ \|$", re.MULTILINE)
LEFT, DECADE, TOP, LINE = 250, 160, 50, 20


def x_of(speed_up: float) -> float:
    return round(LEFT + DECADE * math.log10(speed_up), 1)


def main() -> None:
    speed_ups = defaultdict(list)
    for operator, theirs, ours in ROW.findall((DOCS / "ops-speed.md").read_text(encoding="utf-8")):
        speed_ups[operator].append(float(theirs) / float(ours))
    width, bottom = x_of(1000) + 30, TOP + LINE * len(speed_ups)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 24}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="22" font-size="14" font-weight="bold">'
        "Speed-up over OpenPCDet's kernels on an H100, one dot for each workload</text>",
    ]
    for tick in (1, 3, 10, 30, 100, 300, 1000):
        parts.append(
            f'<path d="M{x_of(tick)} {TOP - 12}V{bottom - 4}" stroke="{"#555" if tick == 1 else "#ddd"}"/>'
        )
        parts.append(f'<text x="{x_of(tick)}" y="{bottom + 12}" text-anchor="middle">{tick}x</text>')
    ranked = sorted(speed_ups.items(), key=lambda item: -statistics.geometric_mean(item[1]))
    for line, (operator, values) in enumerate(ranked):
        y = TOP + LINE * line
        parts.append(f'<text x="{LEFT - 20}" y="{y + 4}" text-anchor="end">{operator}</text>')
        parts.append(f'<path d="M{LEFT} {y}H{x_of(max(values))}" stroke="#b9d0e8" stroke-width="2"/>')
        parts += [f'<circle cx="{x_of(value)}" cy="{y}" r="4" fill="#1f5fa8"/>' for value in values]
    (DOCS / "ops-speed.svg").write_text("\n".join([*parts, "</svg>\n"]), encoding="utf-8")


if __name__ == "__main__":
    main()
