# Before an install. pip's files would stay, and run in place of the package's.
if [ -e /opt/slurm-collectors/bin/pip ]; then
    echo "/opt/slurm-collectors was installed with pip; delete that folder and the links to it" \
        "in /usr/bin first. The config and the state are elsewhere." >&2
    exit 1
fi
