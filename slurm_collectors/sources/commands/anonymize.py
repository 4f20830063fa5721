"""Copies a recording with stand-ins for users, accounts, nodes, reservations and free text.

Each row is rebuilt from the parts that a parser reads, so whatever else Slurm printed is dropped
whether or not we know of it. Partitions, QOS, GPU types and the cluster keep their names.
"""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Callable

from msgspec.structs import replace

from ...errors import ConfigError, SourceError
from ...model.snapshot import SectionStatus
from ...model.users import canonical_user
from ..io import Failure, ReplayIO, file_chunks, lines_of, write_manifest
from ..jobs import reason_of, user_of
from . import controller, jobs, limits, nodes, scheduler, shares

_LICENSE_SERVER = re.compile(r"@[^\s,=]+")

log = logging.getLogger(__name__)


def check_source(source: str) -> None:
    if source != "cli":
        raise ConfigError(f"--anonymize cannot do the answers of {source}; add --source cli")


def anonymize_recording(recording: ReplayIO, folder: Path) -> None:
    manifest, names = recording.manifest, _StandIns()
    check_source(manifest.source)
    folder.mkdir(parents=True, exist_ok=True)
    answers = [name for name in manifest.answers if name.removesuffix(".txt") in _REWRITERS]
    for name in sorted(name for name in manifest.answers if name.endswith(".json")):
        log.warning("%s cannot be anonymized, and is left out", name)
    failures = {
        name: Failure("it failed when recorded", failure.unsupported)
        for name, failure in manifest.failures.items()
    }
    for name in answers:
        try:
            _anonymize_answer(recording.folder / name, folder / name, names)
        except SourceError as error:
            log.warning("%s is left out: %s", name, error)
            (folder / name).unlink(missing_ok=True)
            failures[name] = Failure("it could not be read when recorded")
    answers = [name for name in answers if name not in failures]
    host, uid = names.of("node", manifest.host.partition(".")[0]), names.uid(manifest.uid)
    write_manifest(
        folder, replace(manifest, host=host, uid=uid, answers=answers, failures=failures)
    )


def _anonymize_answer(source: Path, target: Path, names: _StandIns) -> None:
    """Write one answer's copy. Raises SourceError for an answer that a collection would refuse."""
    parse = _WHOLE_ANSWER_CHECKS.get(source.stem)
    if parse:
        parse(lines_of(file_chunks(source)), SectionStatus())
    rows = _REWRITERS[source.stem](lines_of(file_chunks(source)), names)
    with target.open("w", encoding="utf-8") as file:
        file.writelines(f"{_LICENSE_SERVER.sub(names.server, row)}\n" for row in rows)


class _StandIns:
    def __init__(self) -> None:
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)

    def _number(self, kind: str, name: str) -> int:
        return self._numbers[kind].setdefault(name, len(self._numbers[kind]) + 1)

    def of(self, kind: str, name: str) -> str:
        if name in ("", "(null)") or (name == "root" and kind in ("user", "account")):
            return name
        if kind == "user":
            name = canonical_user(name)
        return f"{kind}-{self._number(kind, name)}"

    def uid(self, uid: int | str) -> int:
        return int(uid) and 1000 + self._number("uid", str(int(uid)))

    def server(self, match: re.Match[str]) -> str:
        is_time = re.fullmatch(r"@[0-9]+\]", match[0])
        return match[0] if is_time else "@" + self.of("server", match[0])


def _shape(line: str) -> str:
    """A row that cannot be read, with only Slurm's keys and punctuation. It stays unreadable."""
    parts = re.split(r"((?<!\S)[A-Z][A-Za-z_]*=)", line)
    parts[::2] = (re.sub(r"\d", "9", re.sub(r"[^\W\d]", "x", text)) for text in parts[::2])
    return f"?{''.join(parts)}|?"


def _is_rejected(parse: Callable[[list[str], SectionStatus], object], line: str) -> bool:
    status = SectionStatus()
    parse([line], status)
    return bool(status.rejected)


def _jobs(lines: Iterable[str], names: _StandIns) -> Iterator[str]:
    for line in jobs.job_rows(lines):
        if _is_rejected(jobs.parse_jobs, line):
            yield _shape(line)
            continue
        row = dict(zip(jobs.FIELDS, line.split(jobs.SEPARATOR)))
        row.update(
            UserName=names.of("user", user_of(row["UserName"], int(row["UserID"]))),
            UserID=str(names.uid(row["UserID"])),
            Account=names.of("account", row["Account"]),
            Reservation=",".join(names.of("reservation", x) for x in row["Reservation"].split(",")),
            Reason=reason_of(row["Reason"]),
        )
        yield "".join(cell + jobs.SEPARATOR for cell in row.values())


def _nodes(lines: Iterable[str], names: _StandIns) -> Iterator[str]:
    for line in nodes.node_rows(lines):
        if line == nodes.NO_NODES:
            yield line
            continue
        try:
            node, (cpus, gres, state, partitions) = nodes.parse_node(line), nodes.node_parts(line)
        except ValueError:
            yield _shape(line)
            continue
        stamp = f" [root@{node.reason_time}]" if node.reason_time else ""
        reason = f" Reason={names.of('reason', node.reason)}{stamp}" if node.reason else ""
        yield (
            f"NodeName={names.of('node', node.name)}{cpus[0]}Gres={gres[1]}"
            f" GresUsed={gres[2] or ''}{state[0]}1 TmpDisk=0 Weight=1"
            f" Owner={'someone' if node.owned else 'N/A'} MCS_label=N/A{partitions[0]}None"
            f" CurrentWatts={node.watts or 0} AveWatts=0{reason}"
        )


