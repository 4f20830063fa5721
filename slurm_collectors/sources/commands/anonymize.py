"""Copies a recording, with each answer rewritten by the function that its section's row names."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from ...errors import ConfigError, SourceError
from ...sections import SECTIONS, Hook, Section, function_of
from ..io import Failure, ReplayIO, file_chunks, lines_of, write_manifest
from ..stand_ins import StandIns
from . import anonymizers

# Every collection may ask for these, whatever its sections.
_SHARED_ANSWERS = {"settings.txt": anonymizers.config_lines, "users.txt": anonymizers.operator_rows}

log = logging.getLogger(__name__)


def check_source(source: str) -> None:
    """Raise ConfigError for a source whose answers cannot be anonymized."""
    if source != "cli":
        raise ConfigError(f"--anonymize cannot do the answers of {source}; add --source cli")


def anonymize_recording(
    recording: ReplayIO, folder: Path, sections: Mapping[str, Section] = SECTIONS
) -> None:
    """Write the copy into `folder`, and log each answer that it leaves out."""
    manifest = recording.manifest
    check_source(manifest.source)
    folder.mkdir(parents=True, exist_ok=True)
    by_file = _anonymizers_by_file(sections)
    stand_ins = StandIns()
    answers = []
    # An error's words may name hosts and users.
    failures = {
        name: Failure("it failed when recorded", failure.unsupported)
        for name, failure in manifest.failures.items()
    }
    for name in manifest.answers:
        anonymizer = by_file.get(name)
        if anonymizer is None:
            log.warning("%s cannot be anonymized, and is left out", name)
            continue
        try:
            lines = list(lines_of(file_chunks(recording.folder / name)))
            rows = list(function_of(anonymizer)(lines, stand_ins))
        except SourceError as error:
            log.warning("%s is left out: %s", name, error)
            failures[name] = Failure("it could not be read when recorded")
            continue
        with (folder / name).open("w", encoding="utf-8") as file:
            file.writelines(f"{row}\n" for row in rows)
        if name not in failures:
            answers.append(name)
    host = stand_ins.of("node", manifest.host.partition(".")[0])
    uid = stand_ins.uid(manifest.uid)
    copy = replace(manifest, host=host, uid=uid, answers=answers, failures=failures)
    write_manifest(folder, copy)


def _anonymizers_by_file(sections: Mapping[str, Section]) -> dict[str, Hook | None]:
    by_file: dict[str, Hook | None] = dict(_SHARED_ANSWERS)
    for section in sections.values():
        for answer, anonymizer in section.answers.items():
            by_file[section.answer_file(answer)] = anonymizer
    return by_file
