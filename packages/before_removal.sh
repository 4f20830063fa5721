# Before a removal. The state folders and the config stay.
if [ -d /run/systemd/system ]; then
    systemctl stop 'slurm-collectors*.timer' 'slurm-collectors*.service' || true
fi
if [ -d /etc/systemd/system ]; then
    find /etc/systemd/system -lname '*/lib/systemd/system/slurm-collectors*' -delete
fi
rm -f /var/lib/systemd/timers/stamp-slurm-collectors-usage*.timer
