import re

import pytest
import yaml

from slurm_collectors import schemas
from slurm_collectors.formats.prometheus import name_of

from ..lab.prometheus import promtool
from .grafana import DASHBOARDS, RULES, rules

CASES = DASHBOARDS / "prometheus-alerts.test.yml"


@pytest.mark.lab
@pytest.mark.parametrize(
    "argv",
    [("check", "rules", "--lint-fatal", RULES), ("test", "rules", CASES)],
    ids=["lint", "run"],
)
def test_promtool_passes(argv):
    done = promtool(*argv)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "SUCCESS" in done.stdout


def test_each_alert_is_shown_firing_and_quiet():
    tests = yaml.safe_load(CASES.read_text())["tests"]
    shown = {(c["alertname"], bool(c["exp_alerts"])) for t in tests for c in t["alert_rule_test"]}
    assert shown == {(rule["alert"], fires) for rule in rules() for fires in (True, False)}


def test_the_rules_read_only_declared_metrics():
    """promtool's cases make up their own series, so they would pass with a misspelt name."""
    measurements = [metric.measurement for metric in schemas.load("native").metrics]
    declared = {name_of(each.name, field) for each in measurements for field in each.fields}
    used = {name for rule in rules() for name in re.findall(r"slurm_\w+", rule["expr"])}
    assert used
    assert used <= declared
