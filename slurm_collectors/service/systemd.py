"""The systemd units that `setup systemd` prints."""

from __future__ import annotations

import os
import re

from ..config import Config, cluster_of, state_dir_of
from ..errors import ConfigError

NAME = "slurm-collectors"
FOLDER = "/etc/systemd/system"

# /var/lib/slurm-collectors, /var/lib/slurm-collectors-alpha, or a folder below one of them.
_OUR_STATE_FOLDER = re.compile(rf"/var/lib/({NAME}[\w./-]*)", re.ASCII)
_NEEDS_NO_QUOTES = re.compile(r"[\w/.+@:=,-]+", re.ASCII)

# {instance} becomes `@CLUSTER` for a named cluster.
_INSTRUCTIONS = f"""\
# Save each unit under the name above it, as --output {FOLDER} does. Then:
#   useradd --system --user-group --no-create-home --shell /usr/sbin/nologin {NAME}
#   systemctl enable --now {NAME}{{instance}}.service
# The service keeps the usage ledger in sync itself. Enable {NAME}-usage{{instance}}.timer
# instead where collectd, Diamond or Telegraf collects the section `usage`, and set
# User= in that timer's service to the agent's user, who then owns the state folder.
"""
_DEPENDENCIES = """\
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


def units(
    program: str,
    config_path: str | None,
    state_dir: str | None = None,
    job_summaries: str | None = None,
) -> str:
    """Return the instructions, and then each of the unit files under a line with its path."""
    cluster = cluster_of(config_path)
    instance = f"@{cluster}" if cluster else ""
    text = _INSTRUCTIONS.format(instance=instance)
    state_dir = state_dir or Config().state_dir
    for name, unit in files(program, config_path, state_dir, job_summaries).items():
        text += f"\n# {FOLDER}/{name}\n{unit}"
    return text


def files(
    program: str, config_path: str | None, state_dir: str, job_summaries: str | None = None
) -> dict[str, str]:
    """Return by file name the service, and a service and a timer for `usage sync`.

    A named cluster gets template units, which all named clusters share.
    """
    cluster = cluster_of(config_path)
    drop_ins = _summary_drop_ins(cluster, job_summaries) if job_summaries else {}
    if cluster:
        return _template_files(program, cluster, state_dir) | drop_ins
    options = ""
    if config_path:
        path = _quote(os.path.abspath(config_path))
        # In ExecStart, a single $ would start a variable.
        options = " --config " + path.replace("$", "$$")
    return _unit_files(program, options, _state_setting(state_dir), is_template=False) | drop_ins


def _summary_drop_ins(cluster: str | None, folder: str) -> dict[str, str]:
    """Return the drop-ins that let both services write to `job_summaries`. A package's fit too."""
    if re.search(r'["\\]', folder):
        raise ConfigError(f"job_summaries: systemd needs a path with no quotes, not {folder!r}")
    # With the dash, a service starts even while the folder is missing.
    paths = _quote(f"-{folder}")
    drop_in = f"[Unit]\nAfter=remote-fs.target\n\n[Service]\nReadWritePaths={paths}\n"
    instance = f"@{cluster}" if cluster else ""
    texts = {}
    for service in (NAME, f"{NAME}-usage"):
        texts[f"{service}{instance}.service.d/job-summaries.conf"] = drop_in
    return texts


def _template_files(program: str, cluster: str, state_dir: str) -> dict[str, str]:
    """Return the template units, and drop-ins if this cluster's state folder is not the usual."""
    usual_state = f"StateDirectory={NAME}-%i\n"
    texts = _unit_files(program, " --cluster %i", usual_state, is_template=True)
    if state_dir != state_dir_of(cluster):
        drop_in = f"[Service]\n{_state_setting(state_dir)}"
        for service in (NAME, f"{NAME}-usage"):
            texts[f"{service}@{cluster}.service.d/state.conf"] = drop_in
    return texts


def _state_setting(state_dir: str) -> str:
    """Return the line that lets a service write to its state folder.

    systemd gives a StateDirectory to our user with all that is in it, so only our own is one.
    """
    our_folder = _OUR_STATE_FOLDER.fullmatch(os.path.abspath(state_dir))
    if our_folder:
        return f"StateDirectory={our_folder[1]}\n"
    has_quote_or_control = re.search(r'["\\\x00-\x1f]', state_dir)
    if has_quote_or_control or not os.path.isabs(state_dir):
        raise ConfigError(f"state_dir: systemd needs a full path with no quotes, not {state_dir!r}")
    return f"ReadWritePaths={_quote(state_dir)}\n"


def _unit_files(
    program: str, options: str, state_setting: str, is_template: bool
) -> dict[str, str]:
    at_sign = "@" if is_template else ""
    of_cluster = " of %i" if is_template else ""
    return {
        f"{NAME}{at_sign}.service": f"""\
[Unit]
Description=Slurm statistics{of_cluster}
{_DEPENDENCIES}
[Service]
ExecStart={_quote(program)} run{options}
ExecReload=/bin/sh -c 'kill -s HUP $$MAINPID'
KillMode=mixed
Restart=on-failure
RestartSec=10
# Exit status 2 is a mistake in the config, which no restart mends.
RestartPreventExitStatus=2
# Do not add PrivateDevices, ProtectClock or ProtectProc on a compute node: they hide the GPUs and
# the jobs' owners from the section local_jobs.
{state_setting}{_SANDBOX}
[Install]
WantedBy=multi-user.target
""",
        f"{NAME}-usage{at_sign}.service": f"""\
[Unit]
Description=Sync the Slurm usage ledger{of_cluster}
{_DEPENDENCIES}
[Service]
Type=oneshot
ExecStart={_quote(program)} usage sync{options}
Nice=10
# Beside an agent, set User= to the agent's user: systemd gives the state folder to this one.
{state_setting}{_SANDBOX}{_HIDE_THE_NODE}""",
        f"{NAME}-usage{at_sign}.timer": f"""\
[Unit]
Description=Sync the Slurm usage ledger{of_cluster} every 15 minutes

[Timer]
OnCalendar=*:0/15
RandomizedDelaySec=60
Persistent=yes

[Install]
WantedBy=timers.target
""",
    }


def _quote(text: str) -> str:
    """Return text as one word of a unit file, by systemd's rules for quotes and specifiers."""
    if _NEEDS_NO_QUOTES.fullmatch(text):
        return text
    escaped = re.sub(r'[\\"\x00-\x1f\x7f]', lambda match: f"\\x{ord(match[0]):02x}", text)
    return '"' + escaped.replace("%", "%%") + '"'
