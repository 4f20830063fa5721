"""Checks of the usage ledger, its weights and its rates."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from ..config import Config
from ..config.advice import nearest
from ..errors import CollectorError
from ..findings import Examination, Finding, ok, warning
from ..model.nodes import UNTYPED
from ..model.snapshot import Snapshot
from ..model.usage import HOUR, Usage
from ..sources.commands.accounting import Accounting
from ..usage import guards, messages
from ..usage.days import Calendar
from ..usage.ledger.access import NeverSyncedError, reading
from ..usage.ledger.known_names import KnownNames
from ..usage.ledger.records import Header
from ..usage.section import STALE_AFTER
from ..usage.sync.preflight import HOW_TO_SEE_ALL, check_accounting
from . import job_summaries
from .nodes import shared_gres

TOPIC = "usage"
_HOW_TO_SYNC = "run `slurm-collectors usage sync`, then keep it going with `run` or `setup systemd`"


def checks(examination: Examination) -> Iterator[Finding]:
    """Check the ledger's set-up if it is in use, and its bills if there is one at all."""
    if not examination.is_live:
        return
    config = examination.config
    snapshot = examination.snapshot
    usage = config.usage
    is_wanted = bool(TOPIC in snapshot.health or usage.gpu_weights or usage.rates or usage.budgets)
    # Hosts outside `run_on` may share the config of the one that has the ledger.
    if is_wanted and (examination.is_chosen_host or _has_ledger(config)):
        yield from _check_set_up(config, snapshot)
    yield from _check_bills(config)
    yield from job_summaries.checks(config)


def _has_ledger(config: Config) -> bool:
    """Return whether this host has a ledger, even one that cannot be read."""
    try:
        with reading(config.state_dir):
            return True
    except CollectorError as error:
        return not isinstance(error, NeverSyncedError)


def _check_bills(config: Config) -> Iterator[Finding]:
    """Name runaway jobs and purged days, even if the ledger is used for reports alone."""
    try:
        with reading(config.state_dir) as ledger:
            header = ledger.header()
            runaways = ledger.runaways().jobs
            purged_days = ledger.purged_days()
    except CollectorError:
        # Where the ledger is wanted, `_check_set_up` has said why it cannot be read.
        return
    if header and runaways:
        text = messages.runaway_warning(runaways, Calendar(header.timezone))
        yield warning(TOPIC, text, messages.FIX_RUNAWAYS)
    if any(mark.may_be_short for mark in purged_days.values()):
        fix = "if the jobs were archived, `sacctmgr archive load`, then `usage sync --since`"
        yield warning(TOPIC, messages.purge_warning(purged_days), fix)


def _check_set_up(config: Config, snapshot: Snapshot) -> Iterator[Finding]:
    header = None
    usage = None
    used_qos: set[str] = set()
    accounts: set[str] = set()
    try:
        with reading(config.state_dir) as ledger:
            ledger.check()
            header = ledger.header()
            usage = ledger.published_totals()
            used_qos = {name.lower() for (name,) in ledger.sums(["qos"])}
            accounts = KnownNames(ledger).all_of("account")
        guards.check_cluster(config, header, snapshot.settings.cluster)
        guards.calendar_of(config, header, snapshot.time)
    except NeverSyncedError:
        yield _check_age(None, snapshot.time)
    except CollectorError as error:
        # With the section off, collection works whatever the ledger's state.
        yield Finding("error" if TOPIC in snapshot.health else "warning", TOPIC, str(error))
    else:
        yield _check_age(header, snapshot.time)

    yield from _check_gpus(config, snapshot, header, usage)
    if header and header.capacity_error:
        text = f"the last sync could not record the capacity: {header.capacity_error}"
        yield warning(TOPIC, text, f"if PrivateData hides events or nodes, {HOW_TO_SEE_ALL}")
    yield from _check_rates(config, snapshot, used_qos)
    yield from _check_accounts(config, accounts)
    yield from _check_visibility(config, snapshot)


def _check_age(header: Header | None, now: int) -> Finding:
    if not header or not header.synced:
        return warning(TOPIC, "no sync of the ledger has finished", _HOW_TO_SYNC)
    if guards.is_in_the_future(header.synced, now):
        return warning(TOPIC, guards.SYNCED_IN_THE_FUTURE)
    age = max(0, now - header.synced)
    text = f"the ledger starts on {header.first_day} and was synced {age / HOUR:.1f} h ago"
    if age > STALE_AFTER:
        return warning(TOPIC, text, _HOW_TO_SYNC)
    return ok(TOPIC, text)


