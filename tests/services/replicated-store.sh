#!/bin/bash
# The example in examples/replicated_store, over RPC and over TCP.
source "$(dirname "$0")/replicated-store-lib.sh"

# labels: long

# for_each_transport COMMAND...: gives each run a new store.
for_each_transport() {
    local transport

    start_daemon
    for transport in rpc tcp; do
        start_store "$transport"
        "$@"
        kill_all_but daemon
    done
}

expect_value() {
    expect_equal "the value of $1 over $TRANSPORT" "$2" "$(store get "$1")"
}

keeps_values() {
    head -c 1048576 /dev/urandom >value
    store put name <<<old
    store put name <value
    store put empty </dev/null
    store get name | cmp - value
    store get empty | cmp - /dev/null
    expect_refusal 1 'no such key' "${STORE[@]}" "$CHAIN" get other
    expect_refusal 1 'has a store already' "${STORE[@]}" "$CHAIN" create
    expect_refusal 2 'a key has 1 to 255 bytes' "${STORE[@]}" "$CHAIN" get "$(printf %0256d 0)"
    expect_refusal 2 'NUMBER must be from 0 to 2' "${STORE[@]}" "$CHAIN" serve 3
    echo >>value
    expect_refusal 1 'at most 1048576 bytes' "${STORE[@]}" "$CHAIN" put name <value
}

test_values_are_kept_whole() {
    for_each_transport keeps_values
}

# The load fails if any PUT that was acknowledged is lost. Only the head's failure leaves PUTs in doubt.
survives_killing() {
    store put before <<<kept
    start_ready load "${STORE[@]}" "$CHAIN" load 16 0.5
    kill_outright "replica$1"
    expect_running load
    finish load
    grep -q "replica $1 is removed" replica?.log || fail "the load did not meet the failure"
    tail -n 1 load.log | jq -e "(.puts_in_doubt > 0) == ($1 == 0)"
    expect_value before kept

    start_replica "$1"
    store put after <<<also
    expect_value before kept
    expect_value after also

    kill_outright "replica$((($1 + 1) % 3))"
    expect_refusal 1 'not available' "${STORE[@]}" "$CHAIN" get before
}

test_the_head_is_killed() {
    for_each_transport survives_killing 0
}

test_the_middle_is_killed() { # labels: unsanitized
    for_each_transport survives_killing 1
}

test_the_tail_is_killed() { # labels: unsanitized
    for_each_transport survives_killing 2
}

ignores_an_empty_head() {
    store put name <<<kept
    kill_outright replica0
    start_replica 0
    expect_refusal 1 'has a store already' "${STORE[@]}" "$CHAIN" create
    expect_value name kept
}

test_a_head_that_restarts_unnoticed_is_not_believed() {
    for_each_transport ignores_an_empty_head
}

# One client has a wrong address for the head, and so removes a head that still serves the others.
ignores_a_removed_head() {
    store put name <<<old
    "${STORE[@]}" "127.0.0.1:$(free_port),${CHAIN#*,}" put name <<<new
    expect_running replica0
    expect_value name new
}

test_a_head_that_was_wrongly_removed_gives_no_stale_value() {
    for_each_transport ignores_a_removed_head
}

test_no_put_is_lost_through_loss_and_disorder() {
    local fault

    start_daemon
    start_store rpc
    for fault in loss duplicate reorder; do
        fairverbs fault "$fault" --tenant replica1 --probability 0.01
    done
    store load 32 0.3 | jq -e '.puts_per_s > 0 and .puts_in_doubt == 0'
    ! grep removed replica?.log || fail "loss was taken for a failure"
}

run_test "$@"
