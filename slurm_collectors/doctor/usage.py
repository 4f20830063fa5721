"""Checks of the usage ledger, its weights and its rates."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from ..config import Config
from ..config.advice import nearest
from ..errors import CollectorError
from ..model.nodes import UNTYPED
from ..model.snapshot import Snapshot
from ..model.usage import HOUR, Usage
from ..sources.commands.accounting import Accounting
from ..usage import guards
from ..usage import messages as wording
from ..usage.days import Calendar
from ..usage.ledger import store as ledger
from ..usage.ledger.records import Header
from ..usage.section import STALE_AFTER
from .finding import Examination, Finding, ok, warning
from .nodes import shared_gres

TOPIC = "usage"
_SYNC = "run `slurm-collectors usage sync`, then keep it going with `run` or `setup systemd`"


def checks(examination: Examination) -> Iterator[Finding]:
    config, snapshot = examination.config, examination.snapshot
    is_set_up = config.usage.gpu_weights or config.usage.rates
    if not examination.is_live:
        return
    if TOPIC in snapshot.health or is_set_up:
        yield from _set_up(config, snapshot)
    yield from _bills(config)


def _bills(config: Config) -> list[Finding]:
    """Name runaway jobs and purged days, even if the ledger is used for reports alone."""
    try:
        with ledger.reading(config.state_dir) as book:
            header = book.header()
            runaways = book.runaways().jobs
            purged_days = book.purged_days()
    except CollectorError:
        # Where the ledger is wanted, `_set_up` has said why it cannot be read.
        return []
    findings = []
    if header and runaways:
        text = wording.runaway_warning(runaways, Calendar(header.timezone))
        findings.append(warning(TOPIC, text, wording.FIX_RUNAWAYS))
    if any(mark.missing_cpu_seconds != 0 for mark in purged_days.values()):
        fix = "if the jobs were archived, `sacctmgr archive load`, then `usage sync --since`"
        findings.append(warning(TOPIC, wording.purge_warning(purged_days), fix))
    return findings


def _set_up(config: Config, snapshot: Snapshot) -> Iterator[Finding]:
    header = usage = None
    qos: set[str] = set()
    try:
        with ledger.reading(config.state_dir) as book:
            book.check()
            header, usage = book.header(), book.published()
            qos = {name.lower() for (name,) in book.sums(["qos"])}
        guards.check_cluster(config, header, snapshot.settings.cluster)
        guards.calendar_of(config, header, snapshot.time)
    except ledger.NeverSyncedError:
        yield _age(None, snapshot.time)
    except CollectorError as error:
        # With the section off, collection works whatever the ledger's state.
        yield Finding("error" if TOPIC in snapshot.health else "warning", TOPIC, str(error))
    else:
        yield _age(header, snapshot.time)
    if usage and not usage.gpus_known:
        fix = "add gres/gpu, and gres/gpu:TYPE for each type, to AccountingStorageTRES"
        yield warning(TOPIC, "GPU-hours are unknown: accounting tracks no GPUs", fix)
    yield from _weights(config, snapshot, header, usage)
    if shared := " or ".join(shared_gres(snapshot)):
        text = f"jobs on {shared} are charged no GPU-hours, since Slurm allocates them no GPU"
        fix = "price shards with shard_hour in usage.rates, and MPS through billing_hour"
        yield warning(TOPIC, text, fix)
    if header and header.capacity_error:
        text = f"the last sync could not record the capacity: {header.capacity_error}"
        yield warning(TOPIC, text, f"if PrivateData hides events or nodes, {guards.UNHIDE}")
    yield from _rates(config, snapshot, qos)
    yield from _visibility(config, snapshot)


def _age(header: Header | None, now: int) -> Finding:
    if not header or not header.synced:
        return warning(TOPIC, "no sync of the ledger has finished", _SYNC)
    if guards.is_ahead(header.synced, now):
        return warning(TOPIC, guards.RAN_AHEAD)
    age = max(0, now - header.synced)
    text = f"the ledger starts on {header.first_day} and was synced {age / HOUR:.1f} h ago"
    return warning(TOPIC, text, _SYNC) if age > STALE_AFTER else ok(TOPIC, text)


def _weights(
    config: Config, snapshot: Snapshot, header: Header | None, usage: Usage | None
) -> Iterator[Finding]:
    weights, tracked = config.usage.weights, snapshot.settings.tres
    on_nodes = {gpus.type.lower() for node in snapshot.nodes or () for gpus in node.gpus}
    used = {kind.lower() for kind in (usage.totals.get("gpu_type", {}) if usage else ()) if kind}
    types = on_nodes | used
    # A site that has rates instead needs no weights.
    if (weights or not config.usage.rates) and (unweighted := sorted(types - weights.keys())):
        text = f"GPU types with no weight, which count 1: {', '.join(unweighted)}"
        yield warning(TOPIC, text, "add them to usage.gpu_weights")
    for kind in sorted(weights.keys() - types) if on_nodes else ():
        text = f"usage.gpu_weights has {kind}, which no node or job has"
        yield warning(TOPIC, text, nearest(kind, types))
    if tracked is not None and "gres/gpu" in tracked:
        names = {f"gres/gpu:{kind}" for kind in on_nodes & weights.keys() - {UNTYPED}}
        if untracked := ",".join(sorted(names - {name.lower() for name in tracked})):
            text = f"accounting does not track {untracked}, so those GPUs count as `{UNTYPED}`"
            yield warning(TOPIC, text, f"add {untracked} to AccountingStorageTRES")
    if header and len(header.weights) > 1:
        since = Calendar(header.timezone).day_of(header.weights[-1].since)
        yield ok(TOPIC, f"the weights last changed on {since}; earlier hours keep theirs")


def _rates(config: Config, snapshot: Snapshot, qos: set[str]) -> Iterator[Finding]:
    """A name with a slip in it matches no job, which would then pay the general price."""
    prices = config.usage.prices
    partitions = {each.name for each in snapshot.partitions or ()}
    types = {gpus.type.lower() for node in snapshot.nodes or () for gpus in node.gpus}
    for noun, named, known in (
        ("partition", {price.partition for price in prices}, partitions),
        ("GPU type", {price.gpu_type for price in prices} - {UNTYPED}, types),
        ("QOS", {price.qos for price in prices}, qos),
    ):
        for name in sorted(named - known - {""}) if known else ():
            lack = "no job has used" if noun == "QOS" else "the cluster does not have now"
            text = f"usage.rates names the {noun} {name}, which {lack}"
            yield warning(TOPIC, text, nearest(name, known))


def _visibility(config: Config, snapshot: Snapshot) -> Iterator[Finding]:
    brief = replace(config, usage=replace(config.usage, timeout=config.timeout))
    cluster = snapshot.settings.cluster or snapshot.cluster
    try:
        guards.check_accounting(Accounting(brief, cluster), cluster)
    except CollectorError as error:
        yield warning(TOPIC, f"this host cannot sync the ledger: {error}")