def _partitions(lines: Iterable[str], names: _StandIns) -> Iterator[str]:
    for line in lines:
        # As in the parser, what stands before the last such key is a notice with no newline.
        start = max(0, line.rfind("PartitionName="))
        row = nodes.PARTITION_ROW.match(line, start)
        if row:
            if start:
                yield _shape(line[:start])
            policies = "".join(policy[0] for policy in nodes.POLICY.finditer(line, start))
            yield f"PartitionName={row[1]} Nodes=(null) State={row[2]} TotalCPUs=0{policies}"
        elif _is_rejected(nodes.parse_partitions, line):
            yield _shape(line)


def _local_node(lines: Iterable[str], names: _StandIns) -> Iterator[str]:
    for line in filter(None, lines):
        try:
            nodes.parse_local_node([line], SectionStatus())
        except SourceError:
            # sinfo prints a row with no name for a partition that lacks the node.
            if not line.startswith("|"):
                yield _shape(line)
            continue
        name, _, rest = line.partition("|")
        yield f"{names.of('node', name)}|{rest}"


def _node_names(lines: Iterable[str], names: _StandIns) -> Iterator[str]:
    return (names.of("node", name) for name in lines)


def _shares(lines: Iterable[str], names: _StandIns) -> Iterator[str]:
    for line in filter(None, lines):
        row = shares.split_row(line)
        if row is None or not _is_readable_share(row):
            yield _shape(line)
            continue
        account = names.of("account", row["account"])
        user = names.of("user", row["user"])
        cells = (account, user, row["partition"], row["shares"], row["figures"])
        yield row["indent"] + "|".join(cells)


def _is_readable_share(row: re.Match[str]) -> bool:
    try:
        shares.share_of(row, "")
    except ValueError:
        return False
    return True


def _scheduler(lines: Iterable[str], names: _StandIns) -> Iterator[str]:
    for line in scheduler.known_lines(lines):
        row = scheduler.RPC_ROW.fullmatch(line.text)
        if row and line.part == "users":
            user = names.of("user", user_of(row["name"].rstrip(" "), int(row["id"])))
            yield f"\t{user} ({names.uid(row['id'])}) {row['cells']}"
        else:
            yield scheduler.without_free_text(line)


def _reservations(lines: Iterable[str], names: _StandIns) -> Iterator[str]:
    for line in controller.reservation_rows(lines):
        if _is_rejected(controller.parse_reservations, line):
            yield _shape(line)
        for each in controller.parse_reservations([line], SectionStatus()):
            yield (
                f"ReservationName={names.of('reservation', each.name)} StartTime={each.start}"
                f" EndTime={each.end} Duration=0 Nodes=(null) NodeCnt={each.nodes}"
                f" TRES=cpu={each.cpus}"
            )


def _limits(lines: Iterable[str], names: _StandIns) -> Iterator[str]:
    for line in lines:
        owner = limits.OWNER.match(line)
        cells = owner and limits.GROUP_LIMITS.search(line, owner.end())
        if not (owner and cells):
            if _is_rejected(limits.parse_limits, line):
                yield f"QOS={_shape(line)}"
            continue
        account, user, uid, partition, qos = owner.groups("")
        if qos:
            yield f"{owner[0]}0{cells[0]}"
        else:
            who = f"{names.of('user', user or uid)}({names.uid(uid)})" if uid else ""
            yield (
                f"ClusterName= Account={names.of('account', account)} UserName={who}"
                f" Partition={partition} Priority=0{cells[0]}"
            )


def _settings(lines: Iterable[str], names: _StandIns) -> Iterator[str]:
    for line in controller.config_lines(lines):
        uid = re.fullmatch(r"SlurmUser.*\(([0-9]+)\)", line)
        yield f"SlurmUser = slurm({names.uid(uid[1])})" if uid else line


def _users(lines: Iterable[str], names: _StandIns) -> Iterator[str]:
    for row in filter(None, map(controller.OPERATOR_ROW.match, lines)):
        yield f"UserName=operator({names.uid(row[1])}) DefAccount= AdminLevel={row[2]}"


def _licenses(lines: Iterable[str], names: _StandIns) -> Iterator[str]:
    for line in lines:
        row = controller.LICENSE_ROW.match(line)
        if row or _is_rejected(controller.parse_licenses, line):
            yield row[0] if row else _shape(line)


# These find foreign text in ways that a rewriter of single rows would hide.
_WHOLE_ANSWER_CHECKS: dict[str, Callable[[Iterable[str], SectionStatus], object]] = {
    "licenses": controller.parse_licenses,
    "limits": limits.parse_limits,
    "local_node": nodes.parse_local_node,
    "settings": controller.parse_config,
    "shares": shares.parse_shares,
}
_REWRITERS: dict[str, Callable[[Iterable[str], _StandIns], Iterator[str]]] = {
    "daemons": lambda lines, _: iter(lines),
    "jobs": _jobs,
    "licenses": _licenses,
    "limits": _limits,
    "local_node": _local_node,
    "local_reserved": _node_names,
    "nodes": _nodes,
    "partitions": _partitions,
    "reservations": _reservations,
    "reserved_nodes": _node_names,
    "scheduler": _scheduler,
    "settings": _settings,
    "shares": _shares,
    "users": _users,
}
