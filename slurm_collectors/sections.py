"""The sections that an administrator switches on, and the kinds of data that each one reads."""

NEEDS: dict[str, tuple[str, ...]] = {
    "nodes": ("nodes", "partitions"),
    "jobs": ("jobs",),
    "fairshare": ("shares",),
    "scheduler": ("scheduler",),
    "licenses": ("licenses",),
    "reservations": ("reservations",),
    "node_detail": ("nodes", "partitions"),
    "local_node": ("local_node",),
    "limits": ("limits",),
    "usage": ("usage",),
}
DEFAULT = ("nodes", "jobs", "fairshare", "scheduler", "licenses", "reservations")

# Look-ups that follow `jobs` when they are configured. Each has a health point of its own.
LOOKUPS = ("groups", "ldap")

# The words in Slurm's PrivateData that hide some or all of a kind from an ordinary user.
PRIVATE_DATA = {
    "jobs": ("jobs",),
    "job_details": ("jobs",),
    "shares": ("usage",),
    "limits": ("usage", "users"),
    "nodes": ("nodes", "partitions"),
    "partitions": ("partitions",),
    "reservations": ("reservations",),
}
