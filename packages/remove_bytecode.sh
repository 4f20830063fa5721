# The package manager knows nothing of what Python has compiled.
find /opt/slurm-collectors -name __pycache__ -prune -exec rm -rf {} +
