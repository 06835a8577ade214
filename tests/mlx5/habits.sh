#!/bin/bash
# The gate on providers that differ from mlx5. habits.c lists the habits.
source "$(dirname "$0")/lib.sh"

readonly ANOTHER_VENDOR=0x1dd8

# with_habits HABITS: sets HABITS to a command prefix, which goes after `fairverbs run --`.
with_habits() {
    # shellcheck disable=SC2016 # The inner shell adds to the libraries that `fairverbs run` preloads.
    HABITS=(env "PROVIDER_HABITS=$1" sh -c 'LD_PRELOAD=$LD_PRELOAD:$0 exec "$@"'
        "$BUILD/tests/habits.so")
}

expect_shaped_pass() {
    expect_passes "$1" run_shaped -- "${HABITS[@]}"
}

test_provider_that_reenters_create_qp_ex() {
    start_gated_card
    with_habits reenters
    expect_shaped_pass sender_sleeps_on_events
}

test_provider_that_reads_send_cq() {
    start_gated_card "$ANOTHER_VENDOR"
    with_habits reads-send-cq
    expect_shaped_pass requests_behind_a_failure_are_flushed_in_order
    expect_shaped_pass cq_is_reached_through_its_qp
    run_shaped -- "${HABITS[@]}" verbs-backlog "$DEVICE" >backlog.log
}

test_provider_that_refuses_posts_in_the_error_state() {
    start_gated_card "$ANOTHER_VENDOR"
    with_habits refuses-in-err
    expect_shaped_pass sender_sleeps_on_events
    expect_shaped_pass requests_behind_a_failure_are_flushed_in_order
}

test_provider_that_flushes_with_no_event() {
    start_gated_card "$ANOTHER_VENDOR" silent-flush
    with_habits none
    expect_shaped_pass sender_sleeps_on_events
}

test_provider_that_has_no_rc() {
    start_card "$ANOTHER_VENDOR"
    start_with_gate window
    hold_tenant sender
    with_habits no-rc
    expect_passes datagram_sender_sleeps_on_events fairverbs run --tenant sender -- "${HABITS[@]}"
    eventually has_counted sender requests
}

test_provider_whose_qps_reach_rts_unseen() {
    start_gated_card "$ANOTHER_VENDOR"
    with_habits iwarp
    expect_shaped_pass qp_is_never_moved_to_rts
}

test_device_on_which_the_gate_cannot_work_is_used_without_it() {
    start_gated_card
    with_habits no-channels
    expect_passes program_only_polls fairverbs run -- "${HABITS[@]}"
    expect_equal warnings 1 "$(grep -c "$DEVICE is not isolated, because the gate cannot work" program_only_polls.log)"
    fairverbs account set strict --require-gate yes 2>/dev/null
    ! fairverbs run --account strict -- "${HABITS[@]}" mlx5-programs "$DEVICE" 0 program_only_polls &>strict.log ||
        fail "an account that requires the gate ran without it"
    grep -q "cannot put the gate before $DEVICE" strict.log || fail "the refusal has no cause"
}

enter_rig "$@"
run_test "$@"
