#!/bin/bash
# `fairverbs capture`, and what Wireshark makes of our packets.
source "$(dirname "$0")/across.sh"
source "$(dirname "$0")/../cm/lib.sh"

# dissect FILE [TSHARK_FLAG]...
dissect() {
    tshark -n -r "$@" 2>tshark.log || fail "tshark cannot read $1"
}

count_packets() {
    dissect "$1" -Y "${2:-frame}" | wc -l
}

expect_well_formed() {
    dissect "$1" -o ip.check_checksum:TRUE \
        -Y '!infiniband || _ws.malformed || ip.checksum.status == 0' >malformed
    [[ ! -s malformed ]] || fail "Wireshark objects to: $(head malformed)"
}

# start_capture NAME [FLAG]...: captures on host a, into NAME.pcap.
start_capture() {
    start_ready "$1" on a fairverbs capture --output "$1.pcap" "${@:2}"
}

# Prints each packet's opcode, PSN and size, and how many payload bytes hold each letter that captured.c uses.
# It omits retransmissions, and plain ACKs, which the wire may coalesce.
summarize() {
    dissect "$1" -Y '!(infiniband.bth.opcode == 17 && infiniband.aeth.syndrome < 32)' -T fields \
        -e infiniband.bth.opcode -e infiniband.bth.psn -e udp.length -e data.data | awk '
        !seen[$1, $2]++ {
            printf "%d %s %d", $1, ($1 == 100 ? "-" : sprintf("%x", $2)), $3
            for (code = 114; code <= 119 && $1 != 100; code++)
                if ((count = gsub(sprintf("%x", code), "", $4)) > 100) printf " %d%c", count, code
            print ""
        }'
}

readonly SAMPLE_TRAFFIC=(system-captured fv0 1 'story_*')
readonly SAMPLE_PACKETS='0 fffffe 4120 4096s
1 ffffff 4120 4096s
3 0 1840 1809s
6 1 4136 4096w
7 2 4120 4096w
8 3 1836 1809w
12 4 40
16 4 132 101r
20 5 52
18 5 36
10 6 72
17 6 28
100 - 56'

expect_sample_packets() {
    expect_well_formed "$1"
    expect_equal "the packets of $1" "$SAMPLE_PACKETS" "$(summarize "$1")"
}

one_host() {
    add_host a
    start_ready daemon-a on a fairverbsd "$@"
}

test_traffic_within_a_host_is_captured_as_packets() { # labels: programs
    one_host
    start_capture all
    on a fairverbs run -- "${SAMPLE_TRAFFIC[@]}" >program.log
    stop all
    expect_sample_packets all.pcap
    expect_equal "the file's mode" 600 "$(stat -c %a all.pcap)"
    expect_equal "ACKs" 2 "$(count_packets all.pcap 'infiniband.bth.opcode == 17 &&
        infiniband.aeth.syndrome == 31')"
    (($(dissect all.pcap -c 1 -T fields -e frame.time_epoch | cut -d. -f1) > EPOCHSECONDS - 600)) ||
        fail "the packets have the wrong time of day"
    stop_daemons
}

test_wire_tells_the_same_story_at_both_ends() { # labels: programs
    cable a b
    start_daemon_on a
    start_daemon_on b
    start_capture near
    start_ready far on b fairverbs capture --output far.pcap
    run_across a b "${SAMPLE_TRAFFIC[@]}"
    stop near
    stop far
    expect_sample_packets near.pcap
    expect_sample_packets far.pcap
    stop_daemons
}

# Prints each opcode that occurs in a capture, in hexadecimal.
opcodes_in() {
    dissect "$1" -T fields -e infiniband.bth.opcode | sort -nu | xargs printf '%x ' | xargs
}

test_xrc_flush_and_atomic_write_have_their_opcodes() { # labels: programs
    one_host
    start_capture xrc
    on a fairverbs run -- verbs-xrc fv0 1 'writes_reads_*/aligned' >program.log
    stop xrc
    start_capture placement
    on a fairverbs run -- verbs-placement fv0 1 'word_that_*/aligned' >program.log
    stop placement
    expect_equal "XRC's opcodes" "a6 a7 a8 ac ad ae af b1 b2 b4" "$(opcodes_in xrc.pcap)"
    expect_equal "the opcodes around a FLUSH" "6 7 8 10 11 1c 1d" "$(opcodes_in placement.pcap)"
    stop_daemons
}

test_options_choose_what_is_kept() { # labels: programs
    one_host --device fv0 --device fv1
    start_capture named --tenant later --snap-length 100
    start_capture other --device fv1
    start_capture three --count 3
    start_capture brief --duration 1ms
    finish brief
    on a fairverbs run --tenant first -- "${SAMPLE_TRAFFIC[@]}" >program.log
    finish three
    on a fairverbs run --tenant later -- "${SAMPLE_TRAFFIC[@]}" >program.log
    stop named
    stop other
    expect_equal "packets of one run" 15 "$(count_packets named.pcap)"
    expect_equal "packets above the snap length" 0 "$(count_packets named.pcap 'frame.cap_len > 100')"
    expect_equal "packets on an idle device" 0 "$(count_packets other.pcap)"
    expect_equal "counted packets" 3 "$(count_packets three.pcap)"
    stop_daemons
}

