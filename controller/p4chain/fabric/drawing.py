"""A topology as an SVG picture."""

from __future__ import annotations

from p4chain.fabric.planner import name_of
from p4chain.fabric.shapes import Shape

_MARGIN, _RADIUS = 50, 15


def drawing(shape: Shape, title: str) -> str:
    xs, ys = zip(*shape.places.values(), strict=True)
    side = max(480, 110 * len(xs) ** 0.5, 2.4 * _RADIUS * max(map(ys.count, ys)))
    scale = side / max(max(xs) - min(xs), max(ys) - min(ys))
    at = {
        node: (round((x - min(xs)) * scale) + _MARGIN, round((y - min(ys)) * scale) + 1.5 * _MARGIN)
        for node, (x, y) in shape.places.items()
    }
    width = max(480, *(x + _MARGIN for x, _ in at.values()))
    height = max(y + _MARGIN for _, y in at.values())
    links = " ".join("M{} {:g} L{} {:g}".format(*at[a], *at[b]) for a, b in shape.graph.edges)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height:g}" '
        'font-family="sans-serif" font-size="10" text-anchor="middle">',
        f"<title>{title}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="50%" y="30" font-size="16">{title}</text>',
        f'<path d="{links}" stroke="#64748b" stroke-opacity="0.6"/>',
    ]
    for node, (x, y) in at.items():
        fill = "#bfdbfe" if node in shape.edge_nodes else "#e2e8f0"
        lines.append(f'<circle cx="{x}" cy="{y:g}" r="{_RADIUS}" fill="{fill}" stroke="#334155"/>')
        lines.append(f'<text x="{x}" y="{y + 3.5:g}">{name_of(node)}</text>')
    return "\n".join([*lines, "</svg>", ""])
