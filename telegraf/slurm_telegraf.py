#!/usr/bin/env python3
"""The `slurm-telegraf` command as a file. Run it with the Python that has slurm-collectors."""

from slurm_collectors.cli.telegraf import main

if __name__ == "__main__":
    main()
