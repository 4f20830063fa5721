import re
import textwrap

import pytest

from docs import generate
from slurm_collectors.collection import Collector
from slurm_collectors.config import Config, load
from slurm_collectors.sources.io import DEMO, ReplayIO

from .staging import job, stage
from .support import PROJECT, column, replay

PAGES = sorted(
    [*PROJECT.glob("*.md"), *PROJECT.glob("docs/**/*.md"), *PROJECT.glob("[a-z]*/README.md")]
)


def blocks(page, language):
    pattern = rf"^ *```{language}\n(.*?)^ *```"
    return list(map(textwrap.dedent, re.findall(pattern, page.read_text(), re.M | re.S)))


def test_the_generated_pages_are_current():
    for path, text in generate.pages().items():
        assert path.read_text() == text, f"run `make docs` for {path.name}"


SAMPLES = {
    f"{page.relative_to(PROJECT)}-{number}": text
    for page in PAGES
    for number, text in enumerate(blocks(page, "yaml"), 1)
}


@pytest.mark.parametrize("name", SAMPLES)
def test_each_config_sample_loads(tmp_path, name):
    (tmp_path / "sample.yaml").write_text(SAMPLES[name])
    config = load(str(tmp_path / "sample.yaml"))
    assert config != Config(path=config.path)
    Collector(config, ReplayIO(DEMO))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_worked_example_computes_what_it_says(tmp_path):
    (tmp_path / "site.py").write_text(*blocks(PROJECT / "docs/reference/plugins.md", "python"))
    recording = stage(tmp_path, jobs=[job("SUSPENDED", "cpu=6"), job()])
    points = replay(recording, plugins=[str(tmp_path / "site.py")])
    assert column(points, "slurm_user_suspended", "user", "cpus") == {"ann": 6}


def test_the_how_tos_plugin_counts_the_demos_held_jobs(tmp_path):
    page = PROJECT / "docs/how-to/write-a-plugin.md"
    (tmp_path / "held.py").write_text(*blocks(page, "python"))
    points = replay(DEMO, plugins=[str(tmp_path / "held.py")])
    # In the demo's jobs.txt, user1 holds jobs 15 and 16, and the 50 tasks of 9_[1-99:2].
    assert column(points, "slurm_user_held", "user", "jobs")["user1"] == 52
