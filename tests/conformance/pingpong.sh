#!/bin/bash
# rdma-core's example programs, as an ordinary user within a container's default limits.
source "$(dirname "$0")/lib.sh"

# With -c, only the server checks the data. It prints a message about wrong data, but still exits with 0.
pingpong() {
    run_pair "$@" -c -n 100
    grep -q '^100 iters in' pair.log || fail "$* gave no result"
    ! grep -q 'invalid data' pair-server.log || fail "$* got a wrong payload"
}

test_each_transport_polls_and_sleeps() {
    local program

    confine
    start_daemon
    for program in ibv_{rc,uc,ud,srq}_pingpong; do
        pingpong "$program" -g 1
        pingpong "$program" -g 0 -e
    done
    pingpong ibv_rc_pingpong -g 3 -s 100000
    pingpong ibv_rc_pingpong -g 1 -N -t
}

test_xrc_polls_and_sleeps() {
    local flags

    confine
    start_daemon
    for flags in '-g 1' '-g 0 -e' '-s 100000'; do
        # shellcheck disable=SC2086 # The flags are several words.
        run_pair ibv_xsrq_pingpong -n 100 $flags
        grep -q '^success' pair.log || fail "ibv_xsrq_pingpong $flags gave no result"
    done
}

test_connected_transports_need_no_gid() { # labels: quick
    confine
    start_daemon
    pingpong ibv_rc_pingpong
    pingpong ibv_uc_pingpong -e
}

run_test "$@"
