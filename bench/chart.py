"""The chart in docs/performance.md. Its colours read on a light page and on a dark one."""

from html import escape

OURS = {
    "standard": "Hookmoor, builtin:stripe",
    "rust": "Hookmoor, a Rust handler",
    "execute": "Hookmoor, a statement for each event",
    "shared-inbox": "Hookmoor, inbox in Postgres",
    "typescript": "Hookmoor, a TypeScript handler",
    "python": "Hookmoor, a Python handler",
}
THEIRS = {"fastapi": "FastAPI and Redis", "node": "Fastify and graphile-worker"}
LABELS, WIDEST, ROW = 270, 380, 28


def chart(rows_per_second: dict[str, float]) -> str:
    names = OURS | THEIRS
    bars = sorted(((it, name) for name, it in rows_per_second.items() if name in names))[::-1]
    parts = ['<text x="0" y="16" font-weight="600">Events a second, from request to row</text>']
    for number, (rate, name) in enumerate(bars, 1):
        top, width = number * ROW, round(WIDEST * rate / bars[0][0])
        colour = "#2f81f7" if name in OURS else "#8b949e"
        parts += [
            f'<text x="{LABELS - 8}" y="{top + 15}" text-anchor="end">{escape(names[name])}</text>',
            f'<rect x="{LABELS}" y="{top}" width="{width}" height="20" rx="3" fill="{colour}"/>',
            f'<text x="{LABELS + width + 8}" y="{top + 15}">{round(rate, -1):,.0f}</text>',
        ]
    size = f'width="{LABELS + WIDEST + 70}" height="{(len(bars) + 1) * ROW}"'
    style = 'font-family="system-ui, sans-serif" font-size="13" fill="#768390"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>\n"]
    )
