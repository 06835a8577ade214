#!/bin/bash
# IP traffic in virtual networks, through the relay.
source "$(dirname "$0")/ip-lib.sh"
source "$(dirname "$0")/routers_lib.sh"

test_endpoints_ping_on_one_host_and_across() {
    cable a b 1500
    start_networks
    keep_up a:red-a a:red-a2 b:red-b
    expect_output 'mtu 1414 .* link/ether 02:76:c6:33:64:65' at a:red-a ip -oneline link show eth0
    expect_equal "the addresses" "127.0.0.1/8 198.51.100.101/24" "$(at a:red-a ip -4 -brief address | awk '{ print $3 }' | xargs)"
    expect_equal "the interfaces in sysfs" "eth0 lo" "$(at a:red-a ls /sys/class/net | xargs)"
    expect_equal "the namespace of a second program" "$(readlink "/proc/${PID[red-a]}/ns/net")" \
        "$(at a:red-a readlink /proc/self/ns/net)"

    pings a:red-a 198.51.100.103 || fail "no answer on the same host"
    eventually pings a:red-a 198.51.100.102
    pings a:red-a 198.51.100.102 -s 20000 || fail "no answer to a packet in fragments"
    expect_output 02:76:c6:33:64:66 at a:red-a ip neighbour show 198.51.100.102
    stop_daemons
}

# labels: programs

# copy_over_tcp FROM TO ADDRESS: 20 MB must arrive unchanged, with right checksums.
copy_over_tcp() {
    head -c 20000000 /dev/urandom >sent
    start_at sink "$2" python3 -c 'import shutil, socket
listener = socket.create_server(("", 7000), family=socket.AF_INET6, dualstack_ipv6=True)
print("ready", flush=True)
shutil.copyfileobj(listener.accept()[0].makefile("rb"), open("received", "wb"))'
    eventually is_ready sink
    at "$1" bash -c "cat sent >/dev/tcp/$3/7000"
    finish sink
    cmp sent received || fail "TCP has changed the bytes"
}

test_tcp_and_udp_carry_their_bytes() {
    cable a b 1500
    start_networks
    keep_up a:red-a b:red-b
    copy_over_tcp a:red-a b:red-b 198.51.100.102
    copy_over_tcp a:red-a a:red-a2 198.51.100.103
    (($(frames_received_at b:red-b) < 20000000 / 1414 / 2)) || fail "the segments were not joined"

    send_singly a b
    on b nft 'table inet loss { chain input { type filter hook input priority 0; udp dport 4789 numgen random mod 100 < 1 drop; }; }'
    copy_over_tcp a:red-a b:red-b 198.51.100.102
    on b nft delete table inet loss

    serve server b:red-b 5201
    at a:red-a iperf3 --client 198.51.100.102 --udp --bitrate 10M --bytes 200K --json >udp.json
    expect_equal "lost datagrams" 0 "$(jq .end.sum.lost_packets udp.json)"
    stop_daemons
}

test_ipv6_discovers_neighbours() {
    cable a b
    start_networks '.networks[].endpoints[].address |= sub("198.51.100."; "2001:db8:1::")'
    keep_up a:red-a b:red-b
    eventually pings a:red-a 2001:db8:1::102
    pings a:red-a 2001:db8:1::102 -s 20000 || fail "no answer to a packet in fragments"
    expect_output 02:76:00:00:01:02 at a:red-a ip neighbour show 2001:db8:1::102
    expect_output 'from 2001:db8:1::102' at a:red-a ping -c 2 -i 0.2 ff02::1%eth0
    copy_over_tcp a:red-a b:red-b 2001:db8:1::102
    stop_daemons
}

# send_everything HOST:NAME: sends one packet of each kind toward 198.51.100.102 and .104.
send_everything() {
    # shellcheck disable=SC2016 # The inner shell expands it.
    at "$1" sh -c 'for address in 198.51.100.102 198.51.100.104; do
            ping -c 1 -W 0.1 $address; timeout 0.1 bash -c ": </dev/tcp/$address/9"
            ip-send udp $address 9; ip-send raw $address
        done
        ip-send udp 198.51.100.255 9; ip-send udp 255.255.255.255 9; ip-send udp 239.1.2.3 9' &>sent.log
}

has_received() {
    (($(frames_received_at "$1") >= $2))
}

test_nothing_passes_between_networks_on_the_same_addresses() {
    switch a b c
    start_networks "$ON_THREE_HOSTS"
    keep_up a:red-a a:blue-a2 b:red-b b:blue-b c:red-c c:blue-c
    eventually pings a:red-a 198.51.100.102
    eventually pings a:red-a 198.51.100.104

    local before=("$(frames_received_at b:red-b)" "$(frames_received_at c:red-c)")
    send_everything a:red-a
    eventually has_received b:red-b $((before[0] + 7))
    eventually has_received c:red-c $((before[1] + 7))
    ! pings a:red-a 198.51.100.103 -W 0.2 || fail "blue has answered for red's idle endpoint"
    expect_equal "the frames that blue has received" "0 0 0" \
        "$(frames_received_at a:blue-a2) $(frames_received_at b:blue-b) $(frames_received_at c:blue-c)"

    # The host's own addresses are in no network.
    ! pings a:red-a "${IPV4[b]}" -W 0.2 || fail "an endpoint has reached a host"
    stop_daemons
}

