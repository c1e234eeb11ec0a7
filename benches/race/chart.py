"""The headline as an SVG: hashtally's time beside the fastest peer's, each job on its own scale."""

from html import escape

from .model import Race, fastest_peer

WIDTH, LEFT, LONGEST, TOP, ROW, BAR = 760, 150, 400, 64, 42, 14
OURS, THEIRS, INK = "#1f6feb", "#b6bec8", "#1f2328"


def chart(races: list[Race]) -> str | None:
    """None if no job has two times to compare."""
    pairs = [(race, best) for race in races if race.is_sound() and (best := fastest_peer(race.rivals))]
    if not pairs:
        return None
    height = TOP + ROW * len(pairs) + 8
    parts = [
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        _text(16, 26, "hashtally in 256 MiB, and the fastest peer with no memory limit", size=16, bold=True),
        _text(16, 45, "Shorter is better. Each job has its own scale."),
    ]
    for row, (race, (peer, theirs)) in enumerate(pairs):
        y, longest = TOP + ROW * row, max(race.ours.seconds, theirs.seconds)
        parts.append(_text(LEFT - 12, y + BAR + 5, race.job.name, anchor="end"))
        bars = ((y, "hashtally", race.ours.seconds, OURS), (y + BAR + 2, peer.name, theirs.seconds, THEIRS))
        for top, name, seconds, colour in bars:
            length = LONGEST * seconds / longest
            parts.append(f'<rect x="{LEFT}" y="{top}" width="{length:.1f}" height="{BAR}" fill="{colour}"/>')
            parts.append(_text(LEFT + length + 6, top + BAR - 3, f"{name} {seconds:.2f} s", size=12))
        ratio = f"{theirs.seconds / race.ours.seconds:.1f}x"
        parts.append(_text(WIDTH - 16, y + BAR + 6, ratio, size=16, anchor="end", bold=True))
    frame = f'viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" font-family="sans-serif" fill="{INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>", ""])


def _text(x: float, y: float, text: str, size: int = 13, anchor: str = "start", bold: bool = False) -> str:
    style = f'font-size="{size}" text-anchor="{anchor}"' + ' font-weight="bold"' * bold
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>'
