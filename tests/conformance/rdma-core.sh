#!/bin/bash
# rdma-core's own tests. passes.txt lists the tests that must pass on fv0, with and without the gate.
# labels: programs
source "$(dirname "$0")/lib.sh"

expect_listed_passes() {
    run_stock "$HERE/rdma-core-suite" fv0 1 >outcomes 2>reasons.log ||
        fail "the suite ended with status $?"
    ! grep ^FAIL outcomes || fail "those tests failed"
    expect_equal "listed tests that did not pass" "" \
        "$(sed -n 's/^pass //p' outcomes | sort | comm -23 "$HERE/passes.txt" - | xargs)"
}

test_suite() {
    start_daemon
    expect_listed_passes
}

beside_neighbour() {
    start_with_gate "$1"
    start_neighbour
    expect_listed_passes
    expect_running neighbour
}

test_suite_under_window() { # labels: unsanitized
    beside_neighbour window
}

test_suite_under_preempt() {
    beside_neighbour preempt
}

run_test "$@"
