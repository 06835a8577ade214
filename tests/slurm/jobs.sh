#!/bin/bash
# The SPANK plugin under Debian's Slurm, with cgroup v1. under-systemd has cgroup v2.
# labels: programs unsanitized
source "$(dirname "$0")/lib.sh"

LOAD=(fairverbs bench load --duration 240s --events --depth 2048)

start_node_daemon() {
    install -d -o nobody /run/fairverbs
    start_ready daemon setpriv --reuid nobody --regid nogroup --clear-groups \
        fairverbsd --link-rate 200Mbit --state /run/fairverbs/state.json
}

# start_cluster PROCTRACK [PLUGIN_ARGUMENT]...
start_cluster() {
    make_node "ProctrackType=proctrack/$1"
    cmake --install "$BUILD" --prefix /usr >/dev/null
    mount -t tmpfs cgroups /sys/fs/cgroup
    mkdir /sys/fs/cgroup/freezer
    mount -t cgroup -o freezer freezer /sys/fs/cgroup/freezer
    echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf
    echo "required /usr/lib/slurm/spank_fairverbs.so ${*:2}" >/etc/slurm/plugstack.conf
    start munged munged --foreground --force --seed-file /run/munge/seed
    eventually test -S /run/munge/munge.socket.2
    start slurmctld slurmctld -D
    eventually is_listening slurmctld 6817
    start slurmd slurmd -D
    eventually is_node_idle
}

# submit USER [OPTION]... -- SCRIPT: sets JOB to the name of the job's tenant.
submit() {
    JOB=job-$(as "$1" sbatch --parsable "${@:2:$#-3}" --wrap "${!#}")
}

test_more_jobs_gain_a_user_nothing() { # labels: serial
    local heavy light

    start_cluster cgroup
    start_node_daemon
    submit alice --rdma-weight 3 -- "srun ${LOAD[*]}"
    heavy=$JOB
    submit alice -- "FAIRVERBS_TENANT=$heavy FAIRVERBS_WEIGHT=1000 FAIRVERBS_ACCOUNT=bob ${LOAD[*]}"
    light=$JOB
    submit bob -- "${LOAD[*]}"
    expect_shares 40000000 "$heavy=38" "$light=12" "$JOB=50"
    fairverbs account set bob --weight 3
    fairverbs tenant set "$light" --weight 3
    expect_shares 40000000 "$heavy=12" "$light=12" "$JOB=75"

    scancel --partition all
    eventually has_no_jobs
    expect_equal "tenants that are left" 0 "$(fairverbs tenant list --json | jq '.tenants | length')"
    expect_equal "what is stored" bob "$(jq -r '[.orders[] | .tenant // .account] | join(" ")' /run/fairverbs/state.json)"
    expect_equal "lines in the journal" 3 \
        "$(grep -cE "ended: tenant 'job-[0-9]+' of account '(alice|bob)': request_bytes=[1-9][0-9]* .* requests=[1-9][0-9]* held_ns=[1-9]" daemon.log)"
}

# expect_refused PATTERN OPTION: each way to submit must refuse the option.
expect_refused() {
    local command

    printf '#!/bin/sh\n#SBATCH %s\ntrue\n' "$2" >script
    for command in "srun $2 true" "salloc $2 true" "sbatch $2 --wrap true" "sbatch $WORK/script"; do
        # shellcheck disable=SC2086 # It is several words.
        ! as alice $command >refusal.log 2>&1 || fail "$command was accepted"
        grep -qE -- "$1" refusal.log || fail "$command did not say '$1'"
    done
}

test_jobs_get_only_what_the_site_allows() {
    local show=(fairverbs tenant list)

    start_cluster cgroup account=Slurm max-weight=4 max-rate=100Mbit classes=rate,bulk
    start_node_daemon
    expect_output '--rdma-max-rate=RATE' sbatch --help
    expect_refused "--rdma-weight '5': this site allows at most 4" --rdma-weight=5
    expect_refused "--rdma-weight 'heavy': .*1 to 1000" --rdma-weight=heavy
    expect_refused "--rdma-max-rate '1Gbit': this site allows at most 100Mbit" --rdma-max-rate=1Gbit
    expect_refused "--rdma-max-rate 'none': this site allows at most 100Mbit" --rdma-max-rate=none
    expect_refused "--rdma-max-rate '10Gbps': .*10Gbit" --rdma-max-rate=10Gbps
    expect_refused "--rdma-class 'latency': this site allows only (rate and bulk|bulk and rate)" --rdma-class=latency

    expect_output '^job-1 +physics +4 +- +50Mbit +- +bulk' \
        as alice srun --account physics --rdma-weight 4 --rdma-max-rate 50Mbit --rdma-class BULK "${show[@]}"
    expect_output '^job-2 +bob +1 +- +100Mbit +- +- ' as bob srun "${show[@]}"

    # A step inherits the job's options, can replace them, and cannot claim another account.
    as alice sbatch --wait --output steps --account physics --rdma-weight 2 --wrap \
        "srun --rdma-weight 3 ${show[*]}; srun --export ALL,SLURM_JOB_ACCOUNT=biology ${show[*]}" >/dev/null
    expect_equal "the steps' terms" "physics 3 physics 2" "$(awk '/^job-3/ { print $2, $3 }' alice/steps | xargs)"

    # The node checks too, since a user's srun can have any configuration.
    echo "required /usr/lib/slurm/spank_fairverbs.so" >lax.conf
    { cat /etc/slurm/slurm.conf && echo "PlugStackConfig=$WORK/lax.conf"; } >own.conf
    expect_output '^job-4 +alice +1 ' as alice env "SLURM_CONF=$WORK/own.conf" srun --rdma-weight 900 "${show[@]}"
    grep -q "ignoring --rdma-weight '900': this site allows at most 4" stderr || fail "the user was not told"

    echo "required /usr/lib/slurm/spank_fairverbs.so max-wieght=3" >lax.conf
    ! as alice env "SLURM_CONF=$WORK/own.conf" srun true 2>refusal.log || fail "a bad plugstack.conf was taken"
    grep -q "'max-wieght=3' in plugstack.conf: .*the keys are" refusal.log
}

