"""Prints the chart of docs/performance.md, from the ratios in two of its tables."""

import itertools
import math
from html import escape
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
SECTIONS = {"Models": "Whole models, f32", "Fusion": "Fused graphs"}
TICKS = (1, 2, 4, 8, 16)
LEFT, DOUBLING, ROW = 290, 105, 19


def ratios(section: str) -> list[tuple[str, float]]:
    lines = PAGE.read_text().partition(f"\n## {section}\n")[2].splitlines()
    lines = list(itertools.dropwhile(lambda line: not line.startswith("|"), lines))
    table = itertools.takewhile(lambda line: line.startswith("|"), lines)
    header, _, *rows = ([cell.strip(" *") for cell in line.split("|")[1:]] for line in table)
    return [(row[0], float(row[header.index("Ratio")].rstrip("\u00d7"))) for row in rows]


def x_of(ratio: float) -> float:
    return round(LEFT + DOUBLING * math.log2(ratio), 1)


def label(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y}" {style}>{escape(words)}</text>'


def bar(y: int, name: str, ratio: float) -> list[str]:
    is_mean = name == "Geometric mean"
    style = 'font-weight="bold"' if is_mean else ""
    start, end = sorted([LEFT, x_of(ratio)])
    colour = "#17457f" if is_mean else "#5b9be6"
    return [
        label(LEFT - 20, y, name, f'text-anchor="end" {style}'),
        f'<rect x="{start}" y="{y - 11}" width="{end - start:.1f}" height="14" fill="{colour}"/>',
        label(end + 5, y, f"{ratio:.3g}\u00d7", style),
    ]


def chart() -> str:
    parts, y = [], 50
    for section, title in SECTIONS.items():
        parts.append(label(10, y, title, 'font-weight="bold" font-size="14"'))
        for name, ratio in ratios(section):
            y += ROW
            parts += bar(y, name, ratio)
        y += 2 * ROW
    width = x_of(TICKS[-1]) + 50
    grid = [f'<path d="M{x_of(tick)},52V{y - 30}" stroke="#d5d9de"/>' for tick in TICKS]
    grid += [label(x_of(tick), y - 14, f"{tick}\u00d7", 'text-anchor="middle"') for tick in TICKS]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}" height="{y}"'
            ' font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            label(10, 22, "The fastest peer's time over Frit's, on a logarithmic scale"),
            *grid,
            *parts,
            "</svg>",
        ]
    )


if __name__ == "__main__":
    print(chart())
