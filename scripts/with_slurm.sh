#!/bin/bash
# Run a command beside a private one-node SLURM, and stop SLURM when the command ends:
#
#     scripts/with_slurm.sh sbatch --wait --ntasks 2 jobs/fit.sbatch data.csv -o model.h5
#
# It needs root and Debian's slurm-wlm, munge and iproute2. Everything runs in a network namespace
# that has only the loopback interface, and the system's own SLURM and MUNGE files are not touched.
set -euo pipefail

if [[ ${1:-} != --inside ]]; then
    exec unshare --net --mount "$0" --inside "${@:?give a command to run}"
fi
shift
mount -t tmpfs shm /dev/shm # job numbers repeat from one start to the next; see jobs/fit.sbatch
ip link set lo up
ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, getaddrinfo offers SLURM no IPv4

folder=$(mktemp -d)
chmod 755 "$folder" # MUNGE wants its socket within everyone's reach
export SLURM_CONF=$folder/slurm.conf
daemons=()

stop() {
    if ((${#daemons[@]} == 3)); then
        scancel --user root || true
        for _ in {1..60}; do [[ $(squeue --noheader) ]] && sleep 1 || break; done
    fi
    kill "${daemons[@]}" || true
    wait
    rm -rf "$folder"
}
trap stop EXIT

host=$(hostname -s)
cat >"$SLURM_CONF" <<CONF
ClusterName=trial
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$folder/munge.socket,cred_expire=10
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc)
PartitionName=trial Nodes=ALL Default=YES
CONF

mungekey --create --keyfile "$folder/munge.key"
munged --foreground --socket "$folder/munge.socket" --key-file "$folder/munge.key" \
    --pid-file "$folder/munged.pid" --seed-file "$folder/munged.seed" 2>"$folder/munged.log" &
daemons+=($!)
for _ in {1..50}; do [[ -S $folder/munge.socket ]] && break || sleep 0.1; done
for daemon in slurmctld slurmd; do
    $daemon -D >"$folder/$daemon.log" 2>&1 &
    daemons+=($!)
done

for _ in {1..30}; do
    if [[ $(sinfo --noheader --format %t 2>/dev/null) == idle ]]; then
        "$@"
        exit
    fi
    sleep 1
done
echo "SLURM did not start" >&2
tail "$folder"/*.log >&2
exit 1
