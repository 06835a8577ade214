#!/bin/bash
# The daemon's log has each change of policy, with who made the change.
source "$(dirname "$0")/users-lib.sh"

# expect_entry USER PATTERN
expect_entry() {
    grep -qE "policy: $1 \(uid [0-9]+, pid [0-9]+\) $2\$" daemon.log || fail "no entry '$2' by $1"
}

test_each_change_is_logged_with_its_author() {
    local entries

    : >empty.conf
    start_shared_daemon -- --config empty.conf --link-rate 200Mbit
    start_flood "$ALICE" db
    as "$OWNER" fairverbs account set "$ALICE" --weight 3 --max-qp default
    expect_entry "$OWNER" "set account '$ALICE': weight=3 max-qp=default"
    as "$ALICE" fairverbs tenant set db --max-rate 20Mbit
    expect_entry "$ALICE" "set tenant 'db' of account '$ALICE': max-rate=20Mbit"
    fairverbs qos --trust dscp --dscp2prio set,26,3 >/dev/null
    expect_entry root "set the traffic classes of fv0: trust=dscp dscp2prio=set,26,3"
    fairverbs qos --reset >/dev/null
    expect_entry root "reset the traffic classes of fv0"
    echo '{"version": 1, "accounts": {"lab": {"weight": 2}}}' >intent.json
    fairverbs net apply intent.json >/dev/null
    expect_entry root "applied an intent as revision 1: 1 changed"
    signal HUP daemon
    eventually grep -q "policy: uid 0 (pid $$) reloaded empty.conf" daemon.log

    # A refusal or a look changes nothing, and a burst of changes loses no entry.
    entries=$(grep -c policy: daemon.log)
    ! as "$BOB" fairverbs account set "$BOB" --weight 9 2>/dev/null || fail "a user changed an account"
    fairverbs qos >/dev/null
    for _ in {1..30}; do
        fairverbs account set "$ALICE" --weight 2
    done
    expect_equal entries $((entries + 30)) "$(grep -c policy: daemon.log)"
}

run_test "$@"
