# shellcheck shell=bash
# A Slurm cluster of one node, with the users alice and bob. It runs in mount, network and PID namespaces of
# its own, whose network has only loopback. /usr and /etc get writable overlays there, so that Slurm and
# fairverbs have their usual paths, and nothing outlives the test.
# shellcheck source=../system/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../system/lib.sh"
# shellcheck source=../system/shares-lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../system/shares-lib.sh"

# overlay FOLDER [LAYER]: makes the folder writable, and adds the layer's files if the layer exists.
overlay() {
    local lower=$1 changes=$WORK/changes

    [[ ! -d ${2-} ]] || lower=$2:$1
    mkdir -p "$changes"
    mount -t tmpfs changes "$changes"
    mkdir "$changes"/{upper,work}
    chmod --reference "$1" "$changes/upper"
    mount -t overlay overlay -o "lowerdir=$lower,upperdir=$changes/upper,workdir=$changes/work" "$1"
    umount "$changes"
}

# make_node [SLURM_SETTING]...
make_node() {
    local user uid=61001 program

    ip link set lo up
    # glibc resolves no IPv4 name for Slurm on a host whose only address is 127.0.0.1.
    ip address add 127.0.0.2/8 dev lo
    echo node >/proc/sys/kernel/hostname
    chmod 755 "$WORK"
    overlay /usr "$BUILD/unpacked/root/usr"
    overlay /etc
    overlay /var/log
    overlay /var/spool
    mount -t tmpfs -o mode=755 run /run
    for program in slurm{ctld,d,stepd}; do
        [[ -e /usr/sbin/$program ]] || ln -s "$program-wlm" "/usr/sbin/$program"
    done
    [[ -x /usr/sbin/slurmd && -x /usr/sbin/munged ]] || skip "it takes Slurm; run 'make test-all'"
    PATH=/usr/sbin:/usr/bin
    unset FAIRVERBS_DIR XDG_CONFIG_HOME

    # A container runtime may have mounted this file, and the overlay does not show that mount.
    printf '127.0.0.1 localhost\n127.0.0.2 node\n' >/etc/hosts
    for user in alice bob; do
        echo "$user:x:$uid:$uid::$WORK/$user:/bin/sh" >>/etc/passwd
        echo "$user:x:$uid:" >>/etc/group
        install -d -o $uid -g $uid "$user"
        uid=$((uid + 1))
    done
    rm -rf /etc/slurm /etc/munge
    mkdir -p /etc/slurm /etc/munge /run/munge /var/log/munge /var/spool/slurm{d,ctld}
    mungekey
    printf '%s\n' ClusterName=test SlurmctldHost=node SlurmUser=root MailProg=/bin/true MpiDefault=none \
        SlurmdLogFile=/var/log/slurmd.log StateSaveLocation=/var/spool/slurmctld SlurmdParameters=config_overrides SelectType=select/cons_tres \
        SelectTypeParameters=CR_CPU SchedulerParameters=batch_sched_delay=0,sched_min_interval=0 \
        'NodeName=node CPUs=8' 'PartitionName=all Nodes=node Default=YES' "$@" >/etc/slurm/slurm.conf
}

# as USER COMMAND...: runs the command in the user's home.
as() {
    env -C "$WORK/$1" setpriv --reuid "$1" --regid "$1" --init-groups "${@:2}"
}

is_node_idle() {
    [[ $(sinfo --noheader --format %t 2>/dev/null) == idle ]]
}

has_no_jobs() {
    [[ -z $(squeue --noheader) ]]
}

# terms_of TENANT: prints the account, the weight, the maximum rate and the class.
terms_of() {
    fairverbs tenant list --json |
        jq -r --arg name "$1" '.tenants[] | select(.name == $name) | "\(.account) \(.weight) \(.max_rate_bps) \(.pinned_class)"'
}
