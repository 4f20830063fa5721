"""The cluster's settings: `/conf` from v0.0.45, and before that what `/ping` says of itself."""

from __future__ import annotations

import os
import pwd
from typing import Optional
from urllib.parse import quote

from msgspec import Struct, field

from ...errors import SourceError
from ...model.controller import Settings
from ..slurm_conf import hidden_from, settings_from
from .decode import Text, Words, member, words
from .session import Session

FIRST_WITH_CONF = 45


class _Slurm(Struct):
    release: Text = None
    cluster: Text = None


class _Plugin(Struct):
    accounting_storage: Text = None


class _Meta(Struct):
    plugin: _Plugin = field(default_factory=_Plugin)
    slurm: Optional[_Slurm] = None
    old_slurm: _Slurm = field(name="Slurm", default_factory=_Slurm)


class _Conf(Struct):
    """The rest of `/conf` may hold secrets, and is never decoded or recorded."""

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


class _Cluster(Struct):
    name: str


class _User(Struct):
    administrator_level: Words


def fetch_settings(session: Session) -> Settings:
    if session.version() >= FIRST_WITH_CONF:
        return _from_conf(session)
    with session.members("slurm", "ping") as members:
        meta = member(members, "meta", _Meta)
    slurm = meta.slurm or meta.old_slurm
    # slurmrestd's own slurm.conf may be a short one, so its silence proves nothing.
    accounting = "slurmdbd" in (meta.plugin.accounting_storage or "") or None
    cluster, user = slurm.cluster or _only_cluster(session), session.user() or _own_name()
    viewer = None if user == "root" or _is_operator(session, user) else user
    return Settings(cluster, slurm.release, accounting=accounting, viewer=viewer)


def _from_conf(session: Session) -> Settings:
    with session.members("slurm", "conf") as members:
        conf, meta = member(members, "slurm_conf", _Conf), member(members, "meta", _Meta)
    values = {
        name.lower(): ",".join(words(getattr(conf, name))) for name in _Conf.__struct_fields__
    }
    settings = settings_from(values)
    # `/conf` lists the flags that are on, so it has no NO_FAIR_TREE.
    settings.fair_tree = "FAIR_TREE" in words(conf.PriorityFlags)
    settings.version = meta.slurm.release if meta.slurm else None
    # With no token, slurmrestd asks as the user at this end of its socket.
    user = session.user() or _own_name()
    settings.hidden = hidden_from(user, values, lambda: _is_operator(session, user))
    return settings


def _own_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


def _is_operator(session: Session, name: str) -> bool:
    """PrivateData hides nothing from an operator or an administrator."""
    try:
        with session.members("slurmdb", f"user/{quote(name, safe='')}") as members:
            users = member(members, "users", list[_User])
    except SourceError:
        return False
    return any({"Operator", "Administrator"} & set(words(u.administrator_level)) for u in users)


def _only_cluster(session: Session) -> str | None:
    """Before v0.0.40 the controller's answers do not name it, but slurmdbd may know only one."""
    try:
        with session.members("slurmdb", "clusters") as members:
            clusters = member(members, "clusters", list[_Cluster])
    except SourceError:
        return None
    return clusters[0].name if len(clusters) == 1 else None
