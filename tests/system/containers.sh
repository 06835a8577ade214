#!/bin/bash
# What a process in a container can do, and rules on cgroups when the daemon has namespaces too.
source "$(dirname "$0")/users-lib.sh"


has_child() {
    [[ $(<"/proc/$1/task/$1/children") ]]
}

# start_container NAME [PREFIX]...: creates a PID namespace, whose processes end with the test.
start_container() {
    start "$1" "${@:2}" unshare --pid --fork --kill-child --mount-proc sleep 240
    eventually has_child "${PID[$1]}"
    enter_container "$1"
}

# Sets INSIDE to the prefix that runs a command in that container, as root.
enter_container() {
    local init

    read -r init <"/proc/${PID[$1]}/task/${PID[$1]}/children" || true
    eventually grep -qs sleep "/proc/$init/comm"
    INSIDE=(nsenter --target "$init" --pid --mount "--wd=$PWD")
}

# start_flood_inside NAME TENANT [RUN_FLAG]...: starts a busy tenant as ALICE in the container.
start_flood_inside() {
    start_ready "$1" "${INSIDE[@]}" setpriv --reuid "$ALICE" \
        fairverbs run --tenant "$2" "${@:3}" -- system-tenant flood 1 65536
}

test_root_in_a_container_is_not_an_operator() {
    start_shared_daemon -- --link-rate 200Mbit
    start_flood "$ALICE" hidden
    start_container box
    "${INSIDE[@]}" fairverbs tenant list >seen.log
    "${INSIDE[@]}" fairverbs account list >>seen.log
    ! grep -E "hidden|$ALICE" seen.log || fail "the container sees another user"
    expect_refusal 1 "only root.*operators-from" "${INSIDE[@]}" fairverbs account set "$ALICE" --max-qp 1
    expect_refusal 1 "only root" "${INSIDE[@]}" fairverbs qos --trust dscp
    expect_refusal 1 "no tenant" "${INSIDE[@]}" fairverbs tenant set hidden --account "$ALICE" --weight 2
    expect_refusal 125 "only root" "${INSIDE[@]}" fairverbs run --account "$ALICE" -- true
}

test_a_container_that_takes_a_uid_reaches_only_its_own_tenants() {
    local victim impostor

    start_shared_daemon -- --link-rate 200Mbit
    start_flood "$ALICE" on-host
    start_container other
    start_flood_inside in-other in-other
    start_container box
    start_flood_inside own own
    impostor=("${INSIDE[@]}" setpriv --reuid "$ALICE")

    expect_equal tenants own "$("${impostor[@]}" fairverbs tenant list --json | jq -r '.tenants[].name')"
    expect_equal tenants own "$("${impostor[@]}" fairverbs status --json | jq -r '.ports[].tenants[].name')"
    for victim in on-host in-other; do
        expect_no_packets "$victim" "${impostor[@]}"
        expect_refusal 1 "no tenant" "${impostor[@]}" fairverbs fault break --tenant "$victim"
        expect_refusal 1 "no tenant" "${impostor[@]}" fairverbs tenant set "$victim" --max-rate 1Kbit
        "${impostor[@]}" fairverbs run --tenant "$victim" --max-rate 1Kbit -- true
        expect_equal "the cap of $victim" null "$(status "tenant(\"$victim\").max_rate_bps")"
    done
    expect_refusal 1 "no virtual networks" "${impostor[@]}" fairverbs net show
    expect_refusal 125 "no virtual networks" "${impostor[@]}" fairverbs run --endpoint any -- true

    expect_packets own "${impostor[@]}"
    expect_packets own setpriv --reuid "$ALICE"
    "${impostor[@]}" fairverbs tenant set own --max-rate 30Mbit
    expect_equal cap 30000000 "$(status 'tenant("own").max_rate_bps')"
    ! grep -qs 30Mbit "$FAIRVERBS_DIR/state.json" || fail "a container's terms would bind a later tenant"
    "${impostor[@]}" fairverbs tenant set own --max-rate default
    expect_equal cap null "$(status 'tenant("own").max_rate_bps')"
    "${impostor[@]}" fairverbs fault break --tenant own
}

test_an_operators_cap_on_a_name_binds_it_in_each_container() {
    local name

    start_shared_daemon -- --link-rate 200Mbit
    for name in one two; do
        start_container "$name"
        start_flood_inside "flood-$name" web
    done
    start_flood_inside again web
    fairverbs tenant set web --account "$ALICE" --max-rate 20Mbit
    expect_equal caps "20000000 20000000" "$(status 'tenants[].max_rate_bps' | xargs)"
}

test_root_in_a_container_cannot_lift_a_cap_that_root_has_set() {
    start_shared_daemon -- --link-rate 200Mbit
    start_container box
    start_ready flood "${INSIDE[@]}" fairverbs run --tenant web -- system-tenant flood 1 65536
    fairverbs tenant set web --max-rate 20Mbit
    expect_refusal 1 "has set the max-rate" "${INSIDE[@]}" fairverbs tenant set web --max-rate none
    "${INSIDE[@]}" fairverbs run --tenant web --max-rate 1Gbit -- true
    expect_equal cap 20000000 "$(status 'tenant("web").max_rate_bps')"
}

