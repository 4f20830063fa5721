"""Adds up each job's samples, and says for how much of the job's time they stand."""

from __future__ import annotations

from ....model.job_summaries import FORMAT_VERSION, MAX_GPUS, GpuSummary, JobSummary
from .. import cgroups
from ..cgroups import Reading
from ..cpu_time import SLACK_SECONDS
from ..gpu_drivers import Card
from ..history import History
from ..host import Host
from ..job_use import MeasuredJob
from ..tallies import GpuTally, JobTally, Tallies

# A sample of memory or of a GPU never stands for more seconds than this.
LONGEST_OBSERVED_INTERVAL = 600
# A job gets an interim summary at this age, and again whenever its age has doubled. So a node that
# dies with its state folder has told of at least half of a longer job.
FIRST_INTERIM_SECONDS = 3600
# No step of a job runs before these, so a cgroup that has one has been there for all its steps.
_FIRST_STEPS = frozenset(("step_batch", "step_extern", "step_interactive", "step_0"))


class Tallier:
    """Moves the history's tallies on to one sample: `add` each of its jobs, and then `finish`."""

    def __init__(self, host: Host, history: History, cluster: str, interval: float) -> None:
        """`interval` is the config's, which an agent need not keep to."""
        self._host = host
        self._now = round(host.sample.uptime, 1)
        self._summaries: list[JobSummary] = []
        last = history.tallies
        if last and (last.boot != history.boot or last.uptime > self._now):
            self._summaries += close_all(last)
            last = None
        boot_time = host.sample.boot_time or 0
        self._last = last or Tallies(cluster, history.boot, boot_time, self._now, interval=0)
        self._elapsed = round(self._now - self._last.uptime, 1)
        self._observed = _observed_part(self._elapsed, max(interval, self._last.interval))
        self._tallies = Tallies(cluster, history.boot, boot_time, self._now, self._elapsed)
        history.tallies = self._tallies

    def add(self, node: str, job_id: str, job: MeasuredJob) -> None:
        """Add one job's sample to its tally."""
        inode = job.cgroup.inode
        tally = self._last.jobs.get(inode)
        if tally and _is_same_cgroup(tally, job_id, job):
            del self._last.jobs[inode]
            _add_cpu_time(tally, job, self._elapsed)
        else:
            tally = self._begin_tally(node, job_id, job)
        self._tallies.jobs[inode] = tally
        age = self._now - tally.start
        observed = min(self._observed, age)
        _note_allocation(tally, job)
        _add_memory(tally, job, observed)
        if job.own_cards:
            _add_cards(tally, job.own_cards, observed)
        if age >= FIRST_INTERIM_SECONDS and age >= 2 * tally.reported_age:
            tally.reported_age = int(age)
            self._summaries.append(_summary(self._tallies, inode, is_running=True))

    def finish(self) -> list[JobSummary]:
        """Return the summaries of the jobs that this sample has not seen, and the interim ones."""
        return self._summaries + close_all(self._last)

    def _begin_tally(self, node: str, job_id: str, job: MeasuredJob) -> JobTally:
        """Return a new cgroup's tally, with its CPU time so far if that is known to be all."""
        tally = JobTally(job_id, self._now, node)
        if self._has_first_step(job.cgroup.paths[0]):
            tally.start = min(self._now, round(job.history.identity.started, 1))
        reading = _cpu_reading(job)
        tally.cpu_reading = reading
        age = round(self._now - tally.start, 1)
        if reading and age and self._is_cpu_time_since_start(job, reading, age):
            tally.cpu_seconds = reading.value
            tally.cpu_observed_seconds = age
        return tally

    def _is_cpu_time_since_start(self, job: MeasuredJob, reading: Reading, age: float) -> bool:
        cpus = job.cgroup.cpus or cgroups.cpus_of_host(self._host)
        if cpus and reading.value > cpus * (age + SLACK_SECONDS):
            return False  # The job is older than we could tell.
        if job.cgroup.version == 2:
            return True
        # From 25.05, v1's cgroup for accounting goes between steps while the others stay.
        return any(self._has_first_step(path) for path in job.cgroup.paths if "cpuacct" in path)

    def _has_first_step(self, path: str) -> bool:
        return not _FIRST_STEPS.isdisjoint(self._host.folders(path))


def close_all(tallies: Tallies) -> list[JobSummary]:
    """Return the last summary of each of these jobs."""
    return [_summary(tallies, inode, is_running=False) for inode in tallies.jobs]


def _observed_part(elapsed: float, usual_interval: float) -> float:
    """Return how many of the seconds since the last sample this one stands for."""
    was_agent_down = elapsed > 2 * usual_interval
    seconds = usual_interval if was_agent_down else elapsed
    return min(seconds, LONGEST_OBSERVED_INTERVAL)


def _is_same_cgroup(tally: JobTally, job_id: str, job: MeasuredJob) -> bool:
    """Return whether the job is the tally's. Older kernels reuse the inode of a cgroup."""
    if tally.job != job_id:
        return False
    uid = job.history.identity.uid
    if uid != tally.uid and uid is not None and tally.uid is not None:
        return False
    last = tally.cpu_reading
    reading = job.cgroup.cpu_time
    if not last or not reading or reading.inode != last.inode:
        return True
    return round(reading.value, 2) >= last.value


