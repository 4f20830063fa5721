"""Fair-share, as sshare gives it, and as shares of the whole cluster that can be compared."""

from __future__ import annotations

from collections.abc import Iterator

from ..model.controller import Share
from ..model.shares import ShareTree
from ..points import Fields, float_field, int_field, present
from .declare import Row, metric
from .grouping import association_tags
from .view import View

_FIELDS = (
    int_field(
        "raw_shares",
        "sshare's RawShares: the association's shares. With Fairshare=parent, those of its"
        " nearest ancestor.",
    ),
    float_field(
        "norm_shares",
        "sshare's NormShares: the association's part of its siblings' shares under Fair Tree, and"
        " of the cluster's otherwise.",
        "ratio",
    ),
    float_field(
        "raw_usage",
        "sshare's RawUsage: the association's decayed usage, in billing units times seconds.",
        "seconds",
    ),
    float_field(
        "norm_usage",
        "sshare's NormUsage: the association's usage, as a ratio of the whole cluster's.",
        "ratio",
    ),
    float_field(
        "effective_usage",
        "sshare's EffectvUsage: the association's usage as the fair-share algorithm weighs it.",
        "ratio",
    ),
    float_field(
        "fairshare",
        "sshare's FairShare: the fair-share factor. An account has one only with the classic"
        " algorithm, from an sshare before 25.11.",
        "ratio",
    ),
    float_field(
        "level_fs",
        "sshare's LevelFS under Fair Tree: shares over usage, among siblings. Absent if infinite.",
    ),
    float_field(
        "cluster_share_ratio",
        "The association's share of the whole cluster, to compare with `norm_usage`. Absent with"
        " Fairshare=parent, and under Fair Tree if PrivateData hides the tree.",
    ),
    float_field(
        "share_used_ratio",
        "`norm_usage` divided by `cluster_share_ratio`. Above 1, the association has used more"
        " than its share. Absent for `root`, and where the share is absent or 0.",
    ),
)


@metric(
    "slurm_fairshare",
    "The fair-share of each user association. Most have no `partition`.",
    tags=("account", "user", "partition"),
    sections=("fairshare",),
    fields=_FIELDS,
    fold=("user", "raw_usage"),
)
def fairshare(view: View) -> Iterator[Row]:
    shares = [share for share in view.snapshot.shares or () if share.user]
    tags_of = association_tags(shares)
    tree = ShareTree(view.snapshot)
    fair_tree = view.snapshot.settings.fair_tree
    for share in shares:
        yield tags_of[share.account, share.user, share.partition], _fields(share, tree, fair_tree)


@metric(
    "slurm_account_fairshare",
    "The fair-share of each account, at every depth. `root` has no `parent`.",
    tags=("account", "parent"),
    sections=("fairshare",),
    fields=_FIELDS,
    fold=("account", "raw_usage"),
)
def account_fairshare(view: View) -> Iterator[Row]:
    tree = ShareTree(view.snapshot)
    fair_tree = view.snapshot.settings.fair_tree
    for share in view.snapshot.shares or ():
        if not share.user:
            yield (share.account, share.parent), _fields(share, tree, fair_tree)


def _fields(share: Share, tree: ShareTree, fair_tree: bool) -> Fields:
    cluster_share = tree.cluster_share(share)
    return present(
        raw_shares=share.raw_shares,
        norm_shares=share.norm_shares,
        raw_usage=share.raw_usage,
        norm_usage=share.norm_usage,
        effective_usage=share.effective_usage,
        fairshare=share.fairshare,
        # The classic algorithm has no LevelFS, which sshare then prints as 0.
        level_fs=share.level_fs if fair_tree else None,
        cluster_share_ratio=cluster_share,
        share_used_ratio=tree.share_used(share, cluster_share),
    )
