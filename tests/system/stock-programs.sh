#!/bin/bash
# Debian's unmodified verbs programs, run by an ordinary user from a copy of the product.
source "$(dirname "$0")/lib.sh"

set_up() {
    become_ordinary_user
    start_daemon
}

test_devinfo_describes_a_roce_port() { # labels: quick
    local line

    set_up
    "${STOCK[@]}" "${AS_USER[@]}" fairverbs run -- ibv_devinfo -v >devinfo.log 2>errors.log
    for line in 'hca_id:\s*fv0' 'state:\s*PORT_ACTIVE' 'active_mtu:\s*4096' \
        'link_layer:\s*Ethernet' 'GID\[  0\]' 'GID\[  3\].*RoCE v2'; do
        grep -q "$line" devinfo.log || fail "ibv_devinfo shows no '$line'"
    done
    expect_equal "its errors" "" "$(<errors.log)"
}

# perftest PROGRAM SIZE [FLAG]...: perftest's row of results starts with the size and the iteration count.
perftest() {
    run_pair "$1" -F -n 200 -s "${@:2}"
    grep -qE "^ *$2 +200 " pair.log || fail "$* gave no result"
}

test_perftest_bandwidth() {
    set_up
    perftest ib_write_bw 65536
    perftest ib_read_bw 65536
    perftest ib_send_bw 65536
}

test_perftest_latency() {
    set_up
    perftest ib_write_lat 16
    perftest ib_read_lat 16
    perftest ib_send_lat 16
}

test_perftest_staged() {
    local program

    export FAIRVERBS_MOVE_PAGES=off
    set_up
    for program in ib_{write,read,send}_{bw,lat}; do
        perftest "$program" 20000
    done
}

test_perftest_with_events_and_in_both_directions() {
    set_up
    perftest ib_send_lat 16 -e
    perftest ib_read_bw 4096 -e -x 3
    perftest ib_write_bw 4096 -b -x 1
}

# expect_class CLASS COMMAND...: runs the command until the daemon has given its tenant that class.
expect_class() {
    start_pair "$1" "${@:2}"
    eventually has_made_requests "$1" 1000
    eventually status_shows "tenant(\"$1\") | .class == \"$1\" and .qps == 1 and .moved_bytes > 0"
    expect_equal "errors and staged bytes" "0 0" \
        "$(status "tenant(\"$1\") | .error_completions, .staged_bytes" | xargs)"
    kill_outright "$1"
    signal KILL "$1-server" 2>/dev/null || true # The server may have exited with its client.
    finish "$1-server" any
    eventually status_shows 'tenants == []'
}

test_the_three_loads_are_moved_and_get_their_classes() { # labels: long unsanitized
    set_up
    expect_class bulk ib_write_bw -F -q 1 -s 1048576 --run_infinitely --report_gbits
    expect_class rate ib_write_bw -F -q 1 -s 16 -l 32 -n 4992 --run_infinitely
    expect_class latency ib_write_lat -F -s 16 -n 5000000
    expect_class latency ib_send_lat -F -s 16 -n 5000000
}

run_test "$@"
