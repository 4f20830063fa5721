"""What a collection is measured against: the bare commands, exporters, and Slurm's own endpoint."""

from __future__ import annotations

import shlex
import subprocess
import urllib.request
from pathlib import Path
from typing import Any

from slurm_collectors.config.keys import Cli
from slurm_collectors.sources.commands import controller, jobs, nodes, scheduler, shares
from slurm_collectors.sources.commands.runner import environment
from tests.lab.daemon import free_port, listening, wait_for

from .measure import Work, peak_mb

_ENDPOINTS = ("jobs", "jobs-users-accts", "nodes", "partitions", "scheduler")


def bare_commands(cluster: Any) -> Work:
    """Return the work of running a default collection's commands at once, and reading nothing."""
    argvs: list[tuple[str, ...]] = [
        nodes.NODES,
        nodes.PARTITIONS,
        jobs.command(),
        shares.SHARES,
        scheduler.SCHEDULER,
        controller.LICENSES,
        controller.RESERVATIONS,
        ("scontrol", "ping"),
        ("sacctmgr", "ping"),
    ]
    commands = [[cluster.bin_dir / name, *arguments] for name, *arguments in argvs]

    def work() -> float:
        env = environment(Cli())
        started = [subprocess.Popen(argv, stdout=subprocess.DEVNULL, env=env) for argv in commands]
        statuses = [process.wait() for process in started]
        if any(status != 0 for status in statuses):
            raise SystemExit("a bare command failed")
        return 0

    return work


def exporter(cluster: Any, command: str) -> Work:
    """Return the work of one scrape. The exporter starts afresh, so that no cache answers."""

    def work() -> float:
        port = free_port()
        argv = shlex.split(command.replace("{address}", f"127.0.0.1:{port}"))
        env = {**cluster.env, "PATH": f"{cluster.bin_dir}:{cluster.env['PATH']}"}
        with subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL) as process:
            try:
                wait_for(lambda: listening(port), argv[0], every=0.01)
                _scrape(f"http://127.0.0.1:{port}/metrics")
                return peak_mb(Path(f"/proc/{process.pid}/status").read_text())
            finally:
                process.terminate()

    return work


def metrics_endpoint(cluster: Any) -> Work:
    """Return the work of scraping all of slurmctld's own metrics."""

    def work() -> float:
        for name in _ENDPOINTS:
            _scrape(f"http://127.0.0.1:{cluster.ports['slurmctld']}/metrics/{name}")
        return 0

    return work


def _scrape(url: str) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=900) as answer:
        if b"\nslurm_" not in answer.read():
            raise SystemExit(f"{url} gave no Slurm metrics")
