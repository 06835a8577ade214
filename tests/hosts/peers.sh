#!/bin/bash
# Peers that disappear, that are not allowed, or that send malformed packets.
source "$(dirname "$0")/across.sh"

# outlive COMMAND...: the command makes host b disappear. Two tenants of host a must keep talking to host c.
outlive() {
    local host

    switch a b c
    for host in a b c; do
        start_daemon_on "$host"
    done
    start_stream a c
    start_ready caller on a env "TEST_FAR_DIR=$HOSTS/b" fairverbs run -- \
        hosts-caller outlive "$HOSTS/c"
    "$@"
    finish caller
    expect_stream_progress
    kill_outright stream
    stop_daemons
}

unplug_b() {
    on b ip link set eth0 down
    on a ip neighbour flush all
}

test_retries_run_out_when_the_peers_daemon_is_killed() {
    outlive kill_outright daemon-b
}

test_retries_run_out_when_the_peers_interface_goes_down() {
    outlive unplug_b
}

test_host_that_is_not_listed_is_kept_out_both_ways() {
    switch a b c
    start_daemon_on a --peers "${IPV4[b]},198.51.100.0/24"
    start_daemon_on b
    start_daemon_on c
    expect_crossing a b system-stream fv0 100000 2
    expect_crossing b a system-stream fv0 100000 2
    expect_equal "packets kept in or out" 0 \
        "$(status_on a '.ports[0].link.counters | .unsent_packets + .refused_packets')"

    run_across a c hosts-caller no-answer
    has_link_counted a unsent_packets 1 || fail "the packets for c were not counted"
    run_across c a hosts-caller no-answer
    eventually has_link_counted a refused_packets "$(link_counter c sent_packets)"
    has_link_counted a refused_packets 1 || fail "the packets from c were not counted"
    expect_equal "packets that c got" 0 "$(link_counter c received_packets)"
    stop_daemons
}

test_ordered_faults_strike_packets_both_ways() {
    cable a b
    start_daemon_on a
    start_daemon_on b
    run_across a b system-packet-faults fv0
    stop_daemons
}

# expect_counted COUNTER HEX ZEROS: host b sends host a one datagram, of those bytes followed by that many
# zeros. Only that counter of bad packets may grow.
expect_counted() {
    local bad='.ports[0].link.counters | {malformed_packets, corrupt_packets, stray_packets}'
    local expected

    expected=$(status_on a "$bad | .$1 += 1 | tojson")
    { basenc --decode --base16 <<<"${2// /}" && head -c "$3" /dev/zero; } >datagram
    on b bash -c "cat datagram >/dev/udp/${IPV6[a]}/4791"
    FAIRVERBS_DIR=$HOSTS/a eventually status_shows "($bad) == $expected"
}

# The test uses IPv6, where a wrong ICRC almost never passes.
test_bad_packets_are_counted_while_traffic_goes_on() {
    local send_only='0440FFFF 00ABCDEF 80000000' write_only='0A40FFFF 00ABCDEF 80000000'
    local management='6440FFFF 00000001 00000000 80010000 00000001'

    cable a b
    FAMILY=6 start_daemon_on a
    FAMILY=6 start_daemon_on b
    start_stream a b
    expect_counted malformed_packets 6A756E6B 0
    expect_counted malformed_packets "$send_only" 0                   # It has no ICRC.
    expect_counted malformed_packets "$send_only" 7                   # Its size is not a multiple of 4.
    expect_counted malformed_packets "$send_only" 8000                # It is above any MTU.
    expect_counted malformed_packets "$write_only" 12                 # Its RETH is cut short.
    expect_counted malformed_packets '1F40FFFF 00ABCDEF 80000000' 4   # No such opcode.
    expect_counted malformed_packets '04401234 00ABCDEF 80000000' 4   # Another partition.
    expect_counted stray_packets '0440FFFF 00000000 80000000' 4       # There is never a QP 0.
    expect_counted corrupt_packets "$management" 260
    expect_stream_progress
    kill_outright stream
    stop_daemons
}

run_test "$@"
