#!/bin/bash
# Source NAT through a router's uplink. Host o is outside the intent, and is the physical router to 203.0.113.9.
source "$(dirname "$0")/kernel-lib.sh"
source "$(dirname "$0")/routers_lib.sh"

# labels: programs

# shellcheck disable=SC2016 # They are jq's variables.
readonly UPLINKS=$ROUTED' | .hosts.o as $via | del(.hosts.o)
    | .routers[0].uplink = {gateway: "b", address: "192.0.2.50/24", $via}
    | .routers[1].uplink = {gateway: "b", address: "192.0.2.51/24", $via}'

# start_uplinks "GATEWAY..." JQ_FILTER: the hosts must exist.
start_uplinks() {
    local host daemons=()

    on o ip address add 203.0.113.9/32 dev lo
    for host in "${!IPV4[@]}"; do
        [[ $host == o ]] || { start_daemon_on "$host" && daemons+=("$host"); }
    done
    apply_on "${daemons[*]}" "$2"
    for host in $1; do
        start_helper "$host"
    done
}

# watch HOST MATCH: counts the packets that the host receives and that match.
watch() {
    on "$1" nft -f - <<<"table inet watch
        flush table inet watch
        table inet watch { chain in { type filter hook prerouting priority -500; $2 counter; }; }"
}

# watched HOST
watched() {
    on "$1" nft -j list table inet watch | jq '[.. | .counter? | objects | .packets] | add'
}

has_watched() {
    (($(watched "$1") > 0))
}

# send_datagram ADDRESS PORT [SOURCE_PORT]: from red-a.
send_datagram() {
    inside red-a python3 -c 'import socket, sys
sender = socket.socket(type=socket.SOCK_DGRAM)
sender.bind(("", int(sys.argv[3])))
sender.sendto(b"x", (sys.argv[1], int(sys.argv[2])))' "$1" "$2" "${3:-0}"
}

test_tenants_with_the_same_address_reach_the_outside() {
    switch a b o
    start_uplinks b "$UPLINKS"
    keep_up a:red-a a:blue-a b:red-store-b
    eventually pings a:red-a 203.0.113.9
    eventually pings a:blue-a "${IPV4[o]}"
    pings b:red-store-b 203.0.113.9 || fail "an endpoint on the gateway gets no answer"
    pings a:red-a 203.0.113.9 -s 20000 || fail "no answer to a packet in fragments"

    watch o 'ip saddr { 198.51.100.0/24, 10.0.0.0/8 }'
    start red-server on o iperf3 --server --port 7000 --forceflush
    start blue-server on o iperf3 --server --port 7001 --forceflush
    eventually is_listening_on o red-server 7000
    eventually is_listening_on o blue-server 7001
    # Both tenants use the same source address and port.
    start_at client a:red-a iperf3 --client 203.0.113.9 --port 7000 --cport 5000 --bytes 20M
    at a:blue-a timeout "$PATIENCE_S" iperf3 --client 203.0.113.9 --port 7001 --cport 5000 --bytes 20M --reverse >blue.log
    finish client
    at a:red-a timeout "$PATIENCE_S" iperf3 --client "${IPV4[o]}" --port 7000 --udp --bytes 100K >udp.log
    expect_output 'Accepted connection from 192.0.2.50,' cat red-server.log
    expect_output 'Accepted connection from 192.0.2.51,' cat blue-server.log
    expect_equal "packets with a tenant's address" 0 "$(watched o)"
    expect_equal "the gateway's own rules" "" "$(on b nft list ruleset)"

    apply_on "a b" "$UPLINKS"' | .routers[0].rules = [{action: "deny", protocol: "icmp"}] | del(.routers[1].uplink)'
    ! pings a:red-a 203.0.113.9 -W 0.2 || fail "the router's rule does not hold"
    at a:red-a timeout 10 bash -c ": </dev/tcp/203.0.113.9/7000" || fail "the change has broken the uplink"
    ! on o ping -c 1 -W 0.2 192.0.2.51 >ping.log || fail "a removed uplink keeps its address"
    stop_all
}

