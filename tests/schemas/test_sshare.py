import os
import random

from prometheus_client.parser import text_string_to_metric_families

from slurm_collectors.config import Config
from slurm_collectors.formats import graphite, render
from slurm_collectors.points import Point
from slurm_collectors.schemas.sshare import sshare

from ..support import RECORDINGS, replay

FIELDS = ["rawshares", "normshares", "rawusage", "normusage", "fairshare"]


def sshare_said(release):
    """By account, user, partition and field. user2 has the 30 shares of `physics`."""
    text = (RECORDINGS / release / "shares.txt").read_text().replace("user2||parent", "user2||30")
    rows = (line.strip().split("|") for line in text.splitlines())
    return {
        (*row[:3], field): float(cell)
        for row in rows
        for field, cell in zip(FIELDS, [*row[3:7], row[8]])
        if row[1]
    }


def paths(*associations):
    tags = (dict(zip(sshare.measurement.tags, (*each, "fairshare"))) for each in associations)
    points = [Point("sshare", each, {"value": 1.0}, 60, sshare.measurement) for each in tags]
    return [path for path, _, _ in graphite.series(points, Config(node_name="ctl"))]


def test_the_gauge(release):
    text = "".join(render("prometheus", replay(release, schemas=["sshare"]), Config()))
    (family,) = text_string_to_metric_families(text)
    assert (family.name, family.type, len(family.samples)) == ("sshare", "gauge", 30)
    assert 'sshare{account="physics",user="user2",field="rawshares"} 30.0\n' in text
    keys = ("account", "user", "partition", "field")
    found = {tuple(s.labels.get(key, "") for key in keys): s.value for s in family.samples}
    assert found == sshare_said(release)


def test_diamonds_paths():
    series = graphite.series(replay("24.11", schemas=["sshare"]), Config())
    host = os.uname().nodename.partition(".")[0]
    assert {path: value for path, value, _ in series} == {
        f"servers.{host}.sshare.{account}.{user}{partition and '@'}{partition}.{field}": value
        for (account, user, partition, field), value in sshare_said("24.11").items()
    }


def test_a_path_is_never_shared_or_broken():
    assert paths(("a.b", "c", ""), ("a", "b.c", ""), ("x y/..", "{host}", "")) == [
        "servers.ctl.sshare.a.b.c.fairshare",
        "sshare.a.b%2Ec._none.fairshare.value",
        "servers.ctl.sshare.x%20y%2F._none._none.{host}.fairshare",
    ]
    chance, pieces = random.Random(1), [*"a.@ /;\n%é\u2028", "%20", "_none", "\U0001f600" * 70]
    names = ["".join(chance.choices(pieces, k=chance.randint(1, 3))) for _ in range(60)]
    associations = {tuple(chance.choices(names, k=3)) for _ in range(2000)}
    found = paths(*associations)
    assert len(set(found)) == len(associations)
    for path in found:
        assert len(path.split()) == 1 and not {"/", ";"} & set(path)
        assert all(0 < len(part.encode()) <= 250 for part in path.split("."))