def _check_gpus(
    config: Config, snapshot: Snapshot, header: Header | None, usage: Usage | None
) -> Iterator[Finding]:
    """Check that GPU-hours are tracked, and weighted as the config means them to be."""
    if usage and not usage.gpus_known:
        fix = "add gres/gpu, and gres/gpu:TYPE for each type, to AccountingStorageTRES"
        yield warning(TOPIC, "GPU-hours are unknown: accounting tracks no GPUs", fix)
    yield from _check_weights(config, snapshot, usage)
    yield from _check_weighted_types_are_tracked(config, snapshot)
    if header and len(header.weights) > 1:
        since = Calendar(header.timezone).day_of(header.weights[-1].since)
        yield ok(TOPIC, f"the weights last changed on {since}; earlier hours keep theirs")
    shared = " or ".join(shared_gres(snapshot))
    if shared:
        text = f"jobs on {shared} are charged no GPU-hours, since Slurm allocates them no GPU"
        fix = "price shards with shard_hour in usage.rates, and MPS through billing_hour"
        yield warning(TOPIC, text, fix)


def _check_weights(config: Config, snapshot: Snapshot, usage: Usage | None) -> Iterator[Finding]:
    weighted_types = set(config.usage.weights)
    types_on_nodes = _gpu_types_on_nodes(snapshot)
    types = set(types_on_nodes)
    if usage:
        types.update(name.lower() for name in usage.totals.get("gpu_type", {}) if name)

    # A site that has rates instead needs no weights.
    needs_weights = bool(weighted_types) or not config.usage.rates
    unweighted = sorted(types - weighted_types)
    if needs_weights and unweighted:
        text = f"GPU types with no weight, which count 1: {', '.join(unweighted)}"
        yield warning(TOPIC, text, "add them to usage.gpu_weights")
    if types_on_nodes:
        for name in sorted(weighted_types - types):
            text = f"usage.gpu_weights has {name}, which no node or job has"
            yield warning(TOPIC, text, nearest(name, types))


def _check_weighted_types_are_tracked(config: Config, snapshot: Snapshot) -> Iterator[Finding]:
    tracked_tres = snapshot.settings.tres
    if tracked_tres is None or "gres/gpu" not in tracked_tres:
        return
    weighted_types = _gpu_types_on_nodes(snapshot) & config.usage.weights.keys()
    needed_tres = {f"gres/gpu:{name}" for name in weighted_types if name != UNTYPED}
    untracked = ",".join(sorted(needed_tres - {name.lower() for name in tracked_tres}))
    if untracked:
        text = f"accounting does not track {untracked}, so those GPUs count as `{UNTYPED}`"
        yield warning(TOPIC, text, f"add {untracked} to AccountingStorageTRES")


def _check_rates(config: Config, snapshot: Snapshot, used_qos: set[str]) -> Iterator[Finding]:
    """Name each price whose name has a typo, since its jobs would pay the general price."""
    prices = config.usage.prices
    partitions = {partition.name for partition in snapshot.partitions or ()}
    yield from _unknown_in_rates(
        "partition",
        named={price.partition for price in prices},
        known=partitions,
        lack="the cluster does not have now",
    )
    yield from _unknown_in_rates(
        "GPU type",
        named={price.gpu_type for price in prices} - {UNTYPED},
        known=_gpu_types_on_nodes(snapshot),
        lack="the cluster does not have now",
    )
    yield from _unknown_in_rates(
        "QOS", named={price.qos for price in prices}, known=used_qos, lack="no job has used"
    )


def _check_accounts(config: Config, accounts: set[str]) -> Iterator[Finding]:
    """Name each rate and budget whose account the ledger has never had."""
    named_in = {
        "usage.rates": {price.account for price in config.usage.prices if price.account},
        "usage.budgets": {budget.account for budget in config.usage.budget_amounts},
    }
    if not accounts:
        return
    for key, named in named_in.items():
        for name in sorted(named - accounts):
            text = f"{key} names the account {name}, which no sync has seen"
            yield warning(TOPIC, text, nearest(name, accounts))


def _unknown_in_rates(noun: str, named: set[str], known: set[str], lack: str) -> Iterator[Finding]:
    if not known:
        return
    for name in sorted(named - known - {""}):
        text = f"usage.rates names the {noun} {name}, which {lack}"
        yield warning(TOPIC, text, nearest(name, known))


def _check_visibility(config: Config, snapshot: Snapshot) -> Iterator[Finding]:
    """Check that slurmdbd knows the cluster, and shows this user every job."""
    # A sync gives sacct minutes, for which nobody waits at `doctor`.
    impatient_config = replace(config, usage=replace(config.usage, timeout=config.timeout))
    cluster = snapshot.settings.cluster or snapshot.cluster
    try:
        check_accounting(Accounting(impatient_config, cluster), cluster)
    except CollectorError as error:
        yield warning(TOPIC, f"this host cannot sync the ledger: {error}")


def _gpu_types_on_nodes(snapshot: Snapshot) -> set[str]:
    types: set[str] = set()
    for node in snapshot.nodes or ():
        types.update(gpus.type.lower() for gpus in node.gpus)
    return types
