"""The cluster's settings: from `/conf` in v0.0.45, and before that from the `meta` of `/ping`."""

from __future__ import annotations

import os
import pwd
from typing import Optional
from urllib.parse import quote

from msgspec import Struct, field
from msgspec.structs import asdict

from ...errors import SourceError
from ...model.controller import Settings
from ..slurm_conf import hidden_from, settings_from
from .decode import read_member
from .session import Session
from .values import Text, Words, parse_words

FIRST_WITH_CONF = 45
_OPERATOR_LEVELS = frozenset({"Operator", "Administrator"})


class _Slurm(Struct):
    release: Text = None
    cluster: Text = None


class _Plugin(Struct):
    accounting_storage: Text = None


class _Meta(Struct):
    plugin: _Plugin = field(default_factory=_Plugin)
    slurm: Optional[_Slurm] = None
    # Before v0.0.40 the name has a capital.
    old_slurm: _Slurm = field(name="Slurm", default_factory=_Slurm)


class _Conf(Struct):
    """The keys that we read. The rest of `/conf` may hold secrets, and is never decoded."""

    ClusterName: str
    SelectTypeParameters: Words
    AccountingStorageTRES: Words
    AccountingStorageType: Words
    GresTypes: Words
    PriorityType: Words
    PriorityFlags: Words
    PrivateData: Words
    SlurmUser: Text
    PreemptType: Words = None
    PreemptMode: Words = None
    PreemptParameters: Words = None
    AccountingStorageEnforce: Words = None
    PriorityDecayHalfLife: Text = None
    PriorityUsageResetPeriod: Words = None


class _ConfMeta(Struct):
    SLURM_VERSION: Text = None


class _ClusterRow(Struct):
    name: str


class _UserRow(Struct):
    administrator_level: Words


def fetch_settings(session: Session) -> Settings:
    """Return what this version of slurmrestd tells of the cluster's settings."""
    if session.version() >= FIRST_WITH_CONF:
        return _settings_from_conf(session)
    return _settings_from_ping(session)


# v0.0.45: {"slurm_conf": {"ClusterName": "lab", "SelectTypeParameters": ["CR_CORE_MEMORY"],
#                          "GresTypes": ["gpu", "shard"], "PriorityFlags": ["FAIR_TREE"],
#                          "PrivateData": [], "SlurmUser": "root"},
#           "slurm_conf_meta": {"SLURM_VERSION": "26.05.5"},
#           "meta": {"slurm": {"release": "26.05.5"}}}
def _settings_from_conf(session: Session) -> Settings:
    with session.fetch("slurm", "conf") as answer:
        conf = read_member(answer, "slurm_conf", _Conf)
        meta = read_member(answer, "meta", _Meta)
        conf_meta = _ConfMeta()
        if "slurm_conf_meta" in answer:
            conf_meta = read_member(answer, "slurm_conf_meta", _ConfMeta)
    values = {key.lower(): ",".join(parse_words(value)) for key, value in asdict(conf).items()}
    settings = settings_from(values)
    # `/conf` lists the flags that are on, so it has no NO_FAIR_TREE.
    settings.fair_tree = "FAIR_TREE" in parse_words(conf.PriorityFlags)
    settings.version = meta.slurm.release if meta.slurm else None
    settings.controller_version = conf_meta.SLURM_VERSION or None
    user = _requesting_user(session)
    settings.hidden = hidden_from(user, values, lambda: _is_operator(session, user))
    return settings


# {"meta": {"plugin": {"accounting_storage": "accounting_storage/slurmdbd"},
#           "slurm": {"release": "24.11.5", "cluster": "lab"}}}
# v0.0.38: {"meta": {"Slurm": {"release": "22.05.8"}}}
def _settings_from_ping(session: Session) -> Settings:
    with session.fetch("slurm", "ping") as answer:
        meta = read_member(answer, "meta", _Meta)
    slurm = meta.slurm or meta.old_slurm
    settings = Settings(cluster=slurm.cluster or _only_cluster(session), version=slurm.release)
    # slurmrestd's own slurm.conf may be a short one, so its silence proves nothing.
    if "slurmdbd" in (meta.plugin.accounting_storage or ""):
        settings.accounting = True
    user = _requesting_user(session)
    if user != "root" and not _is_operator(session, user):
        # PrivateData, which these versions do not give, may hide things from this user.
        settings.viewer = user
    return settings


def _requesting_user(session: Session) -> str:
    """Return whom slurmrestd asks Slurm as. With no token, it is this end of its Unix socket."""
    user = session.user()
    if user:
        return user
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


# {"users": [{"name": "user1", "administrator_level": ["None"]}]}
def _is_operator(session: Session, user: str) -> bool:
    """Return whether the user has an AdminLevel, and so sees what PrivateData hides."""
    try:
        with session.fetch("slurmdb", f"user/{quote(user, safe='')}") as answer:
            rows = read_member(answer, "users", list[_UserRow])
    except SourceError:
        return False
    return any(_OPERATOR_LEVELS.intersection(parse_words(row.administrator_level)) for row in rows)


# {"clusters": [{"name": "lab"}]}
def _only_cluster(session: Session) -> str | None:
    """Return the name of slurmdbd's cluster, if it has only one.

    Before v0.0.40 the controller's answers do not name theirs.
    """
    try:
        with session.fetch("slurmdb", "clusters") as answer:
            rows = read_member(answer, "clusters", list[_ClusterRow])
    except SourceError:
        return None
    return rows[0].name if len(rows) == 1 else None
