"""Runs `doctor`, and splits what it prints."""

import re

from ..support import run_cli, write_config


def doctor(folder, *options, status, **keys):
    """Each finding with its fix, on one line."""
    config = write_config(folder, **{"local_jobs": {}, **keys})
    done = run_cli("doctor", "--config", config, *options, status=None)
    assert (done.returncode, done.stderr) == (status, ""), done.stdout
    return [" ".join(text.split()) for text in re.split(r"\n(?=\S)", done.stdout)]


def problems(findings):
    return [text for text in findings if not text.startswith("ok ")]
