"""The systemd units that `setup systemd` prints."""

from __future__ import annotations

import os
import re

NAME = "slurm-collectors"
FOLDER = "/etc/systemd/system"

_ABOUT = f"""\
# Three units. Save each under the name above it, then:
#   useradd --system --no-create-home --shell /usr/sbin/nologin {NAME}
#   systemctl enable --now {NAME}.service
# The service keeps the usage ledger in sync itself. Enable {NAME}-usage.timer
# instead where collectd, Diamond or Telegraf collects the section `usage`, and set
# User= in {NAME}-usage.service to that agent's user, who then owns the state folder.
"""
_ORDER = """\
Wants=network-online.target
After=network-online.target munge.service sackd.service nss-user-lookup.target
"""
# Not DynamicUser or PrivateUsers: Slurm knows its callers by uid. Not MemoryDenyWriteExecute:
# psycopg loads libpq through libffi.
_SANDBOX = f"""\
User={NAME}
# With another state_dir, add it as ReadWritePaths=.
StateDirectory={NAME}
StateDirectoryMode=0750
UMask=0027
NoNewPrivileges=yes
CapabilityBoundingSet=
ProtectSystem=strict
ProtectHome=read-only
PrivateTmp=yes
PrivateDevices=yes
ProtectClock=yes
ProtectControlGroups=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectProc=invisible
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


def units(program: str, config_path: str | None) -> str:
    """The service, and a service and timer for `usage sync`, each under a line with its path."""
    options = ["--config", os.path.abspath(config_path)] if config_path else []

    def start(*argv: str) -> str:
        arguments = (_word(each).replace("$", "$$") for each in (*argv, *options))
        return f"ExecStart={_word(program)} {' '.join(arguments)}"

    return f"""\
{_ABOUT}
# {FOLDER}/{NAME}.service
[Unit]
Description=Slurm statistics
{_ORDER}
[Service]
{start("run")}
ExecReload=/bin/sh -c 'kill -s HUP $$MAINPID'
KillMode=mixed
Restart=on-failure
RestartSec=10
# Exit status 2 is a mistake in the config, which no restart mends.
RestartPreventExitStatus=2
{_SANDBOX}
[Install]
WantedBy=multi-user.target

# {FOLDER}/{NAME}-usage.service
[Unit]
Description=Sync the Slurm usage ledger
{_ORDER}
[Service]
Type=oneshot
{start("usage", "sync")}
Nice=10
{_SANDBOX}
# {FOLDER}/{NAME}-usage.timer
[Unit]
Description=Sync the Slurm usage ledger every 15 minutes

[Timer]
OnCalendar=*:0/15
RandomizedDelaySec=60
Persistent=yes

[Install]
WantedBy=timers.target
"""


def _word(text: str) -> str:
    """One word of a command line, by systemd's rules for quotes and specifiers."""
    if re.fullmatch(r"[\w/.+@:=,-]+", text, re.ASCII):
        return text
    escaped = re.sub(r'[\\"\x00-\x1f\x7f]', lambda match: f"\\x{ord(match[0]):02x}", text)
    return '"' + escaped.replace("%", "%%") + '"'
