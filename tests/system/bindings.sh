#!/bin/bash
# Tenants that are bound to cgroups, and removing what commands have set.
HERE=$(dirname "$(realpath "$0")")
source "$HERE/users-lib.sh"

# Gives the test a cgroup of its own, with the children `one`, `one/step` and `two`. JOBS is its path as
# /proc/PID/cgroup shows it.
make_cgroups() {
    local hierarchy

    hierarchy=$(findmnt -nt cgroup2 -o TARGET | sed -n 1p)
    [[ $(readlink /proc/self/ns/cgroup) == "cgroup:[4026531835]" ]] || skip "this is not the host's cgroup namespace"
    if [[ ! $hierarchy ]] || ! CGROUP=$(mktemp -d "$hierarchy/fairverbs-bound.XXXXXX" 2>/dev/null); then
        skip "this user may not make a cgroup"
    fi
    mkdir -p "$CGROUP"/{one/step,two}
    JOBS=/${CGROUP##*/}
    trap 'remove_cgroups $? && :; clean_up "the last one of the test"' EXIT
}

# remove_cgroups STATUS: returns that status, for clean_up.
remove_cgroups() {
    kill_all_but ''
    rmdir "$CGROUP"/{one/step,one,two,} || true
    return "$1"
}

# exec_in CGROUP UID COMMAND...
exec_in() {
    echo 0 >"$CGROUP/$1/cgroup.procs"
    exec_as "${@:2}"
}

run_in() (
    exec_in "$@"
)

# flood_in NAME CGROUP UID [VARIABLE=VALUE]...: the process asks for a tenant of its own name.
flood_in() {
    start_ready "$1" exec_in "$2" "$3" env "${@:4}" fairverbs run --tenant "$1" --weight 900 --class latency -- \
        system-tenant flood 1 65536
}

# terms_of TENANT: prints the account, the weight, the maximum rate and the class.
terms_of() {
    fairverbs tenant list --json |
        jq -r --arg name "$1" '.tenants[] | select(.name == $name) | "\(.account) \(.weight) \(.max_rate_bps) \(.pinned_class)"'
}

stored() {
    jq -r '[.orders[] | .tenant // .account] | sort | join(" ")' "$FAIRVERBS_DIR/state.json"
}

test_a_job_cannot_leave_its_tenant_or_raise_its_terms() { # labels: quick
    make_cgroups
    start_shared_daemon -- --link-rate 200Mbit
    fairverbs tenant bind job --cgroup "$JOBS/one" --weight 2 --max-rate 50Mbit
    flood_in first one "$ALICE" FAIRVERBS_ACCOUNT=other
    flood_in second one/step "$ALICE"
    expect_equal tenants job "$(status '[tenants[].name] | join(" ")')"
    run_in one "$ALICE" fairverbs run --max-rate 1Gbit -- true
    expect_equal terms "$ALICE 2 50000000 null" "$(terms_of job)"
    ! as "$ALICE" fairverbs tenant set job --weight 9 2>weight.log || fail "the job's user raised its weight"
    grep -q "only an operator may set its weight" weight.log
    ! as "$ALICE" fairverbs tenant set job --max-rate 60Mbit 2>rate.log || fail "the job's user raised its rate"
    grep -q "the operator has set the max-rate of 'job' to 50Mbit" rate.log
    as "$ALICE" fairverbs tenant set job --max-rate 40Mbit
    fairverbs tenant bind job --class bulk
    expect_equal "terms after two changes" "$ALICE 2 40000000 bulk" "$(terms_of job)"

    # The name does not lead into the job from outside.
    start_ready outsider exec_as "$ALICE" fairverbs run --tenant job -- system-tenant flood 1 65536
    expect_equal tenants 2 "$(status 'tenants | length')"
    run_in one "$ALICE" unshare --map-root-user --pid --fork --mount-proc true || return 0
    expect_output '^job ' run_in one "$ALICE" unshare --map-root-user --pid --fork --mount-proc fairverbs tenant list
}

test_the_innermost_binding_names_the_account() { # labels: quick
    make_cgroups
    start_shared_daemon --
    fairverbs tenant bind inner --cgroup "$JOBS/one/step" --account physics
    fairverbs tenant bind outer --cgroup "$JOBS/one"
    expect_equal "a binding with no process" "physics 1 null null" "$(terms_of inner)"
    flood_in first one/step "$ALICE"
    flood_in second one "$BOB"
    flood_in third two "$BOB"
    expect_equal tenants "physics/inner $BOB/outer $BOB/third" "$(status '[tenants[] | "\(.account)/\(.name)"] | join(" ")')"
    ! run_in one 0 fairverbs account set root --weight 2 2>refusal.log || fail "a job of root is an operator"
}

test_terms_last_through_steps_and_a_restart_and_end_with_the_job() { # labels: quick
    local bytes

    make_cgroups
    start_shared_daemon -- --link-rate 200Mbit
    fairverbs tenant bind job --cgroup "$JOBS/one"
    run_in one "$ALICE" fairverbs status >/dev/null
    fairverbs tenant set job --weight 7 --min-rate 150Mbit
    stop daemon
    fairverbs tenant bind job --max-rate 180Mbit
    start_ready daemon exec_as "$OWNER" fairverbsd --link-rate 200Mbit
    run_in one "$ALICE" fairverbs run -- system-tenant checked 3 >/dev/null
    bytes=$(status 'tenant("job").request_bytes')
    run_in one/step "$ALICE" fairverbs run -- system-tenant checked 3 >/dev/null
    expect_equal terms "$ALICE 7 180000000 null" "$(terms_of job)"
    expect_equal "the state file" job "$(stored)"
    expect_refusal 1 minimums fairverbs account set root --min-rate 100Mbit

    fairverbs tenant unbind job
    expect_equal "terms after the end" "" "$(terms_of job)"
    expect_equal "the state file after the end" "" "$(stored)"
    ((bytes > 0)) || fail "the first step sent nothing"
    expect_equal "lines in the journal" 1 \
        "$(grep -cE "ended: tenant 'job' of account '$ALICE': request_bytes=$((2 * bytes)) target_bytes=[0-9]+ requests=[1-9][0-9]* held_ns=[0-9]+$" daemon.log)"
    fairverbs account set root --min-rate 100Mbit
}

test_only_operators_bind() { # labels: quick
    start_shared_daemon --
    expect_refusal 1 "only root and the daemon's owner" \
        setpriv --reuid "$ALICE" fairverbs tenant bind mine --cgroup /mine
    fairverbs tenant bind job --cgroup /job
    expect_refusal 1 "only root and the daemon's owner" setpriv --reuid "$ALICE" fairverbs tenant unbind job
    as "$OWNER" fairverbs tenant bind other --cgroup /other
    stop daemon
    chmod 777 "$FAIRVERBS_DIR/bindings"
    start_ready daemon exec_as "$OWNER" fairverbsd
    grep -q "ignoring .*bindings, since users other than operators can write" daemon.log
    expect_equal bindings "" "$(terms_of job)"
}

test_bad_bindings_get_one_line() { # labels: quick
    expect_refusal 1 "no tenant 'job' is bound$" fairverbs tenant unbind job
    expect_refusal 1 "give --cgroup" fairverbs tenant bind job --weight 2
    expect_refusal 2 "--cgroup 'job'.*give a path" fairverbs tenant bind job --cgroup job
    expect_refusal 1 "can have no '/'" fairverbs tenant bind ../job --cgroup /job
    cp "$HERE/binding-v1.json" "$FAIRVERBS_DIR/bindings/job-42.json"
    start_daemon
    expect_equal "a file of version 1" "physics 3 10000000000 bulk" "$(terms_of job-42)"
    cp "$FAIRVERBS_DIR"/bindings/{job-42,copy}.json
    sed -i 's/"3"/"0"/' "$FAIRVERBS_DIR/bindings/job-42.json"
    expect_equal "terms after a bad edit" "physics 3 10000000000 bulk" "$(terms_of job-42)"
    grep -q "copy.json: job-42.json has the same id" daemon.log
    grep -q "job-42.json: weight: .*1 to 1000" daemon.log
    echo '{"version": 2}' >"$FAIRVERBS_DIR/bindings/later.json"
    expect_refusal 1 "later.json: it has format version 2" fairverbs tenant bind later --cgroup /later
}

test_accounts_and_tenants_can_be_removed() { # labels: quick
    printf '[account %s]\nweight = 2\n' "$ALICE" >site.conf
    start_shared_daemon -- --config site.conf
    start_flood "$ALICE" backup
    start_flood "$ALICE" cache
    start_flood "$BOB" train
    fairverbs account set "$ALICE" --weight 5
    as "$ALICE" fairverbs tenant set backup --weight 4
    fairverbs tenant set cache --max-rate 1Gbit
    fairverbs tenant set train --weight 6
    kill_outright train

    expect_refusal 1 "terms that you may not remove" setpriv --reuid "$ALICE" fairverbs tenant remove cache
    expect_refusal 1 "no tenant 'train'" setpriv --reuid "$ALICE" fairverbs tenant remove train
    expect_refusal 1 "only root and the daemon's owner" setpriv --reuid "$ALICE" fairverbs account remove "$ALICE"
    as "$ALICE" fairverbs tenant remove backup
    fairverbs tenant remove train
    expect_equal "what is stored" "$ALICE cache" "$(stored)"
    fairverbs account remove "$ALICE"
    expect_equal "what is stored in the end" "" "$(stored)"
    expect_equal "the running tenant" "$ALICE 1 null null" "$(terms_of cache)"
    expect_equal "the file's weight" 2 "$(accounts ".[] | select(.name == \"$ALICE\").weight")"
    expect_refusal 1 "no command has set account '$ALICE'" fairverbs account remove "$ALICE"
    expect_progress cache
}

# expect_warning ACCOUNT PATTERN
expect_warning() {
    expect_refusal 0 "warning: $2" fairverbs account set "$1" --weight 3
}

test_terms_that_would_miss_their_processes_get_a_warning() { # labels: quick
    local name

    printf '[account lab]\nuid = nobody\n[account typo]\nweight = 2\n' >site.conf
    start_daemon --config site.conf
    fairverbs tenant bind job --cgroup /job --account physics
    for name in lab physics daemon; do
        expect_equal "what setting $name prints" "" "$(fairverbs account set $name --weight 3 2>&1)"
    done
    expect_warning typo "no user, rule or binding puts a process in account 'typo'"
    expect_warning nobody "these terms miss the processes of user 'nobody', which the rule on line 1 puts in account 'lab'"
    printf '[account job-*]\ncgroup = /jobs/job_*\n' >site.conf
    signal HUP daemon
    eventually grep -qE 'reloaded|policy stays' daemon.log
    grep -q reloaded daemon.log || skip "the daemon takes no cgroup rule here"
    expect_warning daemon "these terms miss the processes of user 'daemon' in cgroup /jobs/job_\*, .* 'job-\*'"
    expect_equal "what setting a job prints" "" "$(fairverbs account set job-7 --weight 3 2>&1)"
}

run_test "$@"
