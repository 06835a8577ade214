#!/bin/bash
# IP traffic in virtual networks, through the relay.
source "$(dirname "$0")/ip-lib.sh"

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

run_test "$@"
