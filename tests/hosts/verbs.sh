#!/bin/bash
# The programs of tests/verbs, between two daemons.
source "$(dirname "$0")/across.sh"

# connect_hosts INTERFACE_MTU [DAEMON_FLAG]...
connect_hosts() {
    cable a b "$1"
    start_daemon_on a "${@:2}"
    start_daemon_on b "${@:2}"
}

lose_one_in_twenty() {
    send_singly a b
    lose 50 a b
    export TEST_WIRE_IS_LOSSY=1
}

# Both hosts must have received packets, and no bad packet. On a lossy wire, both must also have dropped some.
check_and_stop() {
    local host

    for host in a b; do
        FAIRVERBS_DIR=$HOSTS/$host status_shows '.ports[0].link.counters |
            .received_packets > 0 and .malformed_packets + .corrupt_packets == 0' ||
            fail "$host got no packets, or bad ones"
        [[ ! -v TEST_WIRE_IS_LOSSY ||
            $(on "$host" nft list table inet loss) =~ counter\ packets\ [1-9] ]] ||
            fail "$host lost no packet"
    done
    stop_daemons
}

# run_matching TEST_PATTERN TOPIC...
run_matching() {
    local topic

    for topic in "${@:2}"; do
        run_across a b "verbs-$topic" fv0 1 "$1"
    done
}

# These programs run each test on five combinations of memory kinds. A sanitized build runs only the
# combination of shared and unaligned memory.
run_over_memory() {
    local pattern='*'

    ! is_sanitized || pattern='*/shared-unaligned'
    run_matching "$pattern" "$@"
}

run_data_topics() {
    run_over_memory transfers ordering concurrency
    run_matching '*' memory remapping backlog optional atomics xrc placement
}

run_control_topics() {
    run_matching '*' protection errors objects states events shared_receives windows completions \
        pauses staging
}

# UC and UD are never retransmitted, so a burst must fit in the socket buffer of a daemon that is waiting for
# a core.
need_room_for_bursts() {
    (($(sysctl -n net.core.rmem_max) >= 1 << 20)) || skip "net.core.rmem_max is under 1 MiB"
}

# A random program must print the same output across the wire as on one host.
compare_transcripts() {
    local seed

    for seed; do
        on a fairverbs run -- verbs-differential fv0 "$seed" 10 >expected
        run_across a b verbs-differential fv0 "$seed" 10
        diff -U 8 expected program.log >difference ||
            fail "seed $seed differs across the wire: $(head -n 60 difference)"
    done
}

test_data() {
    ! is_sanitized || skip "the sanitizers see these topics under loss"
    connect_hosts 9000
    run_data_topics
    check_and_stop
}

test_control() {
    ! is_sanitized || skip "the sanitizers see these topics under loss"
    connect_hosts 9000
    run_control_topics
    check_and_stop
}

test_unreliable() {
    need_room_for_bursts
    connect_hosts 9000
    run_matching '*' datagrams unreliable
    check_and_stop
}

test_random_programs() {
    connect_hosts 9000
    compare_transcripts 1 2
    check_and_stop
}

test_data_under_loss() { # labels: long
    connect_hosts 9000
    lose_one_in_twenty
    run_data_topics
    check_and_stop
}

# The other tests of UC and UD expect every message to arrive.
test_control_under_loss() { # labels: long
    connect_hosts 9000
    lose_one_in_twenty
    run_control_topics
    run_matching '*_or_not_at_all/*' unreliable
    check_and_stop
}

test_random_programs_under_loss() {
    connect_hosts 9000
    lose_one_in_twenty
    compare_transcripts 3 4
    check_and_stop
}

test_ipv6_on_ordinary_ethernet() {
    FAMILY=6 connect_hosts 1500
    expect_equal "the port's MTU" 1024 "$(status_on a '.ports[0].link.mtu_bytes')"
    run_matching 'header_*' datagrams
    run_matching 'every_size_*' datagrams
    run_matching '*/aligned-shared' transfers
    lose_one_in_twenty
    run_matching '*/shared-unaligned' ordering
    run_matching '*' protection
    check_and_stop
}

test_smaller_path_mtus() { # labels: long
    local mtu

    cable a b
    for mtu in 256 512 1024 2048; do
        start_daemon_on a --device "fv0,mtu=$mtu"
        start_daemon_on b --device "fv0,mtu=$mtu"
        run_matching '*_any_size/shared-unaligned' transfers
        run_matching 'every_size_*/aligned' datagrams
        check_and_stop
    done
}

# Multicast on the physical network stays within a host, so its tests run here.
test_traffic_within_a_host_stays_off_the_wire() { # labels: quick
    connect_hosts 9000
    on a fairverbs run -- verbs-multicast fv0 >program.log 2>&1
    on a fairverbs run -- system-stream fv0 100000 3 >program.log 2>&1
    expect_equal "packets sent" 0 "$(link_counter a sent_packets)"
    stop_daemons
}

test_ucx() { # labels: programs
    ! is_sanitized || skip "UCX and the sanitizer both take over mmap"
    connect_hosts 9000
    export UCX_TLS=rc_verbs,ud_verbs UCX_NET_DEVICES=fv0:1
    CLIENT_FLAGS=(-t tag_bw -s 1048576 -n 50 -w 5 -f)
    run_pair_across a b ucx_perftest
    grep -qE '^ +50 +[0-9.]+ ' pair.log || fail "ucx_perftest gave no result"
    has_link_counted b received_packets $((50 * 256)) || fail "the messages went another way"
    check_and_stop
}

run_test "$@"
