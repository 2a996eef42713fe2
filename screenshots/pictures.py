"""A console's screen as an SVG, and a series of those as one that moves."""

import re
from dataclasses import dataclass, field
from itertools import accumulate


def picture(screen) -> str:
    svg = screen.app.export_screenshot(simplify=True)
    # Without the web font, so that the picture loads nothing.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    # Outside a browser, the spaces at the edges of a text are dropped without this.
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1).replace("&#160;", " ")
    # Outside a browser, text is not stretched to its cells, so this font and size must fill them.
    svg = svg.replace("Fira Code,", "DejaVu Sans Mono, Menlo,")
    svg = svg.replace("font-size: 20px", "font-size: 20.264px")
    # Rich ends each row with a text that is only a line end.
    return re.sub(r"<text[^>]*>\n</text>", "\n", svg)


@dataclass
class Animation:
    """Frames with set durations, so that a busy machine makes the same picture."""

    frames: list[tuple[str, float]] = field(default_factory=list)
    still: int = 0
    """The frame for a viewer that does not animate, or a reader who asks for less motion."""

    def add(self, svg: str, seconds: float, *, is_still: bool = False) -> None:
        if is_still:
            self.still = len(self.frames)
        self.frames.append((svg, seconds))

    def to_svg(self) -> str:
        times = [0, *accumulate(seconds for _, seconds in self.frames)]
        marks = [f"{time / times[-1]:.3%}" for time in times]
        keyframes, groups = [], []
        for number, (svg, _) in enumerate(self.frames):
            start, end = marks[number : number + 2]
            keyframes.append(
                f"@keyframes f{number} {{ 0% {{ opacity: 0 }} {start} {{ opacity: 1 }} "
                f"{end}, to {{ opacity: 0 }} }}"
            )
            # Rich's prefix for names is long, and the same in two frames with the same text.
            svg = re.sub(r"\bterminal-\d+-", f"f{number}-", svg)
            style = f"opacity: {int(number == self.still)}; animation-name: f{number}"
            groups.append(f'<g class="frame" style="{style}">{svg}</g>')
        view_box = re.search(r'viewBox="[^"]+"', self.frames[0][0])[0]
        return "\n".join(
            [
                f'<svg {view_box} xmlns="http://www.w3.org/2000/svg"><style>',
                f".frame {{ animation: {times[-1]:g}s step-end infinite }}",
                "@media (prefers-reduced-motion) { .frame { animation-name: none !important } }",
                *keyframes,
                "</style>",
                *groups,
                "</svg>\n",
            ]
        )