test_endpoint_sends_only_from_its_address_and_never_as_roce() {
    cable a b
    start_networks
    keep_up a:red-a b:red-b
    eventually pings a:red-a 198.51.100.102

    local before
    before=$(frames_received_at b:red-b)
    at a:red-a ip-send udp 198.51.100.102 9 198.51.100.103
    at a:red-a ip-send udp 198.51.100.255 9 203.0.113.9
    at a:red-a ip-send udp 198.51.100.102 4791
    pings a:red-a 198.51.100.102 || fail "no answer"
    expect_equal "denied packets" 3 "$(tenant_counter a red-a denied_ip_packets)"
    (($(frames_received_at b:red-b) == before + 1)) || fail "a forged packet has arrived"
    stop_daemons
}

readonly SERVICE_RULES='.networks[0] += {default: "deny", rules: [
    {action: "allow", to: "red-b", protocol: ["tcp", "udp"], port: 7000},
    {action: "allow", from: "red-a", protocol: "icmp"},
    {action: "allow", port: 7001}, {action: "allow", operation: "send"}]}'

test_rules_decide_requests_and_let_replies_pass() {
    cable a b
    start_networks "$SERVICE_RULES"
    keep_up a:red-a b:red-b
    start_echo b:red-b tcp 7000 && start_echo b:red-b udp 7000 && start_echo b:red-b tcp 7001
    start_echo a:red-a tcp 7000 && start_echo a:red-a udp 7000
    eventually pings a:red-a 198.51.100.102
    pings a:red-a 198.51.100.102 -s 20000 || fail "no answer to a packet in fragments"
    is_echoed a:red-a tcp 198.51.100.102 7000 || fail "TCP was denied"
    is_echoed a:red-a udp 198.51.100.102 7000 || fail "UDP was denied"
    at b:red-b tee /proc/sys/net/ipv4/icmp_echo_ignore_broadcasts <<<0 >/dev/null
    pings a:red-a 198.51.100.255 -b || fail "the reply to a broadcast was denied"
    expect_denial b:red-b pings b:red-b 198.51.100.101 -W 0.1
    expect_denial b:red-b is_echoed b:red-b tcp 198.51.100.101 7000
    expect_denial b:red-b is_echoed b:red-b udp 198.51.100.101 7000
    # The last two rules are about RDMA.
    expect_denial a:red-a is_echoed a:red-a tcp 198.51.100.102 7001
    expect_output '^verdict +deny' on a fairverbs net trace red-a red-b --protocol tcp --port 7001
    expect_output '^verdict +allow' on a fairverbs net trace red-a red-b --protocol udp --port 7000

    # An ICMP error needs no rule.
    kill_outright echo-red-b-udp-7000
    at a:red-a timeout 10 bash -c 'exec 3<>/dev/udp/198.51.100.102/7000 && echo >&3 && read -r <&3' 2>refusal || true
    grep -q 'Connection refused' refusal || fail "the closed port was not reported: $(<refusal)"
    stop_daemons
}

# The receiving host alone has the new rule. The server's packets stay allowed by default.
test_new_rule_cuts_a_connection() {
    cable a b
    start_networks
    start_echo b:red-b tcp 7000
    start_conversation a:red-a 198.51.100.102 7000
    apply_on b '.networks[0].rules = [{action: "deny", protocol: "tcp", port: 7001}]'
    expect_conversation

    apply_on b '.networks[0].rules = [{action: "deny", protocol: "tcp", port: 7000}]'
    eventually has_counted b red-b denied_ip_packets 1
    local echoes
    echoes=$(wc -l <conversation.log)
    eventually has_counted b red-b denied_ip_packets 3
    expect_equal "echoes after the rule" "$echoes" "$(wc -l <conversation.log)"
    stop_daemons
}

test_connection_outlives_the_daemon_but_not_the_endpoint() {
    cable a b
    start_networks "$SERVICE_RULES"
    start_echo b:red-b tcp 7000
    start_conversation a:red-a 198.51.100.102 7000
    kill_outright daemon-b
    start_daemon_on b
    expect_conversation

    local inside=(nsenter "--net=/proc/${PID[conversation]}/ns/net")
    apply_on a '.networks[0].endpoints[0].account = "other"'
    eventually has_no_carrier "${inside[@]}"
    ! "${inside[@]}" ping -c 1 -W 0.2 198.51.100.102 &>ping.log || fail "a revoked endpoint has sent"
    apply_on a "$SERVICE_RULES"
    expect_conversation
    stop_daemons
}

