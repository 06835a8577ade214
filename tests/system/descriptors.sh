#!/bin/bash
# At a limit of open files, the program's or the daemon's, a call fails with EMFILE or ENOMEM.
source "$(dirname "$0")/lib.sh"

# expect_only_shortages [PID]
expect_only_shortages() {
    local call

    timeout "$PATIENCE_S" fairverbs run -- system-descriptors "$@" >failures.log 2>said.log ||
        fail "some call never succeeded"
    ! grep -vE ' (EMFILE|ENOMEM)$' failures.log || fail "those errors mislead"
    for call in ibv_open_device ibv_create_comp_channel ibv_create_cq rdma_create_event_channel; do
        grep -q "^$call " failures.log || fail "$call never met the limit"
    done
}

test_a_program_at_its_limit_is_told_so() { # labels: quick
    start_daemon
    expect_only_shortages
}

test_a_daemon_at_its_limit_says_so() { # labels: idle
    start_daemon
    expect_only_shortages "${PID[daemon]}"
}

run_test "$@"
