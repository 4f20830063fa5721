"""The tables of fair-share: the whole tree, a user's paths through it, and an account's subtree."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from rich.text import Text

from ...model.controller import Share
from ...model.shares import ROOT, ShareTree, account_above
from ...model.snapshot import Snapshot
from ...model.users import canonical_user
from ...tables import BRIEF_ROWS, Cell, Screen, Table, counted
from .drawing import printable
from .share_levels import Levels
from .share_words import against_share, figure, percent, short_name

_HEADINGS = (">shares", ">share", ">use", ">use vs share", ">factor")
_LEGEND = "Share and use are of the whole cluster. 5.0x over is five times the share."
# Of a longer path, this many levels are shown at each end, beside the one that costs most.
_PATH_ENDS = 4
# A deeper row would leave no room for its figures, so its depth is given as a number.
_MAX_INDENT = 16


def share_tree(screen: Screen) -> Iterator[Table | Text]:
    """Yield the associations in the order of sshare's tree, indented as it does."""
    tree = ShareTree(screen.snapshot)
    if not tree.shares:
        return
    yield Table(("Fair-share", *_HEADINGS), _tree_rows(tree, tree.shares))
    yield _sentence(_LEGEND)
    if ROOT not in tree.accounts and screen.snapshot.settings.fair_tree:
        yield _sentence(
            "The top of the tree is hidden or missing, and under Fair Tree a share of the cluster"
            " is unknown without it."
        )


def user_paths(
    snapshot: Snapshot, user: str, accounts_with_jobs: Collection[str] = (), max_paths: int = 2
) -> Iterator[Table | Text]:
    """Yield the path of each of a user's associations, with what decides its factor.

    Those in `accounts_with_jobs`, which are in lower case, come first, and then the most used.
    """
    levels = Levels(snapshot)
    associations = _most_used_first(_associations_of(levels.tree, user))
    associations.sort(key=lambda share: share.account.lower() not in accounts_with_jobs)
    for association in associations[:max_paths]:
        path = levels.path(association)
        yield _path_table(levels, path)
        yield _sentence(levels.verdict(path))
    left_out = len(associations) - max_paths
    if left_out > 0:
        yield _left_out(f"{counted(left_out, 'more association')} of this user")


def job_share_sentence(snapshot: Snapshot, user: str, account: str, partition: str) -> str:
    """Return the factor of a job's association and what decides it, or nothing if it has none.

    As in Slurm, an association for the job's partition comes before the one for any partition.
    """
    levels = Levels(snapshot)
    by_partition = {}
    for share in _associations_of(levels.tree, user):
        if share.account.lower() == account.lower():
            by_partition[share.partition.lower()] = share
    association = by_partition.get(partition.lower()) or by_partition.get("")
    if association is None:
        return ""
    sentence = levels.verdict(levels.path(association))
    if association.fairshare is not None:
        sentence = (
            f"The fair-share factor of {short_name(association)} in {association.account} is"
            f" {figure(association.fairshare, 3)}. {sentence}"
        )
    return printable(sentence)


def account_subtree(snapshot: Snapshot, account: str, max_rows: int = 15) -> Iterator[Table | Text]:
    """Yield an account with what is below it, and who uses it. `max_rows` bounds the subtree."""
    levels = Levels(snapshot)
    tree = levels.tree
    subtree = _subtree(tree, account)
    if not subtree:
        return
    shown = _most_used_branches(subtree, max_rows)
    yield Table(("Fair-share", *_HEADINGS), _tree_rows(tree, shown))
    users = [share for share in subtree if share.user]
    if len(shown) < len(subtree):
        users_left_out = len(users) - len([share for share in shown if share.user])
        accounts_left_out = len(subtree) - len(shown) - users_left_out
        counts = []
        if accounts_left_out:
            counts.append(counted(accounts_left_out, "account"))
        if users_left_out:
            counts.append(counted(users_left_out, "user association"))
        yield _left_out(f"{' and '.join(counts)}, with no more usage than these")
    top = subtree[0]
    if top.user:
        yield _sentence("The account's own row and its other users are hidden or missing.")
        return
    if top.account != ROOT:
        yield _sentence(levels.verdict(levels.path(top)))
    yield from _largest_users(top, users)


def _associations_of(tree: ShareTree, user: str) -> list[Share]:
    name = canonical_user(user)
    return [share for share in tree.shares if share.user and canonical_user(share.user) == name]


def _most_used_first(shares: list[Share]) -> list[Share]:
    return sorted(shares, key=lambda share: -(share.raw_usage or 0))