test_a_run_keeps_its_tenant_in_a_container_that_it_starts() {
    start_shared_daemon --
    "${STOCK[@]}" fairverbs run --require-traffic -- unshare --pid --fork --mount-proc system-tenant checked 3 >/dev/null
}

test_a_rootless_container_has_its_users_networks() {
    local rootless=(unshare --map-root-user --pid --fork --mount-proc)

    start_shared_daemon --
    as "$ALICE" "${rootless[@]}" true || skip "an ordinary user may not make namespaces"
    as "$ALICE" "${rootless[@]}" fairverbs net show >/dev/null
    # The inner container's uid proves nothing, because root in the outer container chose it.
    start_container box
    expect_refusal 1 "no virtual networks" "${INSIDE[@]}" setpriv --reuid "$ALICE" "${rootless[@]}" fairverbs net show
}

test_a_daemon_in_a_container_can_trust_the_host() {
    local setting

    [[ $EUID == 0 && $(readlink /proc/self/ns/pid) == "pid:[4026531836]" ]] || skip "it takes root on the host"
    for setting in "" --operators-from=host; do
        start_container box
        start_ready contained "${INSIDE[@]}" fairverbsd $setting
        "${INSIDE[@]}" fairverbs account set root --weight 2
        if [[ $setting ]]; then
            fairverbs account set root --weight 3
        else
            expect_refusal 1 "operators-from" fairverbs account set root --weight 3
        fi
        expect_refusal 1 "operators-from" unshare --pid --fork --mount-proc fairverbs account set root --weight 4
        kill_outright box
        finish contained any
    done
}

# Sets CGROUP to the path of a cgroup that does not exist yet, and writes a rule that matches the path.
choose_cgroup() {
    local hierarchy

    hierarchy=$(findmnt -nt cgroup2 -o TARGET | sed -n 1p)
    if [[ ! $hierarchy ]] || ! CGROUP=$(mktemp -d "$hierarchy/fairverbs-job_XXXXXX" 2>/dev/null); then
        skip "this user may not make a cgroup"
    fi
    rmdir "$CGROUP"
    [[ $(readlink /proc/self/ns/cgroup) == "cgroup:[4026531835]" ]] || skip "this is not the host's cgroup namespace"
    printf '[account job-*]\ncgroup = /fairverbs-job_*\nweight = 5\n' >rules.conf
}

in_cgroup() {
    local status=0

    mkdir "$CGROUP"
    (echo 0 >"$CGROUP/cgroup.procs" && exec "$@") || status=$?
    rmdir "$CGROUP"
    return "$status"
}

test_a_rule_on_a_cgroup_confines_even_root() {
    choose_cgroup
    start_daemon --config rules.conf
    expect_output "^job-${CGROUP##*_} +0 +5 " in_cgroup fairverbs account list
    ! in_cgroup fairverbs account set root --weight 2 2>refusal.log || fail "a job changed an account"
    grep -q "only root and the daemon's owner" refusal.log
    in_cgroup unshare --pid --fork --mount-proc fairverbs net show >/dev/null
}

test_an_operator_can_work_from_a_named_container() {
    choose_cgroup
    start_daemon --config rules.conf --operators-from "/${CGROUP##*/}"
    in_cgroup unshare --pid --fork --mount-proc fairverbs account set root --weight 2
    expect_refusal 1 "operators-from" unshare --pid --fork --mount-proc fairverbs account set root --weight 3
}

test_rules_that_a_cgroup_namespace_would_hide_are_refused() {
    local flags

    choose_cgroup
    for flags in --cgroup "--cgroup --pid --fork --mount-proc"; do
        # shellcheck disable=SC2086 # It is several words.
        ! in_cgroup unshare $flags fairverbsd --config rules.conf --idle-exit 1s &>refusal.log ||
            fail "the daemon started under unshare $flags"
        grep -q "no cgroup rule could match" refusal.log
    done
    : >late.conf
    start_ready daemon unshare --cgroup fairverbsd --config late.conf
    cp rules.conf late.conf
    signal HUP daemon
    eventually grep -q "no cgroup rule could match.*the running policy stays" daemon.log
}

rule_findings() {
    { fairverbs doctor --json --device fv0 || true; } |
        jq -r '.findings[] | select(.topic == "rules") | "\(.severity): \(.text)"'
}

test_doctor_names_rules_that_have_never_matched() {
    choose_cgroup
    printf '[account pod-*]\ncgroup = /kubepods/pod*\n[account lab]\nuid = 61999\n[account me]\nuid = 0\n' >rules.conf
    start_daemon --config rules.conf
    in_cgroup unshare --pid --fork --mount-proc fairverbs account list >/dev/null
    signal HUP daemon
    eventually grep -q reloaded daemon.log
    expect_output '^warning: \[account pod-\*\] on line 1 has never matched.*/kubepods/pod\*' rule_findings
    grep -q '^warning: \[account lab\] on line 3 has never' stdout
    grep -q '^ok: \[account me\]' stdout
    sed -n 's/^note: no cgroup rule took a process in //p' stdout >examples
    in_cgroup cut -d : -f 3 /proc/self/cgroup >paths
    grep -qxFf examples paths || fail "no example is the container's: $(cat examples)"
}

run_test "$@"