def _cpu_reading(job: MeasuredJob) -> Reading | None:
    """Return the job's CPU counter. It has none between steps, though short ones may have run."""
    reading = job.cgroup.cpu_time
    if not reading or not reading.inode:
        return None
    return Reading(round(reading.value, 2), reading.inode)


def _add_cpu_time(tally: JobTally, job: MeasuredJob, elapsed: float) -> None:
    """Count the time since the last sample, if one counter has run all through it."""
    last = tally.cpu_reading
    reading = _cpu_reading(job)
    tally.cpu_reading = reading
    if last and reading and reading.inode == last.inode and not job.has_impossible_cpu_time:
        tally.cpu_seconds = round(tally.cpu_seconds + reading.value - last.value, 2)
        tally.cpu_observed_seconds = round(tally.cpu_observed_seconds + elapsed, 1)


def _note_allocation(tally: JobTally, job: MeasuredJob) -> None:
    """Note whose the job is and what it holds. What this sample cannot tell stays as it was."""
    if tally.uid is None:
        tally.uid = job.history.identity.uid
    figures = job.figures
    tally.cpus = figures.get("cpus_allocated", tally.cpus)
    tally.gpus_allocated = figures.get("gpus_allocated", tally.gpus_allocated)
    memory = figures.get("memory_allocated_bytes", tally.memory_allocated_bytes)
    tally.memory_allocated_bytes = memory


def _add_memory(tally: JobTally, job: MeasuredJob, seconds: float) -> None:
    if job.cgroup.oom_kills:
        tally.oom_kills = job.cgroup.oom_kills.value
    memory = job.figures.get("memory_used_bytes")
    if memory is None:
        return
    tally.samples += 1
    tally.observed_seconds = round(tally.observed_seconds + seconds, 1)
    if tally.memory_peak_bytes is None or memory > tally.memory_peak_bytes:
        tally.memory_peak_bytes = memory


def _add_cards(tally: JobTally, cards: list[Card], seconds: float) -> None:
    """Add the load of the cards that give one, but of no more cards than the job holds."""
    most_cards = MAX_GPUS
    if tally.gpus_allocated is not None:
        most_cards = min(int(tally.gpus_allocated), MAX_GPUS)
    # Without ConstrainDevices, a job can also open cards that it does not hold.
    busiest = sorted(cards, key=lambda card: card.busy or 0, reverse=True)[:most_cards]
    for card in busiest:
        if card.busy is None:
            continue
        if card.id not in tally.gpus:
            tally.gpus[card.id] = _tally_for_new_card(tally, busiest, most_cards)
        gpu = tally.gpus[card.id]
        gpu.observed_seconds = round(gpu.observed_seconds + seconds, 1)
        gpu.busy_seconds = round(gpu.busy_seconds + card.busy * seconds, 2)
        if card.memory is not None:
            gpu.memory_peak_bytes = max(card.memory, gpu.memory_peak_bytes or 0)


def _tally_for_new_card(tally: JobTally, cards: list[Card], most_cards: int) -> GpuTally:
    """Return an empty tally, or take over that of a card which has turned out not to be the job's.

    Idle cards are shared out among the jobs by a guess, since it does not matter which is whose.
    """
    if len(tally.gpus) < most_cards:
        return GpuTally()
    present_ids = {card.id for card in cards}
    absent_ids = [card_id for card_id in tally.gpus if card_id not in present_ids]
    idlest_id = min(absent_ids, key=lambda card_id: tally.gpus[card_id].busy_seconds)
    return tally.gpus.pop(idlest_id)


def _summary(tallies: Tallies, inode: int, is_running: bool) -> JobSummary:
    """Return a job's summary, up to the sample that `tallies` are of."""
    tally = tallies.jobs[inode]
    gpus = []
    for card_id, gpu in sorted(tally.gpus.items()):
        if gpu.observed_seconds:
            busy_seconds = min(gpu.busy_seconds, gpu.observed_seconds)
            gpus.append(
                GpuSummary(card_id, gpu.observed_seconds, busy_seconds, gpu.memory_peak_bytes)
            )
    return JobSummary(
        format=FORMAT_VERSION,
        cluster=tallies.cluster,
        node=tally.node,
        job=int(tally.job),
        cgroup=f"{tallies.boot[:8].strip()}-{inode}",
        start=round(tallies.boot_time + tally.start, 1),
        end=round(tallies.boot_time + tallies.uptime, 1),
        observed_seconds=tally.observed_seconds,
        samples=tally.samples,
        uid=tally.uid,
        is_running=is_running,
        cpus=_whole(tally.cpus),
        cpu_seconds=tally.cpu_seconds if tally.cpu_observed_seconds else None,
        cpu_observed_seconds=tally.cpu_observed_seconds,
        memory_allocated_bytes=_whole(tally.memory_allocated_bytes),
        memory_peak_bytes=_whole(tally.memory_peak_bytes),
        oom_kills=_whole(tally.oom_kills),
        gpus_allocated=_whole(tally.gpus_allocated),
        gpus=tuple(gpus),
    )


def _whole(number: float | None) -> int | None:
    return None if number is None else round(number)
