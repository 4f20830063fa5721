"""A Nagios check of nodes that are down or drained. Run it with the installation's Python."""

import argparse
import sys

import slurm_collectors

STATES = ("OK", "WARNING", "CRITICAL", "UNKNOWN")
OUT_OF_SERVICE = {"DOWN", "DRAIN", "FAIL", "NOT_RESPONDING"}


def check(config: str, warning: int, critical: int) -> tuple[str, str]:
    """Return one of STATES, and the text for Nagios."""
    try:
        snapshot = slurm_collectors.snapshot(config, sections=["nodes"])
    except slurm_collectors.ConfigError as error:
        return "UNKNOWN", str(error)
    if snapshot.nodes is None:
        status = snapshot.health.get("nodes")
        return "UNKNOWN", status.error if status else "this host is not in run_on"
    out = len([node for node in snapshot.nodes if OUT_OF_SERVICE & {node.state, *node.flags}])
    text = f"{out} of {len(snapshot.nodes)} nodes are out of service | out={out}"
    if out >= critical:
        return "CRITICAL", text
    if out >= warning:
        return "WARNING", text
    if snapshot.health["nodes"].partial:
        return "UNKNOWN", snapshot.health["nodes"].partial
    return "OK", text


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config")
    parser.add_argument("-w", "--warning", type=int, default=1)
    parser.add_argument("-c", "--critical", type=int, default=10)
    options = parser.parse_args()
    state, text = check(options.config, options.warning, options.critical)
    print(f"SLURM NODES {state}: {text}")
    sys.exit(STATES.index(state))
