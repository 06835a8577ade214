#!/bin/bash
# Authentication between daemons. An ordinary user on a listed host must not be able to inject packets from a
# UDP socket.
source "$(dirname "$0")/lib.sh"

# plain_packet FROM TO: prints, in hexadecimal, an unauthenticated VXLAN packet with an ACK for a QP that does
# not exist. FROM and TO are the last bytes of two addresses in the network red.
plain_packet() {
    local vxlan=0800000000000100 ethernet=0276000000000276000000000800 udp=c35012b7001c0000

    printf '%s%s450000300000400040110000c63364%02xc63364%02x%s1100ffff00123456%024d\n' \
        $vxlan $ethernet "$1" "$2" $udp 0
}

# solicitation_from ADDRESS: likewise prints an IPv6 router solicitation, which Linux sends from every new interface.
solicitation_from() {
    printf '080000000000010033330000000202760000000086dd6000000000083aff%sff02%028d85%014d\n' "$1" 2 0
}

# expect_counted COUNTER FROM_HOST TO_HOST FILE: sends each line of the file as a packet. Each packet must be
# dropped and counted in that counter. A packet that the tunnel accepts finds no QP, and counts as stray.
expect_counted() {
    local before count

    count=$(wc -l <"$4")
    before=$(status_on "$3" '.ports[0].link.counters')
    on "$2" python3 -c 'import socket, sys
for line in sys.stdin:
    socket.socket(type=socket.SOCK_DGRAM).sendto(bytes.fromhex(line), (sys.argv[1], 4789))' "${IPV4[$3]}" <"$4"
    eventually has_dropped "$3" "$before" "$count"
    expect_equal "what became of $4 at $3" "{\"$1\":$count}" "$(drops_since "$3" "$before")"
}

# drops_since HOST COUNTERS
drops_since() {
    status_on "$1" ".ports[0].link.counters | del(.sent_packets, .received_packets) |
        with_entries(.value -= $2[.key] | select(.value > 0)) | tojson"
}

has_dropped() {
    (($(drops_since "$1" "$2" | jq 'add // 0') >= $3))
}

# findings_on HOST: what doctor says of the tunnels.
findings_on() {
    on "$1" fairverbs doctor --json --device none >doctor.json || true
    jq -r '.findings[] | select(.topic == "tunnels") | "\(.severity): \(.text); \(.remedy)"' doctor.json
}

has_finding() {
    [[ $(findings_on "$1") =~ $2 ]]
}

test_forged_packets_are_dropped() {
    cable a b
    start_networks
    between a:red-a b:red-b networks-probe works
    plain_packet 101 102 >from-a
    expect_counted untagged_packets a b from-a
    printf '%s%072d\n' "$(<from-a)" 0 >with-a-trailer
    expect_counted wrong_tag_packets a b with-a-trailer
    between a:red-a b:red-b networks-probe works
    stop_daemons
}

test_one_host_needs_no_secret_and_its_users_cannot_forge() {
    cable a b
    start_daemon_on a
    apply_on a '.networks[].endpoints[].host = "a"'
    plain_packet 103 101 >from-a
    expect_counted untagged_packets a a from-a
    [[ ! -e $XDG_CONFIG_HOME ]] || fail "the daemon has made a secret that it does not need"
    stop_daemons
}

test_host_is_plain_only_while_it_has_no_account() {
    cable a b
    start_daemon_on a
    apply_on a 'del(.networks[].endpoints[1].account)'
    plain_packet 102 101 >own
    expect_counted stray_packets b a own
    plain_packet 103 101 >other
    expect_counted forged_packets b a other
    solicitation_from fe800000000000000000000000000001 >solicitations
    solicitation_from 00000000000000000000000000000000 >>solicitations
    expect_counted stray_packets b a solicitations
    solicitation_from 20010db8000000000000000000000001 >other
    expect_counted forged_packets b a other

    apply_on a 'del(.networks[0].endpoints[1].account)'
    expect_counted untagged_packets b a own
    has_finding a '^problem: host b \(192.0.2.2\) sends plain VXLAN' || fail "doctor said: $(findings_on a)"
    apply_on a 'del(.networks[].endpoints[1].account)'
    has_finding a '^warning: host b \(192.0.2.2\) is a plain VXLAN peer' || fail "doctor said: $(findings_on a)"
    stop_daemons
}

has_captured_marker() {
    on a bash -c "echo marker-$1 >/dev/udp/${IPV4[b]}/9"
    grep -qsa "marker-$1" wire.pcapng
}

