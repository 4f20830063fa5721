"""The one spelling of a user's name in measurements and reports."""

from __future__ import annotations


def canonical_user(login: str) -> str:
    """Return the name under which a login is counted: the login in lower case.

    squeue and sdiag spell a name as passwd does, sshare as slurmdbd stores it, and sacct in either
    way. slurmdbd stores lower case unless it has PreserveCaseUser, and even then takes names that
    differ only in case for one user. Lower case is the only spelling that every host can work out
    from any of these.

    Records keep Slurm's spelling. Use that, not this, to look a user up in passwd or LDAP.
    """
    return login.lower()
