import pytest

from .reports import doctor


def unused(folder, *options, **keys):
    findings = doctor(folder, "--demo", *options, status=0, **keys)
    return [text for text in findings if "has no effect" in text]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ({"local_jobs": {"by": ["user"]}}, "sections: [default, local_jobs]"),
        ({"node_trouble": {"failures": 3}, "sections": ["jobs"]}, "sections: [jobs, node_trouble]"),
        ({"features": ["ib"], "sections": ["jobs"]}, "sections: [jobs, nodes]"),
        ({"groups": ["root"], "sections": ["nodes"]}, "sections: [nodes, jobs]"),
        ({"breakdowns": ["user qos"], "sections": ["nodes"]}, "sections: [nodes, jobs]"),
        ({"breakdowns": ["user qos"], "schemas": ["slurm-influxdb"]}, "add native to `schemas`"),
        ({"rest": {"url": "http://127.0.0.1:1"}}, "source: rest"),
    ],
)
def test_a_key_whose_section_is_off_is_noticed(tmp_path, keys, fix):
    (finding,) = unused(tmp_path, **keys)
    assert finding.startswith(f"warning {next(iter(keys))}: ")
    assert fix in finding


def test_it_is_no_fault_where_the_section_is_on_or_only_the_command_line_leaves_it_out(tmp_path):
    keys = {"local_jobs": {"by": ["user"]}, "sections": ["default", "local_jobs"]}
    assert unused(tmp_path, features=["ib"], groups=["root"], **keys) == []
    assert unused(tmp_path, "--only", "jobs", **keys) == []


@pytest.mark.parametrize(("sections", "is_named"), [("jobs", True), ("node_detail", False)])
def test_an_output_that_lacks_its_section(tmp_path, sections, is_named):
    outputs = [{"type": "monster", "dsn": f"host={tmp_path}"}]
    findings = doctor(tmp_path, "--demo", status=1, sections=sections, outputs=outputs)
    expected = "error outputs: `run` will not start: the monster output needs the section nodes"
    assert any(text.startswith(expected) for text in findings) == is_named
