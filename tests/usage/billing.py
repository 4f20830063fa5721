"""Ways to a site's statements, for the tests of billing."""

from collections import Counter
from datetime import date
from decimal import Decimal

from slurm_collectors import usage_statement
from slurm_collectors.usage.closing import close_month, reopen_month
from slurm_collectors.usage.days import days_of_month
from slurm_collectors.usage.reports.period import run_report
from slurm_collectors.usage.reports.statement import Statements
from slurm_collectors.usage.reports.statement.formats import FORMATS


def close(site, month, force=False):
    return close_month(site.config(), date.fromisoformat(f"{month}-01"), force)


def reopen(site, month):
    return reopen_month(site.config(), date.fromisoformat(f"{month}-01"))


def rows(site, month, account=None, **options):
    return usage_statement(site.config(), month=month, account=account, **options)


def lines(site, month, account, *columns, kind=None):
    """These columns of each row, or of each row of one kind."""
    return [
        tuple(row[column] for column in columns)
        for row in rows(site, month, account)
        if kind in (None, row["kind"])
    ]


def amounts(statement_rows, *keys):
    """The sums of the amounts by these columns, without those that come to 0."""
    sums = Counter()
    for row in statement_rows:
        sums[tuple(row[key] for key in keys)] += Decimal(repr(row["amount"]))
    return {key: amount for key, amount in sums.items() if amount}


def texts(site, month, account=None, formats=FORMATS, **options):
    """The text of each statement, by its account and its format."""
    with run_report(site.config(), *days_of_month(month), Statements(account, **options)) as made:
        return {
            (statement.account, name): "".join(FORMATS[name](statement))
            for statement in made
            for name in formats
        }
