#!/bin/bash
# When a tenant or the daemon fails or misbehaves, no other process is harmed or left hanging.
source "$(dirname "$0")/lib.sh"

# Prints the numbers of the daemon's descriptors, threads and memfd mappings. Other mappings are left out,
# because glibc keeps locale files and the stacks of ended threads mapped. A separate test checks that those
# do not keep growing.
resources() {
    local process=/proc/${PID[daemon]}

    echo "$(find "$process/fd" -mindepth 1 | wc -l) descriptors," \
        "$(find "$process/task" -mindepth 1 -maxdepth 1 | wc -l) threads," \
        "$(grep -c /memfd: "$process/maps") memfd mappings"
}

has_resources() {
    resources >resources.log && grep -qx "$1" resources.log
}

# The neighbour checks every byte that it transfers, and exits at the first error.
start_with_neighbour() {
    start_daemon "$@"
    RESOURCES_AT_START=$(resources)
    start_tenant neighbour -- checked
}

expect_no_harm() {
    expect_progress neighbour
    eventually status_shows '[tenants[].name] == ["neighbour"]'
    stop neighbour
    eventually has_resources "$RESOURCES_AT_START"
}

kill_a_busy_tenant() {
    start_tenant victim -- flood 4 262144
    expect_progress victim
    kill_outright victim
}

test_killed_tenant_harms_nobody() {
    start_with_neighbour
    kill_a_busy_tenant
    FAIRVERBS_MOVE_PAGES=off kill_a_busy_tenant
    expect_no_harm
}

mappings_after_kills() {
    local i

    for ((i = 0; i < $1; i++)); do
        start_tenant victim -- flood 1 4096
        kill_outright victim
        eventually has_resources "$RESOURCES_AT_START"
    done
    MAPPINGS=$(wc -l <"/proc/${PID[daemon]}/maps")
}

test_killed_tenants_leave_no_other_mapping() {
    local before

    ! is_sanitized || skip "the sanitizer maps memory of its own for every thread"
    start_daemon
    RESOURCES_AT_START=$(resources)
    mappings_after_kills 3
    before=$MAPPINGS
    mappings_after_kills 30
    ((MAPPINGS - before < 15)) || fail "30 tenants took the mappings from $before to $MAPPINGS"
}

test_peer_of_a_killed_tenant_gets_an_error() {
    start_with_neighbour
    start_pair writer ib_write_bw -F -s 65536 -D 100
    eventually has_made_requests writer 100
    kill_outright writer-server
    eventually grep -q 'Failed status 12' writer.log # IBV_WC_RETRY_EXC_ERR
    finish writer any
    expect_no_harm
}

stop_a_busy_tenant() {
    start_with_neighbour
    start_tenant victim -- flood 4 262144
    expect_progress victim
    signal STOP victim
    expect_progress neighbour
    start_tenant newcomer -- checked 10
    finish newcomer
}

test_stopped_tenant_harms_nobody_and_resumes() {
    stop_a_busy_tenant
    signal CONT victim
    expect_progress victim
    stop victim
    expect_no_harm
}

test_stopped_staged_tenant_harms_nobody() {
    export FAIRVERBS_MOVE_PAGES=off
    stop_a_busy_tenant
    kill_outright victim
    expect_no_harm
}

# The link is slow, so that requests are still queued when they are overwritten. The scribbling tenant may
# crash, because it corrupts its own library's queues.
scribble() {
    local seed

    start_with_neighbour --link-rate 2Gbit
    for seed in {1..6}; do
        start_tenant "scribbler$seed" -- scribble "$seed"
        finish "scribbler$seed" any
        expect_progress neighbour
    done
    expect_no_harm
}

test_scribbling_tenant_harms_nobody() {
    scribble
}

test_scribbling_staged_tenant_harms_nobody() { # labels: long
    FAIRVERBS_MOVE_PAGES=off scribble
}

test_malformed_requests_harm_nobody() {
    start_with_neighbour
    start malformed system-malformed
    finish malformed
    expect_no_harm
}

test_killed_daemon_leaves_no_tenant_hanging() { # labels: quick
    start_daemon
    start_tenant polling -- orphan-polling
    start_tenant blocked -- orphan-blocked
    FAIRVERBS_MOVE_PAGES=off start_tenant staged -- orphan-polling
    start_pair stock ib_send_bw -F -D 100
    eventually has_made_requests stock 100
    kill_outright daemon
    finish polling
    finish blocked
    finish staged
    finish stock any
    finish stock-server any
}

run_test "$@"
