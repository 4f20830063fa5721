"""A whole section: a Slurm command, a metric, a table, a check and an anonymizer.

List this file under `plugins`.
"""

from collections.abc import Iterator

from slurm_collectors.plugin import (
    Context,
    Examination,
    Finding,
    Row,
    Screen,
    StandIns,
    Table,
    View,
    ask_slurm,
    int_field,
    metric,
    section,
)


def anonymize(lines: list[str], stand_ins: StandIns) -> Iterator[str]:
    for line in lines:
        user, priority = line.split("|")
        yield f"{stand_ins.of('user', user)}|{int(priority)}"


def tables(screen: Screen) -> Iterator[Table]:
    rows = [[point["user"], point["highest"]] for point in screen.values("slurm_user_priority")]
    yield Table(["Priorities", ">highest"], rows)


def checks(examination: Examination) -> Iterator[Finding]:
    highest = examination.snapshot.records(priorities) or {}
    if len(highest) > 1 and len(set(highest.values())) == 1:
        text = "all users' first jobs have the same priority"
        yield Finding("warning", "priorities", text, "set PriorityWeightFairshare in slurm.conf")


# user1|10523
@section("priorities", "Priorities.", answers={"sprio": anonymize}, tables=tables, checks=checks)
def priorities(context: Context) -> dict[str, int]:
    """Return the highest priority among each user's pending jobs."""
    highest: dict[str, int] = {}
    for line in ask_slurm(context, "sprio", "sprio", "--noheader", "--format=%u|%Y"):
        user, priority = line.split("|")
        highest[user] = max(int(priority), highest.get(user, 0))
        context.status.rows += 1
    return highest


@metric(
    "slurm_user_priority",
    "The priorities of pending jobs, by user.",
    tags=("user",),
    sections=("priorities",),
    fields=(int_field("highest", "The highest priority among the user's pending jobs."),),
    fold=("user", "highest"),
)
def user_priority(view: View) -> Iterator[Row]:
    for user, highest in (view.snapshot.records(priorities) or {}).items():
        yield (user,), {"highest": highest}
