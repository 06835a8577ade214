#!/bin/bash
# Which daemon serves a folder, for how long, and with what devices.
source "$(dirname "$0")/lib.sh"

daemon_pid() {
    status .daemon_pid
}

# A private daemon is not the test's child. Recording its id makes the test's clean-up kill it.
adopt_private_daemon() {
    PID[private]=$(daemon_pid)
}

test_private_daemon_stays_for_an_idle_tenant_and_leaves_after_it() { # labels: long idle unsanitized
    start_ready idle "${STOCK[@]}" fairverbs run -- sh -c 'echo ready; exec sleep 120'
    adopt_private_daemon
    expect_equal "mode of the folder" 700 "$(stat -c %a "$FAIRVERBS_DIR")"
    sleep 11 # Without a tenant, the daemon would exit after ten seconds.
    expect_running private
    kill_outright idle
    within 30 has_ended "${PID[private]}"
    unset "PID[private]"
    expect_refusal 1 "no daemon runs" fairverbs status
}

test_runs_that_start_at_once_share_a_daemon() {
    local i

    for i in {1..12}; do
        start "run$i" fairverbs run -- system-tenant flood 1 4096
    done
    for i in {1..12}; do
        eventually is_ready "run$i"
    done
    adopt_private_daemon
    expect_equal "tenants of the one daemon" 12 \
        "$(status '[tenants[] | select(.qps == 2)] | length')"
}

test_run_replaces_a_killed_private_daemon() {
    start_daemon
    kill_outright daemon
    start_tenant next -- checked
    adopt_private_daemon
    expect_progress next
    stop next
}

test_no_private_daemon_in_another_users_folder() { # labels: quick
    ((EUID == 0)) || skip "only root can make a folder for another user"
    mkdir -m 777 "$FAIRVERBS_DIR"
    chown nobody "$FAIRVERBS_DIR"
    expect_refusal 125 "no daemon runs.*operator" fairverbs run -- true
    expect_equal "files in the folder" "" "$(ls -A "$FAIRVERBS_DIR")"
}

test_folder_decides_who_may_connect() { # labels: quick
    ((EUID == 0)) || skip "only root can be two users"
    become_ordinary_user
    start_ready daemon fairverbsd
    expect_refusal 125 "Permission denied" "${AS_USER[@]}" fairverbs run -- true
    chmod 755 "$FAIRVERBS_DIR"
    run_pair ibv_rc_pingpong -g 0 -c -n 100
}

test_a_program_outlasts_a_short_stop_of_the_daemon() { # labels: idle
    start_daemon
    signal STOP daemon
    start program fairverbs run -- ibv_devices
    sleep 0.3
    signal CONT daemon
    finish program
}

test_second_daemon_in_a_folder_is_refused() { # labels: quick
    start_daemon
    expect_refusal 1 "$FAIRVERBS_DIR" fairverbsd
    expect_equal "the daemon that answers" "${PID[daemon]}" "$(daemon_pid)"
}

test_traffic_crosses_between_devices() { # labels: quick
    start_daemon --device left --device right.1
    expect_equal devices "left right.1" \
        "$("${STOCK[@]}" fairverbs run -- ibv_devices | awk 'NR > 2 { print $1 }' | xargs)"
    SERVER_FLAGS=(-d left) CLIENT_FLAGS=(-d right.1)
    run_pair ibv_rc_pingpong -g 0 -c -n 100
    ! grep -q 'invalid data' pair-server.log || fail "the payload is wrong"
    run_pair ib_read_bw -F -n 100
}

run_test "$@"