# Saves all traffic on the veth in wire.pcapng, and the first datagrams from a to b in the file `recorded`.
record_traffic() {
    cable a b
    send_singly a b
    start dumpcap on b dumpcap -q -i eth0 -f udp -B 16 -w wire.pcapng
    eventually has_captured_marker first
    start_networks
    between a:red-a b:red-b networks-probe works
    eventually has_captured_marker last
    stop dumpcap
    tshark -n -r wire.pcapng -Y vxlan -T fields -E occurrence=f -e ip.src -e vxlan.vni -e infiniband.bth.opcode \
        -e _ws.malformed -e udp.payload >packets 2>tshark.log
    awk -F '\t' -v a="${IPV4[a]}" '$1 == a && $2 == 1 && count++ < 8 { print $5 }' packets >recorded
    [[ -s recorded ]] || fail "no packet was recorded"
}

# restart HOST [FLAG]...
restart() {
    stop "daemon-$1"
    start_daemon_on "$@"
}

test_recorded_packets_decode_and_cannot_be_replayed() { # labels: programs
    local host

    record_traffic
    expect_equal "packets that tshark does not take for RoCE, or finds malformed" '' \
        "$(awk -F '\t' '($2 != 0 && $3 == "") || $4 != "" { print NR }' packets)"
    expect_counted replayed_packets a b recorded
    expect_counted wrong_tag_packets b a recorded
    for host in b a; do
        restart "$host"
        between a:red-a b:red-b networks-probe works
        expect_counted replayed_packets a b recorded
    done
    stop_daemons
}

# Host a has no capture, and so sends no ICRC.
test_capture_shows_inner_packets_with_right_icrcs() {
    cable a b
    start_networks
    start_ready capture on b fairverbs capture --output inner.pcap
    between a:red-a b:red-b networks-probe works
    stop capture
    python3 - inner.pcap <<'PYTHON' || fail "the capture is wrong"
import struct, sys, zlib
rest, sources = open(sys.argv[1], "rb").read()[24:], set()
while rest:
    size, = struct.unpack_from("=I", rest, 8)
    packet, rest = bytearray(rest[16:16 + size]), rest[16 + size:]
    sources.add(packet[15])
    for variant in 1, 8, 10, 11, 26, 27, 32:
        packet[variant] = 0xff
    assert zlib.crc32(b"\xff" * 8 + packet[:-4]) == int.from_bytes(packet[-4:], "little")
assert sources == {101, 102}
PYTHON
    stop_daemons
}

test_mismatch_of_secrets_says_which_file_to_copy() {
    cable a b
    echo one >one
    echo other >other
    start_daemon_on a --secret-file one
    start_daemon_on b --secret-file other
    apply_on "a b"
    between a:red-a b:red-b networks-probe no-way
    eventually grep -q 'host a (192.0.2.1) has another secret.*; copy .*other over' daemon-b.log
    eventually has_finding a '^problem: host b .* has another secret.*; copy .*one over'
    expect_equal "lines about it" 1 "$(grep -c 'another secret' daemon-b.log)"
    cp one other
    restart b --secret-file other
    between a:red-a b:red-b networks-probe works
    eventually has_finding a '^ok: 1 host has authenticated'
    stop_daemons
}

test_daemon_without_its_secret_accepts_nothing() {
    cable a b
    : >secret
    start_daemon_on a --secret-file secret
    intent >intent.json
    expect_refusal 1 'cannot authenticate tunnels: the secret .*secret must hold' \
        on a fairverbs net apply intent.json
    echo text >secret
    apply_on a
    : >secret
    restart a --secret-file secret
    plain_packet 102 101 >from-b
    expect_counted untagged_packets b a from-b
    has_finding a '^problem: cannot authenticate tunnels' || fail "doctor said: $(findings_on a)"
    stop_daemons
}

# A path MTU of 4096 needs an interface MTU of 4230 with plain VXLAN, and of 4266 with the authentication
# trailer.
test_mtu_leaves_room_for_the_trailer() { # labels: quick
    local host

    cable a b 4265
    start_networks '.networks[0].endpoints[].address |= sub("198.51.100."; "2001:db8:1::")'
    expect_output 'active_mtu:\s+2048' on a "${STOCK[@]}" fairverbs run --endpoint red-a -- ibv_devinfo
    for host in a b; do
        on "$host" ip link set eth0 mtu 4266
    done
    expect_output 'active_mtu:\s+4096' on a "${STOCK[@]}" fairverbs run --endpoint red-a -- ibv_devinfo
    between a:red-a b:red-b networks-probe works
    expect_equal "packets that did not fit" 0 "$(link_counter a unsent_packets)"
    stop_daemons
}

run_test "$@"