# Each probe is followed by a packet that must pass, so the counts are taken after the probes would have arrived.
test_uplink_reaches_no_host_and_lets_nothing_in() {
    local port address

    switch a b c o
    on b ip address add 192.0.2.77/24 dev eth0
    on o sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.{all,eth0}.send_redirects=0
    on b ip address add 203.0.113.77/32 dev lo
    on o ip route add 203.0.113.77 via "${IPV4[b]}"
    start_uplinks b "$UPLINKS | .vxlan_port = 4800"
    keep_up a:red-a
    eventually pings a:red-a 203.0.113.9

    watch b 'ip saddr 192.0.2.50'
    watch c 'ip saddr 192.0.2.50'
    watch o 'ip saddr 192.0.2.50 udp dport != 7000'
    for port in 4791 4789 4800 289; do
        send_datagram 203.0.113.9 "$port"
    done
    for address in "${IPV4[b]}" 192.0.2.77 203.0.113.77 "${IPV4[c]}"; do
        send_datagram "$address" 7000
    done
    pings a:red-a 203.0.113.9 || fail "no answer after the probes"
    expect_equal "packets at b, c and o" "0 0 0" "$(watched b) $(watched c) $(watched o)"

    watch o 'ip saddr 192.0.2.50 ip protocol gre'
    inside red-a python3 -c 'import socket
socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_GRE).sendto(bytes([0, 0, 8, 0]), ("203.0.113.9", 0))'
    pings a:red-a 203.0.113.9 || fail "no answer after the probe"
    expect_equal "packets of another protocol" 0 "$(watched o)"

    watch o 'udp dport 7000 udp sport >= 1024'
    send_datagram 203.0.113.9 7000 700
    eventually has_watched o

    on o ip route add 198.51.100.0/24 via 192.0.2.50
    on o ping -c 1 -W 5 192.0.2.50 >ping.log || fail "the uplink's address does not answer"
    ! on o ping -c 1 -W 0.3 198.51.100.101 >ping.log || fail "the outside reaches an endpoint"
    stop_all
}

# has_problem HOST PATTERN
has_problem() {
    [[ $(on "$1" fairverbs doctor 2>&1 || true) =~ $2 ]]
}

# The switch shows behind which port the uplink's MAC address is.
is_served_by() {
    pings a:red-a 203.0.113.9 -W 0.2 && [[ $(bridge fdb get 02:75:c0:00:02:32 br switch) == *"dev to-$1 "* ]]
}

test_standby_takes_over_an_uplink() {
    switch a b c o
    start_uplinks "b c" "$UPLINKS"' | .routers[0].uplink.standby = "c"'
    keep_up a:red-a
    eventually is_served_by b
    kill_outright helper-b
    eventually is_served_by c
    has_problem b 'uplink needs fairverbs-datapath' || fail "doctor does not miss the helper"
    start_helper b
    eventually is_served_by b
    ip link set to-b down
    eventually is_served_by c
    stop_all
}

# shellcheck disable=SC2016 # It is jq's variable.
test_ipv6_is_translated_and_a_wrong_subnet_is_reported() {
    switch a b o
    eventually speaks_ipv6 o
    start_uplinks b '.hosts.o as $via | del(.hosts.o) | .networks[0].endpoints[].address |= sub("198.51.100."; "fd00:1::")
        | .routers = [{name: "six", ports: [{network: "red", address: "fd00:1::1/64"}],
                       uplink: {gateway: "b", address: "2001:db8::50/64"}},
                      {name: "lost", ports: [{network: "blue", address: "198.51.100.1/24"}],
                       uplink: {gateway: "b", address: "203.0.113.50/24"}}]'
    keep_up a:red-a
    watch o 'ip6 saddr 2001:db8::50 icmpv6 type echo-request'
    eventually pings a:red-a "${IPV6[o]}"
    has_watched o || fail "the source is not the uplink's"
    eventually has_problem b "router 'lost': no interface of this host is in the subnet"
    stop_all
}

# As under its systemd unit, the helper is the daemon's user, and the namespaces that it creates are root's.
test_uplink_works_without_root() {
    local granted

    [[ $(</proc/self/uid_map) =~ \ 4294967295$ ]] || skip "only root can become another user"
    granted=$(sed -n '/^AmbientCapabilities=/ { s/.*=//; s/ *CAP_/,+/g; s/^,//; p }' "$UNIT")
    cable b o
    become_ordinary_user
    open_tun_to_everyone
    start_ready daemon-b on b "${AS_USER[@]}" fairverbsd --address "${IPV4[b]}"
    start_ready helper-b on b "${AS_USER[@]}" --inh-caps "${granted,,}" --ambient-caps "${granted,,}" fairverbs-datapath
    apply_on b "$UPLINKS"' | .networks[].endpoints |= map(select(.host == "b")) | (.routers[].uplink |= del(.via))'
    AS_USER=()
    keep_up b:red-b
    eventually pings b:red-b "${IPV4[o]}"
    stop_all
}

run_test "$@"
