"""From Slurm's records to the ledger's rows. `run.sync` is where a sync begins."""