def _subtree(tree: ShareTree, account: str) -> list[Share]:
    """Return an account and all that is below it, in sshare's order."""
    names = {share.account for share in tree.shares if share.account.lower() == account.lower()}
    subtree = []
    for share in tree.shares:
        if share.account in names or share.parent in names:
            names.add(share.account)
            subtree.append(share)
    return subtree


def _most_used_branches(subtree: list[Share], max_rows: int) -> list[Share]:
    """Return the rows with the most usage, each with the accounts above it, in sshare's order."""
    usage_of_account: dict[str, float] = {}
    ranked = []
    for position, share in enumerate(subtree):
        usage = share.raw_usage or 0
        # Resetting an account's RawUsage can leave it below a child's, which must not outrank it.
        usage = min(usage, usage_of_account.get(account_above(share), usage))
        if not share.user:
            usage_of_account[share.account] = usage
        ranked.append((-usage, position))
    positions = sorted(position for _, position in sorted(ranked)[:max_rows])
    return [subtree[position] for position in positions]


def _largest_users(account: Share, associations: list[Share]) -> Iterator[Table | Text]:
    """Yield the users with most of an account's usage, each summed over their associations."""
    usage_of_user: dict[str, float] = {}
    for share in associations:
        if share.raw_usage:
            user = canonical_user(share.user)
            usage_of_user[user] = usage_of_user.get(user, 0) + share.raw_usage
    # The account may also keep the usage of users who have left it.
    total = max(account.raw_usage or 0, sum(usage_of_user.values()))
    users = sorted(usage_of_user, key=lambda user: -usage_of_user[user])
    rows = []
    for user in users[:BRIEF_ROWS]:
        usage = usage_of_user[user]
        rows.append([user, percent(usage / total), figure(usage / 3600, 1)])
    if rows:
        yield Table(("Used by", ">of the account's use", ">billing-hours, decayed"), rows)
    others = users[BRIEF_ROWS:]
    if others:
        rest = sum(usage_of_user[user] for user in others)
        yield _sentence(f"The other {counted(len(others), 'user')} used {percent(rest / total)}.")


def _tree_rows(tree: ShareTree, shares: list[Share]) -> list[list[Cell]]:
    depth_of_account: dict[str, int] = {}
    rows = []
    for share in shares:
        name = short_name(share)
        above = account_above(share)
        depth = 0
        if above in depth_of_account:
            depth = depth_of_account[above] + 1
        elif share.user:
            name = f"{name} in {share.account}"
        if not share.user:
            depth_of_account[share.account] = depth
        rows.append([_indented(name, depth), *_figures(tree, share)])
    return rows


def _path_table(levels: Levels, path: list[Share]) -> Table:
    """Return a row for each level, with the figure by which the cluster's algorithm judges it."""
    headings = ["Fair-share", *_HEADINGS]
    if levels.is_fair_tree:
        headings += [">LevelFS", ">ahead"]
    else:
        headings.append(">effective/share")
    costliest = levels.costliest(path)
    rows: list[list[Cell]] = []
    skipped = 0
    for depth, level in enumerate(path):
        is_in_the_middle = _PATH_ENDS <= depth < len(path) - _PATH_ENDS
        if is_in_the_middle and level is not costliest:
            skipped += 1
            continue
        if skipped:
            blanks = [""] * (len(headings) - 1)
            rows.append([f"({counted(skipped, 'more level')})", *blanks])
            skipped = 0
        name = short_name(level)
        if level.user and depth == 0:
            # No row above names the account, which is root or is hidden.
            name = f"{name} in {level.account}"
        row = [_indented(name, depth), *_figures(levels.tree, level)]
        if levels.is_fair_tree:
            row += [_level_fs(level), levels.users_ahead(level)]
        else:
            row.append(figure(levels.effective_over_share(level), 2))
        rows.append(row)
    return Table(headings, rows)


def _figures(tree: ShareTree, share: Share) -> list[Cell]:
    """Return an association's cells under _HEADINGS."""
    shares: Cell = share.raw_shares
    if share.uses_parent:
        shares = "parent"
    return [
        shares,
        percent(tree.cluster_share(share)),
        percent(tree.cluster_use(share)),
        against_share(tree, share),
        figure(share.fairshare, 3),
    ]


def _level_fs(level: Share) -> Cell:
    if level.level_fs is None and not level.uses_parent:
        return "inf"
    return figure(level.level_fs, 2)


def _indented(name: str, depth: int) -> str:
    if depth > _MAX_INDENT:
        return f"{' ' * _MAX_INDENT}[{depth}] {name}"
    return " " * depth + name


def _left_out(what: str) -> Text:
    return _sentence(f"Left out: {what}. `show --only fairshare` has all.")


def _sentence(words: str) -> Text:
    return Text(printable(words))
