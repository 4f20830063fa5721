# After an install or an upgrade. The python3 of Enterprise Linux 8 and SLES 15 is too old.
prefix=/opt/slurm-collectors
for python in python3 python3.14 python3.13 python3.12 python3.11 python3.10 python3.9 none; do
    if [ $python = none ]; then
        echo "slurm-collectors needs a Python from 3.9 to 3.14 in /usr/bin" >&2
        exit 1
    fi
    ln -sfn /usr/bin/$python $prefix/bin/python
    if $prefix/bin/python -B -c 'import slurm_collectors.points' 2>/dev/null; then break; fi
done
$prefix/bin/python -m compileall -qq $prefix/lib/site-packages || true
if ! getent passwd slurm-collectors >/dev/null; then
    # Unless told, SLES 15 puts a new user in the group `users`, who could then read the ledger.
    getent group slurm-collectors >/dev/null || groupadd --system slurm-collectors
    useradd --system --gid slurm-collectors --no-create-home --home-dir / \
        --shell /usr/sbin/nologin slurm-collectors
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    systemctl try-restart slurm-collectors.service 'slurm-collectors@*.service' || true
fi