has_no_carrier() {
    [[ $("$@" ip link show eth0) == *NO-CARRIER* ]]
}

# Each of the two other endpoints of red answers each ping once.
expect_broadcast_answers() {
    local address

    for address in 198.51.100.255 224.0.0.1; do
        at a:red-a ping -b -L -c 5 -i 0.05 -w 20 $address >ping.log 2>&1 || fail "no answer from $address"
        expect_equal "answers to the first ping of $address" "198.51.100.102: 198.51.100.104:" \
            "$(awk '/icmp_seq=1 / { print $4 }' ping.log | sort | xargs)"
    done
}

replicates_through() {
    [[ $(on a fairverbs net show) == *"replicated by service node $1"* ]]
}

test_service_nodes_replicate_broadcast_and_multicast() {
    local endpoint

    switch a b c s t
    start_networks "$ON_THREE_HOSTS"' | .service_nodes = ["s", "t"] | .networks[0].replication = "service_nodes"'
    keep_up a:red-a b:red-b c:red-c b:blue-b
    for endpoint in b:red-b c:red-c b:blue-b; do
        at $endpoint tee /proc/sys/net/ipv4/icmp_echo_ignore_broadcasts <<<0 >/dev/null
    done
    eventually replicates_through s
    expect_broadcast_answers
    has_link_counted s replicated_packets 8 || fail "s has not replicated"
    kill_outright daemon-s
    eventually replicates_through t
    expect_broadcast_answers
    stop_daemons
}

# expect_icmp_error PATTERN HOST:NAME ADDRESS [FLAG]...
expect_icmp_error() {
    ! pings "${@:2}" || fail "$3 has answered"
    grep -q "$1" ping.log || fail "ping did not print '$1': $(<ping.log)"
}

test_routers_forward_and_report() {
    cable a b
    start_networks "$CHAINED"
    keep_up a:red-a a:red-store-a b:red-store-b
    expect_output '^default via 198.51.100.1 ' at a:red-a ip route
    expect_output ttl=62 at a:red-a ping -c 1 10.2.0.1
    eventually pings a:red-a 10.2.0.2
    pings a:red-a 198.51.100.1 || fail "the router's port does not answer"
    expect_icmp_error 'From 10.9.0.2 .*Time to live exceeded' a:red-a 10.2.0.2 -t 2
    expect_icmp_error 'From 198.51.100.1 .*Unreachable' a:red-a 203.0.113.1
    copy_over_tcp a:red-a b:red-store-b 10.2.0.2

    apply_on "a b" "$CHAINED"' | .routers[-1].rules = [{action: "deny", to: "198.51.100.0/24"}]'
    pings a:red-a 10.2.0.2 || fail "the reply was denied"
    expect_denial b:red-store-b pings b:red-store-b 198.51.100.101 -W 0.1
    stop_daemons
}

# The veth must compute checksums, as a real interface does.
test_kernel_vxlan_peer_exchanges_ip() {
    cable a b 1500
    start_daemon_on a
    apply_on a '.networks |= [.[0] | .endpoints[1] |= del(.account)]'
    on b ethtool --offload eth0 tx off >/dev/null
    on b ip -batch - <<COMMANDS
link add red address 02:76:c6:33:64:66 up type vxlan id 1 dstport 4789 local ${IPV4[b]} remote ${IPV4[a]}
address add 198.51.100.102/24 dev red
COMMANDS
    serve server a:red-a 5201
    on b ping -c 1 -W 10 198.51.100.101 >ping.log || fail "no answer"
    on b timeout "$PATIENCE_S" iperf3 --client 198.51.100.101 --bytes 2M >client.log
    on b timeout "$PATIENCE_S" iperf3 --client 198.51.100.101 --bytes 2M --reverse >client.log
    stop_daemons
}

test_ip_counts_towards_the_cap_and_the_share() { # labels: serial unsanitized
    cable a b 1500
    start_daemon_on a --link-rate 100Mbit
    start_daemon_on b
    apply_on "a b"
    serve server b:red-b 5201
    start_at red-a a:red-a --weight 3 iperf3 --client 198.51.100.102 --time 200 --parallel 2
    export FAIRVERBS_DIR=$HOSTS/a
    start_load rdma --
    eventually has_counted a red-a ip_bytes 1000000
    expect_share 75 red-a rdma
    fairverbs tenant set red-a --max-rate 20Mbit
    expect_share 20 red-a rdma
    kill_outright rdma
    stop_daemons
}

test_ip_traffic_is_not_rdma_traffic() {
    cable a b
    start_networks
    keep_up a:red-a2
    ! at a:red-a --require-traffic ping -c 1 198.51.100.103 &>ping.log || fail "a ping has counted as RDMA"
    grep -q 'succeeded but moved no RDMA traffic' ping.log || fail "run said: $(<ping.log)"
    stop_daemons
}

run_test "$@"
