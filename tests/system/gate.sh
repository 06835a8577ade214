#!/bin/bash
# The gate changes only timing. A tenant or a daemon that stops or
# dies blocks nobody.
source "$(dirname "$0")/gate-lib.sh"

TESTS=$(realpath "$(dirname "$0")/..")

readonly ROUNDS=12

replay_seeds() {
    local seed

    start_neighbour
    for seed in "${SEEDS[@]}"; do
        expect_transcript "$seed" "$ROUNDS"
    done
    expect_transcript "$seed" "$ROUNDS" --max-rate 2Gbit
    expect_transcript "$seed" "$ROUNDS" --chunk-size 4K
}

expect_same_transcripts() {
    local seed

    SEEDS=("$@")
    start_daemon --isolation engine
    for seed; do
        record_transcript "$seed" "$ROUNDS" fairverbs run --
    done
    stop daemon
    in_both_modes replay_seeds
}

test_random_programs_see_no_difference() { # labels: long
    expect_same_transcripts 1 2
}

test_more_random_programs_see_no_difference() { # labels: long unsanitized
    expect_same_transcripts {3..14}
}

split_behind_a_small_request() {
    start_neighbour
    run_shaped -- verbs-backlog fv0 1 list_that_starts_small_delivers_its_large_request
}

test_list_that_starts_small_is_split() { # labels: quick
    in_both_modes split_behind_a_small_request
}

test_program_that_loads_the_library_late_is_shaped() {
    start_with_gate window
    start_neighbour
    expect_late_loaders_shaped
}

expect_no_split() {
    hold_tenant "$1"
    fairverbs run --tenant "$1" -- system-stream fv0 131072 3 >stream.log
    eventually has_counted "$1" requests 8
    expect_equal "split requests and WAITs" "0 0" \
        "$(counter "$1" split_requests) $(counter "$1" wait_requests)"
}

add_and_remove_neighbour() {
    expect_no_split before
    start_neighbour
    run_shaped -- system-stream fv0 131072 1 >stream.log
    kill_outright neighbour
    eventually status_shows '[tenant("neighbour")] == []'
    expect_no_split after
}

# At this link rate, the messages are far smaller than the window of a tenant that is alone.
test_tenant_is_not_split_before_a_neighbour_comes_or_after_it_is_killed() {
    in_both_modes add_and_remove_neighbour --link-rate 100Gbit
}

test_nothing_is_split_with_isolation_off() {
    start_with_gate off
    start_neighbour
    expect_no_split bulk
}

change_class() {
    hold_tenant changing
    start_tenant changing -- flood 1 1048576
    eventually status_shows 'tenant("changing").class == "bulk"'
    kill_outright changing
    start_ready changing on_lifeline fairverbs run --tenant changing -- verbs-neighbour fv0
    eventually status_shows 'tenant("changing").class == "latency"'
}

test_bulk_tenant_becomes_a_latency_tenant_again() {
    in_both_modes change_class
}

# The victim is stopped or killed with work held, in flight and, under `preempt`, paused.
stop_and_kill_a_tenant() {
    start_neighbour
    start_tenant survivor -- checked
    start_tenant victim -- flood 16 262144
    expect_shaped victim
    signal STOP victim
    expect_progress survivor
    run_shaped -- system-stream fv0 1048576 1 >stream.log
    signal CONT victim
    expect_progress victim
    kill_outright victim
    expect_progress survivor
    run_shaped -- system-stream fv0 1048576 1 >stream.log
}

test_stopped_or_killed_tenant_blocks_nobody() {
    in_both_modes stop_and_kill_a_tenant --link-rate 2Gbit
}

stop_and_kill_the_daemon() {
    start_neighbour
    start_tenant survivor -- checked
    start_tenant holding -- flood 16 262144
    expect_shaped holding
    signal STOP daemon
    sleep 0.5
    signal CONT daemon
    expect_progress survivor
    expect_progress holding
    # These tenants time out unless the daemon dies soon, so they start last.
    start_tenant polling -- orphan-polling
    start_tenant blocked -- orphan-blocked
    kill_outright daemon
    finish polling
    finish blocked
    finish holding 134 # This tenant aborts when a request fails.
    grep -q 'Flushed' holding.log || fail "the held requests were not flushed"
}

test_stopped_or_killed_daemon_leaves_no_tenant_hanging() { # labels: long
    ulimit -c 0
    in_both_modes stop_and_kill_the_daemon --link-rate 2Gbit
}

# PeRF has slots for 3,000 tenants, so the test starts more than that.
test_thousands_of_tenants_come_and_go() { # labels: long
    ! is_sanitized || skip "so many sanitized processes take too long to start"
    start_with_gate preempt
    start_neighbour
    seq 3100 | xargs -P 4 -I {} fairverbs run -- system-stream fv0 32768 1 >/dev/null
    eventually status_shows '[tenants[].name] == ["neighbour"]'
    run_shaped -- system-stream fv0 1048576 1 >stream.log
}

test_arming_is_as_on_a_mellanox_adapter_where_the_device_is_one() {
    start_with_gate window --device fv0,vendor-id=0x02c9
    expect_output 'OK \] mellanox_' fairverbs run -- verbs-events fv0
}

test_check_for_real_nics_blames_only_what_the_gate_breaks() { # labels: long
    ! is_sanitized || skip "it runs stock programs"
    PARTS="states random" "$TESTS/check-gate" "$BUILD" report fv0 >check.log
    grep -q '^== the gate has cut [1-9]' report || fail "nothing was cut"
    grep -qx '0 faults' report || fail "the report has faults"

    mkdir -p broken/tests
    ln -s "$BUILD"/{bin,lib} broken
    ln -s "$BUILD/tests/verbs-neighbour" broken/tests
    # shellcheck disable=SC2016 # That script expands it.
    printf '%s\n' '#!/bin/sh' 'echo "[ OK ] a"; [ "$FAIRVERBS_TENANT" = subject ] || echo "[ OK ] b"; echo "[ FAILED ] c"' >broken/tests/verbs-states
    chmod +x broken/tests/verbs-states
    ! PARTS=states "$TESTS/check-gate" broken report fv0 &>check.log || fail "it did not fail"
    expect_equal faults "fault: states: b" "$(grep ^fault: report)"
    expect_refusal 2 'name a device' "$TESTS/check-gate" "$BUILD" report ''
}

# ib_send_lat has one channel for two CQs, and takes the event that follows a SEND for that SEND's.
expect_events_in_order() {
    start_neighbour
    run_pair ib_send_lat -F -e -d "$DEVICE" -s 16 -n 1000
}

test_event_of_a_reply_never_overtakes_that_of_its_request() {
    in_both_modes expect_events_in_order
}

run_test "$@"