has_moved_since() {
    status_shows "tenant(\"flood\").request_bytes > $1 + 100e6"
}

test_capture_that_falls_behind_drops_packets_and_holds_nobody_up() {
    start_daemon
    start_ready slow fairverbs capture --output /dev/null
    signal STOP slow
    start_tenant flood -- checked
    eventually has_moved_since 0
    stop flood
    signal CONT slow
    stop slow
    grep -qE 'wrote [1-9][0-9]* packets, and dropped [1-9]' slow.log || fail "no drop was told"
}

test_another_users_traffic_is_not_captured() { # labels: programs
    [[ $(</proc/self/uid_map) =~ \ 4294967295$ ]] || skip "it takes root to be two users"
    become_ordinary_user
    start_daemon
    start_ready theirs "${AS_USER[@]}" fairverbs capture --output theirs.pcap
    start_ready ours fairverbs capture --output ours.pcap
    fairverbs run -- "${SAMPLE_TRAFFIC[@]}" >program.log
    stop theirs
    stop ours
    expect_equal "packets of our own" 15 "$(count_packets ours.pcap)"
    expect_equal "packets of another's" 0 "$(count_packets theirs.pcap)"
}

test_bad_capture_gets_one_line() {
    local capture=(fairverbs capture --output) i

    start_daemon
    echo precious >kept
    expect_refusal 2 "--count '0'" "${capture[@]}" kept --count 0
    expect_refusal 2 "--duration '5'.*10s" "${capture[@]}" kept --duration 5
    expect_refusal 2 "--snap-length '20'.*88" "${capture[@]}" kept --snap-length 20
    expect_refusal 1 "no software device 'fv9'" "${capture[@]}" kept --device fv9
    expect_refusal 1 "cannot write to no/such" "${capture[@]}" no/such
    expect_refusal 1 "cannot write to /dev/full: No space" "${capture[@]}" /dev/full
    for i in {1..4}; do
        start_ready "capture$i" "${capture[@]}" /dev/null
    done
    expect_refusal 1 "already have 4 captures" "${capture[@]}" kept
    expect_equal "a file that a refused capture named" precious "$(<kept)"
    stop daemon
    finish capture1 1
    grep -q 'daemon has gone' capture1.log || fail "the capture did not say why it ended"
}

# has_captured_marker PORT: sends a marker datagram, and tests whether the file has a marker yet. If so, the
# file also has every earlier packet.
has_captured_marker() {
    on a bash -c "echo marker >/dev/udp/${IPV4[b]}/$1"
    [[ $(tshark -n -r marked.pcapng -Y "udp.dstport == $1" 2>/dev/null) ]]
}

# Sends every kind of packet, and saves what the interface carried in wire.pcapng.
capture_every_kind() {
    local address

    cable a b
    [[ $FAMILY == 4 ]] && address=${IPV4[b]} || address=${IPV6[b]}
    send_singly a b
    start_daemon_on a
    start_daemon_on b
    start dumpcap on b dumpcap -q -i eth0 -f udp -B 64 -w marked.pcapng
    eventually has_captured_marker 8
    run_across a b system-captured fv0
    export FAIRVERBS_CM_DEVICE=fv0
    AT_CLIENT=(on a) AT_SERVER=(on b)
    serve_and_call rping -s -C 2 -a "$address" -- -c -C 2 -a "$address"
    serve_and_call udaddy -b "$address" -- -s "$address"
    eventually has_captured_marker 9
    stop dumpcap
    dissect marked.pcapng -Y 'udp.dstport == 4791' -w wire.pcapng
}

# list FIELD [FILTER]: prints the distinct values of a Wireshark field.
list() {
    dissect wire.pcapng -Y "${2:-$1}" -T fields -e "$1" | sort -u | sort -g | paste -s -d ' '
}

expect_standard_packets() {
    capture_every_kind
    expect_well_formed wire.pcapng
    expect_equal opcodes "$(echo {0..20} 22 23 {32..43} 100 101)" "$(list infiniband.bth.opcode)"
    expect_equal "rdma_cm's messages" '0x0010 0x0013 0x0014 0x0015 0x0016 0x0017 0x0018' \
        "$(list infiniband.mad.attributeid 'infiniband.mad.attributeid > 0x11 ||
            infiniband.mad.attributeid == 0x10')"
    # The datagrams' address handles have the traffic class 0x68, to which the daemon adds an ECN bit.
    expect_equal "the traffic class" 0x6a "$(printf %#x "$(list "$1" "$2 == 9")")"
    stop_daemons
}

test_wireshark_finds_nothing_malformed_on_ipv4() { # labels: programs
    FAMILY=4 expect_standard_packets ip.dsfield ip.ttl
}

test_wireshark_finds_nothing_malformed_on_ipv6() { # labels: programs
    FAMILY=6 expect_standard_packets ipv6.tclass ipv6.hlim
}

run_test "$@"
