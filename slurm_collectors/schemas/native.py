"""Our own names."""

from .. import sections
from ..metrics import allotments, cluster, fairshare, health, jobs, nodes, scheduler, usage
from ..metrics.declare import declared_in

SECTIONS = sections.DEFAULT
# Health comes last, since it reports what was folded in the others.
METRICS = declared_in(cluster, nodes, jobs, fairshare, scheduler, allotments, usage, health)