test_a_job_runs_whatever_the_daemon_and_the_environment_do() {
    local stray=(FAIRVERBS_{ACCOUNT=bob,ENDPOINT=absent,DIR=/absent,WEIGHT=heavy,RUN_ID=x,WAIT=never,MOVE_PAGES=2,CM_DEVICE=absent})

    start_cluster cgroup
    submit alice --rdma-weight 5 -- "touch started; until [ -e go ]; do sleep 0.1; done; ${LOAD[*]}"
    eventually test -e alice/started
    grep -q "warning: .*/run/fairverbs" alice/slurm-1.out || fail "the missing daemon got no warning"
    chmod 755 /run/fairverbs
    chown -R nobody /run/fairverbs
    start_node_daemon
    touch alice/go
    eventually is_sending "$JOB"
    expect_equal "a job that is older than the daemon" "alice 5 null null" "$(terms_of "$JOB")"

    as bob env "${stray[@]}" srun fairverbs bench load --count 10 >stray.log 2>&1 || fail "a stray variable failed the job"
    eventually grep -q "ended: tenant 'job-2' of account 'bob': request_bytes=[1-9]" daemon.log
    expect_output '^spin$' as bob env FAIRVERBS_WAIT=spin srun printenv FAIRVERBS_WAIT

    # The daemon stays stopped until the job has ended, so any wait for the daemon would fail the test.
    signal STOP daemon
    expect_output fairverbs as bob srun --ntasks 4 printenv LD_PRELOAD
    expect_equal warnings 1 "$(grep -c 'warning: the daemon in /run/fairverbs is stopped' stderr)"
    scancel --partition all
    eventually has_no_jobs
    signal CONT daemon
    eventually grep -q "ended: tenant '$JOB' of account 'alice'" daemon.log
    is_node_idle || fail "the node is $(sinfo --noheader --format '%t: %E')"
}

test_without_cgroups_the_environment_carries_the_terms() {
    start_cluster linuxproc
    start_node_daemon
    submit alice --rdma-weight 5 --rdma-max-rate 50Mbit -- "${LOAD[*]}"
    eventually is_sending "$JOB"
    expect_equal terms "alice 5 50000000 null" "$(terms_of "$JOB")"
    grep -q "the job has no cgroup" /var/log/slurmd.log || fail "the operator was not told"
    scancel --partition all
    eventually has_no_jobs
}

remove_cgroups() {
    find "$1" -depth -type d -exec rmdir {} + 2>/dev/null
}

# The test runs again in its namespaces. Slurm's cgroups are then below a cgroup of the test's own.
if [[ ! -v JOB_CGROUPS ]]; then
    [[ $(</proc/self/uid_map) =~ \ 4294967295$ && $EUID == 0 ]] || skip "it takes root to run Slurm"
    freezer=$(findmnt -nt cgroup -O freezer -o TARGET | sed -n 1p) || true
    [[ $freezer ]] || skip "this host has no freezer of cgroup v1"
    JOB_CGROUPS=$(mktemp -d "$freezer/fairverbs-slurm.XXXXXX" 2>/dev/null) || skip "this user may not make a cgroup"
    export JOB_CGROUPS
    trap 'within 10 remove_cgroups "$JOB_CGROUPS"' EXIT
    # shellcheck disable=SC2016 # The inner shell expands it.
    (echo 0 >"$JOB_CGROUPS/cgroup.procs" &&
        exec unshare --cgroup --mount --net --uts --ipc --pid --fork --kill-child --mount-proc \
            bash -c '"$@"; exit' init "$0" "$@")
    exit
fi
run_test "$@"
