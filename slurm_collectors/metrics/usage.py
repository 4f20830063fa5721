"""Totals from the usage ledger."""
