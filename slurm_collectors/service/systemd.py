"""The systemd units that `setup systemd` prints."""

from __future__ import annotations

import os
import re

from ..config import Config, cluster_of, state_dir_of
from ..errors import ConfigError

NAME = "slurm-collectors"
FOLDER = "/etc/systemd/system"

_ABOUT = f"""\
# Save each unit under the name above it, as --output {FOLDER} does. Then:
#   useradd --system --user-group --no-create-home --shell /usr/sbin/nologin {NAME}
#   systemctl enable --now {NAME}{{0}}.service
# The service keeps the usage ledger in sync itself. Enable {NAME}-usage{{0}}.timer
# instead where collectd, Diamond or Telegraf collects the section `usage`, and set
# User= in that timer's service to the agent's user, who then owns the state folder.
"""
_ORDER = """\
Wants=network-online.target
After=network-online.target munge.service sackd.service nss-user-lookup.target
"""
# Not DynamicUser or PrivateUsers: Slurm knows its callers by uid. Not MemoryDenyWriteExecute:
# psycopg loads libpq through libffi.
_SANDBOX = f"""\
User={NAME}
StateDirectoryMode=0750
UMask=0027
NoNewPrivileges=yes
CapabilityBoundingSet=
ProtectSystem=strict
ProtectHome=read-only
PrivateTmp=yes
ProtectControlGroups=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
LockPersonality=yes
RemoveIPC=yes
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM
"""
# Only for the sync, since these blind local_jobs. The first hides the GPUs' device files. In an
# older systemd, though not in 257, the second implies a DeviceAllow list that refuses them. The
# third hides the processes that tell whose job a cgroup is. The service still cannot set the clock
# or make a device, as it has no capability. It has no DeviceAllow list of its own: systemd looks a
# driver's name up once, and so locks out a driver that loads later.
_HIDE_THE_NODE = """\
PrivateDevices=yes
ProtectClock=yes
ProtectProc=invisible
"""


def units(program: str, config_path: str | None, state_dir: str | None = None) -> str:
    """Each of `files` under a line with its path."""
    cluster = cluster_of(config_path)
    found = files(program, config_path, state_dir or Config().state_dir)
    about = _ABOUT.format(f"@{cluster}" if cluster else "")
    return about + "".join(f"\n# {FOLDER}/{name}\n{text}" for name, text in found.items())


def files(program: str, config_path: str | None, state_dir: str) -> dict[str, str]:
    """The service, and a service and timer for `usage sync`. A named cluster gets templates."""
    if cluster := cluster_of(config_path):
        found = _files(program, "@", " --cluster %i", f"StateDirectory={NAME}-%i\n")
        for name in (NAME, f"{NAME}-usage") if state_dir != state_dir_of(cluster) else ():
            found[f"{name}@{cluster}.service.d/state.conf"] = f"[Service]\n{_allow(state_dir)}"
        return found
    path = config_path and _word(os.path.abspath(config_path)).replace("$", "$$")
    return _files(program, "", f" --config {path}" if path else "", _allow(state_dir))


def _allow(state_dir: str) -> str:
    """systemd gives a StateDirectory to our user with all that is in it, so only ours is one."""
    below = re.fullmatch(rf"/var/lib/({NAME}[\w./-]*)", os.path.abspath(state_dir), re.ASCII)
    if below:
        return f"StateDirectory={below[1]}\n"
    if re.search(r'["\\\x00-\x1f]', state_dir) or not os.path.isabs(state_dir):
        raise ConfigError(f"state_dir: systemd needs a full path with no quotes, not {state_dir!r}")
    return f"ReadWritePaths={_word(state_dir)}\n"


def _files(program: str, at: str, options: str, state: str) -> dict[str, str]:
    start = f"ExecStart={_word(program)}"
    of = " of %i" if at else ""
    return {
        f"{NAME}{at}.service": f"""\
[Unit]
Description=Slurm statistics{of}
{_ORDER}
[Service]
{start} run{options}
ExecReload=/bin/sh -c 'kill -s HUP $$MAINPID'
KillMode=mixed
Restart=on-failure
RestartSec=10
# Exit status 2 is a mistake in the config, which no restart mends.
RestartPreventExitStatus=2
# Do not add PrivateDevices, ProtectClock or ProtectProc on a compute node: they hide the GPUs and
# the jobs' owners from the section local_jobs.
{state}{_SANDBOX}
[Install]
WantedBy=multi-user.target
""",
        f"{NAME}-usage{at}.service": f"""\
[Unit]
Description=Sync the Slurm usage ledger{of}
{_ORDER}
[Service]
Type=oneshot
{start} usage sync{options}
Nice=10
# Beside an agent, set User= to the agent's user: systemd gives the state folder to this one.
{state}{_SANDBOX}{_HIDE_THE_NODE}""",
        f"{NAME}-usage{at}.timer": f"""\
[Unit]
Description=Sync the Slurm usage ledger{of} every 15 minutes

[Timer]
OnCalendar=*:0/15
RandomizedDelaySec=60
Persistent=yes

[Install]
WantedBy=timers.target
""",
    }


def _word(text: str) -> str:
    """One word of a command line, by systemd's rules for quotes and specifiers."""
    if re.fullmatch(r"[\w/.+@:=,-]+", text, re.ASCII):
        return text
    escaped = re.sub(r'[\\"\x00-\x1f\x7f]', lambda match: f"\\x{ord(match[0]):02x}", text)
    return '"' + escaped.replace("%", "%%") + '"'
