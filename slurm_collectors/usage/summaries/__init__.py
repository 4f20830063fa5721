"""Brings what nodes and jobstats measured of each job into the ledger, during a sync."""
