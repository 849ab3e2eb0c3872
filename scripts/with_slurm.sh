#!/bin/bash
# Run a command beside a private SLURM of several nodes, all on this machine:
#
#     scripts/with_slurm.sh sbatch --wait --ntasks 2 jobs/fit.sbatch data.csv -o model.h5
#
#   --nodes N     node1 to nodeN; 3 by default
#   --cpus N      of each node; 1 by default
#   --delay MS    of every packet that leaves a node
#   --share DIR   a folder in /tmp that the nodes see, beside the current one and this clone
#
# The command may call `lose_node NAME`, which cuts that node's link and kills all that runs on it.
#
# It needs root and Debian's slurm-wlm, munge and iproute2. Each node has its own network, processes,
# host name, /dev/shm and /tmp. All of it lives in namespaces that end with the script, however
# that ends, and none has a way to the machine's own network.
set -euo pipefail

script=$(realpath "$0")
folder=/run/cluster # on a file system of its own
subnet=10.77.0
private=(unshare --net --mount --uts --ipc --pid --fork --kill-child --mount-proc)

fail() {
    echo "with_slurm.sh: $*" >&2
    exit 2
}

await() {
    for _ in {1..600}; do "$@" &>/dev/null && return || sleep 0.1; done
    tail "$folder"/*.log >&2
    fail "gave up waiting for: $*"
}

join_network() { # DEVICE NUMBER
    ip link set lo up
    ip address add "$subnet.$2/24" dev "$1"
    ip link set "$1" mtu 9000 up
}

run_node() { # NUMBER SHARED_FOLDER...
    local name=node$1 number=$1 shared
    shift
    hostname "$name"
    mount -t tmpfs shm /dev/shm
    mount --rbind /tmp "$folder/outer_tmp"
    mount -t tmpfs tmp /tmp
    for shared; do
        if [[ $shared == /tmp/* ]]; then
            mkdir -p "$shared"
            mount --rbind "$folder/outer_tmp/${shared#/tmp/}" "$shared"
        fi
    done
    touch "$folder/$name.started"
    await ip link show eth0
    join_network eth0 "$number"
    slurmd -D &
    wait
}

start_node() { # NUMBER
    local name=node$1
    "${private[@]}" "$script" --as-node "$1" "${shared[@]}" &>"$folder/$name.log" &
    disown
    echo $! >"$folder/$name.pid"
    await test -e "$folder/$name.started"
    [[ $delay ]] || ip link add name "$name" type veth peer name "far$1"
    await ip link set "far$1" netns "$(<"$folder/$name.pid")" name eth0
    ip link set "$name" mtu 9000 master switch up
}

configure() {
    mkdir -p "$folder"/{bin,outer_tmp}
    {
        echo "127.0.0.1 localhost"
        echo "$subnet.254 head"
        for number in $(seq "$nodes"); do echo "$subnet.$number node$number"; done
    } >"$folder/hosts"
    mount --bind "$folder/hosts" /etc/hosts
    cat >"$SLURM_CONF" <<CONF
ClusterName=trial
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket=$folder/munge.socket,cred_expire=10
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/%n.spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/%n.slurmd.pid
SlurmdTimeout=15
KillWait=10
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=node[1-$nodes] CPUs=$cpus
PartitionName=trial Nodes=ALL Default=YES
CONF
    cat >"$folder/bin/lose_node" <<LOSE
#!/bin/sh -e
pid=\$(cat "$folder/\${1:?name a node}.pid")
ip link set "\$1" down
rm "$folder/\$1.pid"
kill -KILL "\$pid"
LOSE
    chmod +x "$folder/bin/lose_node"
}

all_idle() { [[ $(sinfo --noheader --format "%t %D") == "idle $nodes" ]]; }

run_head() { # COMMAND...
    hostname head
    mount -t tmpfs -o mode=755 run /run
    mount -t tmpfs shm /dev/shm
    export SLURM_CONF=$folder/slurm.conf PATH=$folder/bin:$PATH
    configure
    ip link add name switch type bridge
    join_network switch 254
    if [[ $delay ]]; then
        # shellcheck disable=SC2046
        nice -n -10 python3 "${script%/*}/delayed_link.py" "$delay" \
            $(for number in $(seq "$nodes"); do echo "node$number:far$number"; done) &
    fi
    mungekey --create --keyfile "$folder/munge.key"
    munged --foreground --socket "$folder/munge.socket" --key-file "$folder/munge.key" \
        --pid-file "$folder/munged.pid" --seed-file "$folder/munged.seed" &>"$folder/munged.log" &
    await test -S "$folder/munge.socket"
    slurmctld -D &>"$folder/slurmctld.log" &
    for number in $(seq "$nodes"); do start_node "$number"; done
    await all_idle
    "$@"
}

if [[ ${1:-} == --as-node ]]; then
    (($$ == 1)) || fail "--as-node is for its own use"
    run_node "${@:2}"
    exit
fi

given=("$@") inside='' nodes=3 cpus=1 delay='' shared=("$(pwd -P)" "${script%/*/*}")
while [[ ${1:-} == --* ]]; do
    case $1=${2:-} in
    --as-head=*) inside=yes && shift && continue ;;
    --nodes=*) nodes=${2:-} ;;
    --cpus=*) cpus=${2:-} ;;
    --delay=?*) delay=$2 ;;
    --share=?*) shared+=("$(realpath -e "$2")") ;;
    *) fail "unknown or incomplete option $1" ;;
    esac
    shift 2 || fail "$1 needs a value"
done
[[ $nodes =~ ^[1-9][0-9]?$ && $cpus =~ ^[1-9][0-9]*$ ]] || fail "--nodes is 1 to 99, --cpus 1 or more"
[[ $delay =~ ^([0-9]+\.?[0-9]*)?$ ]] || fail "--delay is a number of milliseconds"
(($#)) || fail "give a command to run"

if [[ $inside ]] && (($$ == 1)); then # only the first process of a new namespace has that number
    run_head "$@"
    exit
fi
((EUID == 0)) || fail "it needs root"
[[ $(pwd -P) != /tmp ]] || fail "each node has a /tmp of its own, so start in another folder"
for program in slurmctld slurmd munged ip; do
    command -v $program >/dev/null || fail "$program is not on the PATH"
done
# unshare ignores SIGTERM, but everything ends when it is killed, as it is with this shell.
setpriv --pdeathsig KILL "${private[@]}" "$script" --as-head "${given[@]}" <&0 &
wait $!
