"""Writes the generated parts of the manual: `make docs`. Text above a page's marker is kept."""

from __future__ import annotations

from pathlib import Path

from docs.generators import commands, configuration, metrics, picture, states

DOCS = Path(__file__).parent
REFERENCE = DOCS / "reference"
MARKER = "<!-- `make docs` writes everything below this line. -->\n"
_GENERATORS = {
    "commands.md": commands.parts,
    "configuration.md": configuration.parts,
    "metrics.md": metrics.parts,
    "states.md": states.parts,
}


def pages() -> dict[Path, str]:
    """Return the new text of each page that has a generated part."""
    texts = {}
    for name, parts in _GENERATORS.items():
        written_by_hand, _, _ = (REFERENCE / name).read_text().partition(MARKER)
        texts[REFERENCE / name] = written_by_hand + MARKER + "".join(parts())
    return texts


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
    (DOCS / "show.svg").write_text(picture.svg())
