# A package's life on a booted Debian. Each step writes one line to out/steps.
set -eux
step() { echo "$*" >> out/steps.partial; }
# It counts tries, not seconds: on a busy host a try slows down as much as what it waits for.
await() { tries=0; until sh -c "$1"; do tries=$((tries + 1)); [ $tries -lt 100 ] || fail; sleep 2; done; }
fail() { journalctl -n 25 -u slurmdbd -u collectd -u 'slurm-collectors*' -u 'printed*'; exit 1; }
# With bash, since a Python for each try would take the emulated CPUs from what is awaited.
cat > page <<'END'
exec 2>/dev/null 3<>"/dev/tcp/127.0.0.1/$1" || exit
printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3
cat <&3
END

await 'mariadb --skip-ssl -e "CREATE USER IF NOT EXISTS slurm@localhost; GRANT ALL ON *.* TO slurm@localhost"'
chown slurm /etc/slurm/slurmdbd.conf
chmod 600 /etc/slurm/slurmdbd.conf
systemctl restart slurmdbd
await 'sacctmgr -n show cluster'
sacctmgr -i add cluster lab || true
systemctl restart slurmctld slurmd
await 'sinfo -h -o %T | grep -q idle'
salloc -n1 sleep 2

install -D /dev/null /opt/slurm-collectors/bin/pip
step over pip "$(dpkg -i first.deb 2>&1 | grep -c 'was installed with pip')"
rm -r /opt/slurm-collectors
dpkg -i first.deb
step installed "$(slurm-collectors --version)"
step manual "$(ls /usr/share/man/man1/slurm-collectors-usage-review.1.gz /usr/share/bash-completion/completions/slurm-collectors \
    /usr/share/doc/slurm-collectors/copyright | wc -l)"
echo 'timeout: 120' > /etc/slurm-collectors/config.yaml
printf 'timeout: 120\ncluster: named\nsections: [nodes]\noutputs: {type: prometheus, listen: "127.0.0.1:9342"}\n' \
    > /etc/slurm-collectors/clusters/named.yaml
systemctl enable --now slurm-collectors slurm-collectors@named
await "bash page 9341 | grep -q '^slurm_cluster_cpus_configured{cluster=\"lab\"} 2'"
await "bash page 9342 | grep -q '^slurm_cluster_cpus_configured{cluster=\"named\"} 2'"
step run "$(bash page 9341 | grep -c '^slurm_collector_up.* 1$')"

mkdir /etc/systemd/system/slurm-collectors-usage.timer.d
printf '[Timer]\nOnActiveSec=1\nAccuracySec=1\nRandomizedDelaySec=0\n' \
    > /etc/systemd/system/slurm-collectors-usage.timer.d/soon.conf
systemctl daemon-reload
systemctl enable --now slurm-collectors-usage.timer
await 'systemctl show slurm-collectors-usage.service | grep -q "^ExecMainCode=1"'
step timer "$(systemctl show -P Result slurm-collectors-usage.service)"
slurm-collectors usage report --format csv > out/before.csv

slurm-collectors setup collectd > /etc/collectd/slurm.conf
printf 'Include "/etc/collectd/slurm.conf"\nLoadPlugin csv\n<Plugin csv>\nDataDir "/run/csv"\n</Plugin>\n' \
    > /etc/collectd/collectd.conf
systemctl restart collectd
await 'grep -qs , /run/csv/lab/slurm_cluster/gauge-cpus_configured-*'
step collectd "$(tail -n 1 /run/csv/lab/slurm_cluster/gauge-cpus_configured-* | cut -d, -f2)"
systemctl stop collectd

before=$(systemctl show -P MainPID slurm-collectors)
dpkg -i second.deb
slurm-collectors usage report --format csv > out/after.csv
[ "$(systemctl show -P MainPID slurm-collectors)" != "$before" ]
step upgraded "$(dpkg-query -W -f '${Version}' slurm-collectors | cut -d- -f2)" "$(systemctl is-active slurm-collectors)"

# These would take the emulated CPUs from the next steps.
units='slurm-collectors slurm-collectors@named slurm-collectors-usage.timer'
systemctl stop $units slurm-collectors-usage.service

# local_jobs under the printed unit, with a real job and no Prolog. A terminal stands in for the
# GPU's device file: it can be opened, and systemd's usual list of devices lacks it.
mknod -m 666 /dev/lab-gpu c 4 20
cat > /etc/slurm-collectors/clusters/node.yaml <<'END'
timeout: 120
interval: 120
sections: [local_jobs, device]
local_jobs: {by: [user]}
plugins: [/lab/device.py]
outputs: {type: prometheus, listen: "127.0.0.1:9343"}
END
slurm-collectors setup systemd --cluster node --output /run/printed
cmp /run/printed/slurm-collectors@.service /usr/lib/systemd/system/slurm-collectors@.service
cp /run/printed/slurm-collectors@.service /run/systemd/system/printed@.service
runuser -u user1 -- sbatch -D /tmp -n1 --mem=100 --wrap 'exec sleep 3000'
await 'pgrep -u user1 -x sleep'
what_the_unit_sees() {
    systemctl daemon-reload
    systemctl start printed@node
    await "bash page 9343 > out/$1.metrics && grep -q '^slurm_device_opened' out/$1.metrics \
        && grep -q '^slurm_collector_up{.*local_jobs.* 1$' out/$1.metrics"
    systemctl stop printed@node
    owners=$(sed -n 's/^slurm_node_user_use_jobs{.*user="\(.*\)"} 1$/\1/p' "out/$1.metrics")
    opened=$(sed -n 's/^slurm_device_opened{.*} //p' "out/$1.metrics")
    step "$1" sees owner "$owners" and device "$opened"
    rm -r /var/lib/slurm-collectors-node
}
what_the_unit_sees printed
# The control: what the unit leaves out does hide both.
printf '[Service]\nPrivateDevices=yes\nProtectClock=yes\nProtectProc=invisible\n' \
    >> /run/systemd/system/printed@.service
what_the_unit_sees tighter
scancel -u user1
rm /etc/slurm-collectors/clusters/node.yaml /run/systemd/system/printed@.service

systemctl start $units
rm -r /etc/slurm-collectors/config.yaml /etc/slurm-collectors/clusters/named.yaml /etc/systemd/system/*.timer.d
dpkg --purge slurm-collectors
step running "$(pgrep -c -u slurm-collectors || true)"
step left $(find /etc /opt /usr /var/lib \( -name '*slurm?collectors*' -o -name 'slurm-telegraf*' \) -prune | sort)
mv out/steps.partial out/steps
