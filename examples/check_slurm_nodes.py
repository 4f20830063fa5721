"""A Nagios check of nodes that are down or drained. Run it with the installation's Python."""

import argparse
import sys

import slurm_collectors

STATES = ("OK", "WARNING", "CRITICAL", "UNKNOWN")
OUT_OF_SERVICE = {"DOWN", "DRAIN", "FAIL", "NOT_RESPONDING"}


def check(config: str, warning: int, critical: int) -> tuple[str, str]:
    try:
        snapshot = slurm_collectors.snapshot(config, sections=["nodes"])
    except slurm_collectors.ConfigError as error:
        return "UNKNOWN", str(error)
    if snapshot.nodes is None:
        status = snapshot.health.get("nodes")
        return "UNKNOWN", status.error if status else "this host is not in run_on"
    out = sum(1 for node in snapshot.nodes if OUT_OF_SERVICE & {node.state, *node.flags})
    state = "CRITICAL" if out >= critical else "WARNING" if out >= warning else "OK"
    if state == "OK" and snapshot.health["nodes"].partial:
        return "UNKNOWN", snapshot.health["nodes"].partial
    return state, f"{out} of {len(snapshot.nodes)} nodes are out of service | out={out}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config")
    parser.add_argument("-w", "--warning", type=int, default=1)
    parser.add_argument("-c", "--critical", type=int, default=10)
    state, text = check(**vars(parser.parse_args()))
    print(f"SLURM NODES {state}: {text}")
    sys.exit(STATES.index(state))
