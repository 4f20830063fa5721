"""The usage ledger: daily totals from Slurm's accounting, kept in the state file."""
