"""The licences of all that a package bundles, from each distribution's own metadata."""

from __future__ import annotations

import re
from importlib.metadata import Distribution, distributions
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

OUR_NAME = "slurm-collectors"
# Older metadata has no License-Expression. This gives the SPDX name of what it has instead, in the
# field License or as the last part of a classifier. A name that is not here stops the build.
_SPDX = {
    "Apache-2.0": "Apache-2.0",
    "BSD-2-Clause": "BSD-2-Clause",
    "BSD-3-Clause": "BSD-3-Clause",
    "GNU Lesser General Public License v3 or later (LGPLv3+)": "LGPL-3.0-or-later",
    "GPL-2.0-or-later": "GPL-2.0-or-later",
    "GPL2+": "GPL-2.0-or-later",
    "MIT": "MIT",
    "MIT License": "MIT",
    "MPL-2.0": "MPL-2.0",
}
_LICENSE_FILE = re.compile(r"LICEN[CS]E|COPYING|NOTICE|AUTHORS", re.IGNORECASE)
_DEBIAN_FORMAT = "https://www.debian.org/doc/packaging-manuals/copyright-format/1.0/"


class UnknownLicenseError(Exception):
    """A distribution does not say clearly enough under what terms it may be passed on."""


class Bundled(NamedTuple):
    """One distribution in the package."""

    name: str
    version: str
    license: str
    """An SPDX expression."""
    authors: str
    text: str
    """Its licence files, one after the other."""
    paths: list[str]
    """Its files and folders directly below site-packages. A folder ends in `/*`."""


def bundled_in(site: Path) -> list[Bundled]:
    """Return each distribution in a site-packages folder: ours, and then the others by name."""
    bundled = [_describe(distribution) for distribution in distributions(path=[str(site)])]
    ours = [library for library in bundled if library.name == OUR_NAME]
    others = [library for library in bundled if library.name != OUR_NAME]
    return ours + sorted(others, key=lambda library: library.name.lower())


def expression(bundled: list[Bundled]) -> str:
    """Return the SPDX expression for all of them together."""
    terms = []
    for library in bundled:
        term = library.license
        if " " in term:
            term = f"({term})"
        if term not in terms:
            terms.append(term)
    return " AND ".join(terms)


def copyright_file(bundled: list[Bundled], site: str) -> str:
    """Return a file in Debian's machine-readable format. `site` is where they are installed."""
    paragraphs = [f"Format: {_DEBIAN_FORMAT}\nUpstream-Name: {OUR_NAME}\n"]
    for library in bundled:
        files = "\n ".join(f"{site}/{path}" for path in library.paths)
        if library.name == OUR_NAME:
            # A later paragraph overrides this one for the files that it names.
            files = "*"
        # The format indents a text, and writes an empty line as a dot.
        text = "".join(f" {line.rstrip() or '.'}\n" for line in library.text.strip().splitlines())
        paragraphs.append(
            f"Files: {files}\n"
            f"Comment: {library.name} {library.version}\n"
            f"Copyright: {library.authors}\n"
            f"License: {library.license}\n{text}"
        )
    return "\n".join(paragraphs)


def _describe(distribution: Distribution) -> Bundled:
    text = _license_text(distribution)
    paths = set()
    for file in distribution.files or ():
        top = file.parts[0]
        if top == "..":
            continue
        paths.add(f"{top}/*" if len(file.parts) > 1 else top)
    return Bundled(
        name=distribution.metadata["Name"],
        version=distribution.version,
        license=_spdx_name(distribution, text),
        authors=_authors(distribution),
        text=text,
        paths=sorted(paths),
    )


def _values(distribution: Distribution, *keys: str) -> list[str]:
    """Return every value that the metadata has for these keys, in their order."""
    values = []
    for key in keys:
        values += distribution.metadata.get_all(key) or []
    return values


def _authors(distribution: Distribution) -> str:
    names = _values(distribution, "Author", "Author-email", "Maintainer", "Maintainer-email")
    if names:
        return names[0]
    return f"the authors of {distribution.metadata['Name']}"


def _license_text(distribution: Distribution) -> str:
    """Return its licence files, or else the opening comment of a module that has a copyright."""
    files = distribution.files or []
    texts = []
    for file in files:
        is_metadata = file.parts[0].endswith(".dist-info")
        if is_metadata and (_LICENSE_FILE.match(file.name) or "licenses" in file.parts):
            texts.append(file.read_text(encoding="utf-8"))
    if texts:
        return "\n".join(texts)
    # nvidia-ml-py has no licence file.
    for file in files:
        if len(file.parts) == 1 and file.suffix == ".py":
            lines = file.read_text(encoding="utf-8").splitlines()
            opening = takewhile(lambda line: line.startswith("#"), lines)
            comment = "\n".join(line.lstrip("#") for line in opening)
            if "Copyright" in comment:
                return comment
    raise UnknownLicenseError(
        f"{distribution.metadata['Name']} holds no licence text, so it cannot be bundled;"
        " choose another release of it"
    )


def _spdx_name(distribution: Distribution, text: str) -> str:
    declared = _values(distribution, "License-Expression")
    if declared:
        return declared[0]
    names = _values(distribution, "License")
    # Classifier: License :: OSI Approved :: MIT License
    for classifier in _values(distribution, "Classifier"):
        if classifier.startswith("License ::"):
            names.append(classifier.rpartition(" :: ")[2])
    for name in names:
        if name in _SPDX:
            return _SPDX[name]
    # The classifier is the same for every BSD licence, so the text must tell which one it is.
    if "BSD License" in names and "Neither the name" in text and "advertising" not in text:
        return "BSD-3-Clause"
    raise UnknownLicenseError(
        f"cannot tell the licence of {distribution.metadata['Name']} from {names};"
        " read it, and add its SPDX name to packages/licenses.py"
    )
