"""The text of plugins that work, and of plugins that do not."""

HEAD = "import sys, time\nfrom slurm_collectors.plugin import *\n"


def metric_that(body, name="slurm_site", sections=("jobs",), tags=("kind",), more=""):
    fields = "(int_field('n', 'A number.'), float_field('x', 'Another.'), text_field('t', 'Text.'))"
    return (
        f"@metric({name!r}, 'Help.', tags={tags}, sections={sections}, fields={fields}, {more})\n"
        f"def rows(view):\n    {body}\n"
    )


def section_that(body, name="own", more=""):
    shown = metric_that(
        "yield ('a',), {'n': view.snapshot.records(own)}", f"slurm_{name}", sections=(name,)
    )
    return f"@section({name!r}, 'Help.', {more})\ndef own(context):\n    {body}\n{shown}"


GOOD = metric_that("yield ('a',), {'n': 7}", "slurm_good")
BROKEN = {
    "no_module": "import no_such_module",
    "syntax": "def (",
    "exits": "sys.exit(0)",
    "raises": metric_that("yield ('a',), {'n': 1}; raise KeyError('hunter2')", "slurm_raises"),
    "reader_raises": section_that("raise KeyError('hunter2')", "reader_raises"),
}
HANGING = {
    "import_hangs": "time.sleep(600)",
    "metric_hangs": metric_that("time.sleep(600); yield ('a',), {'n': 1}", "slurm_hangs"),
    "reader_hangs": section_that("time.sleep(600)", "reader_hangs"),
}


def saved(folder, **texts):
    """The paths of files with these names and texts."""
    for name, text in texts.items():
        (folder / f"{name}.py").write_text(f"{HEAD}{text}\n")
    return [str(folder / f"{name}.py") for name in texts]
