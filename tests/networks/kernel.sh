#!/bin/bash
# IP traffic in virtual networks, through the kernel's datapath.
source "$(dirname "$0")/kernel-lib.sh"
source "$(dirname "$0")/routers_lib.sh"

PACKETS=$(realpath "$(dirname "$0")/packets.py")

# packets NAME ARGUMENT...: see packets.py.
packets() {
    inside "$1" /usr/bin/python3 -IS "$PACKETS" "${@:2}"
}

# listen_for NAME ARGUMENT...: starts packets.py as the process NAME-listener.
listen_for() {
    start_ready "$1-listener" nsenter --target "${PID[$1]}" --net /usr/bin/python3 -uIS "$PACKETS" "${@:2}"
}

# has_heard NAME TEXT
has_heard() {
    grep -qx "$2" "$1-listener.log"
}

# heard NAME: the texts that have reached the listener.
heard() {
    sed 1d "$1-listener.log" | uniq | xargs
}

test_listed_hosts_must_exist_and_the_port_is_privileged() {
    cable a b
    start_daemon_on a
    intent '.kernel_hosts = ["a", "z"]' >intent.json
    expect_refusal 1 'kernel_hosts\[1\]: give one of the names' on a fairverbs net apply intent.json
    intent '.kernel_hosts = ["a", "a"]' >intent.json
    expect_refusal 1 'kernel_hosts\[1\]: the list has that host already' on a fairverbs net apply intent.json
    intent '.kernel_vxlan_port = 4790' >intent.json
    expect_refusal 1 'kernel_vxlan_port: .*1023' on a fairverbs net apply intent.json
    expect_refusal 1 CAP_SYS_ADMIN on a setpriv --bounding-set -all fairverbs-datapath
    start_helper a
    expect_refusal 1 'has a helper already' on a fairverbs-datapath
    stop_all
}

# labels: programs

test_two_tenants_use_the_same_addresses_on_three_hosts() {
    local peer

    switch a b c
    start_kernel_networks "$ON_THREE_HOSTS"
    keep_up {a:red-a,a:red-a2,b:red-b,c:red-c} {a:blue-a,b:blue-b,c:blue-c}
    for peer in b:102 a2:103 c:104; do
        join red-a 198.51.100.101 "red-${peer%:*}" "198.51.100.${peer#*:}"
        expect_output 'ttl=64' inside red-a ping -c 1 -W 10 -I eth0 "198.51.100.${peer#*:}"
        expect_output 'ttl=64' inside red-a ping -c 1 -W 10 -s 20000 "198.51.100.${peer#*:}"
    done
    expect_equal "the addresses" "127.0.0.1/8 198.51.100.101/24" \
        "$(inside red-a ip -json address | jq -r '.[].addr_info[] | select(.local != "::1") | "\(.local)/\(.prefixlen)"' | xargs)"

    serve server c:red-c 5201
    serve udp-server c:red-c 5202
    inside red-a iperf3 --client 198.51.100.104 --bytes 100M >/dev/null
    inside red-b iperf3 --client 198.51.100.104 --port 5202 --udp --bitrate 20M --bytes 64K --json >udp.json
    expect_equal "lost datagrams" 0 "$(jq .end.sum.lost_packets udp.json)"
    (($(counter red-c fast rx bytes) > 90000000 && $(counter red-a eth0 tx bytes) < 10000)) ||
        fail "the kernel has not carried the traffic"
    (($(counter red-c fast rx bytes) / $(counter red-c fast rx packets) > 16000)) ||
        fail "TCP's large packets were cut up"
    eventually has_counted a red-a request_bytes 90000000
    for peer in a b c; do
        expect_equal "packets for blue-$peer" 0 "$(counter "blue-$peer" fast rx packets)"
    done

    join blue-a 198.51.100.101 blue-c 198.51.100.104
    expect_output 'ttl=64' inside blue-a ping -c 1 -W 10 198.51.100.104
    expect_equal "blue's connection" tcp:5201=refused "$(packets blue-a attempt 198.51.100.104 tcp:5201)"
    stop_all
}

# As under systemd, the daemon and the helper are an ordinary user's, and only the helper has capabilities.
test_helper_needs_only_its_units_capabilities_and_calls() {
    local granted

    [[ $(</proc/self/uid_map) =~ \ 4294967295$ ]] || skip "it needs root"
    ! is_sanitized || skip "the sanitizers make calls of their own"
    granted=$(sed -n '/^AmbientCapabilities=/ { s/.*=//; s/ *CAP_/,+/g; s/,//; p }' "$UNIT")
    cable a b
    mkdir -m 755 a
    become_ordinary_user
    start_ready daemon-a on a "${AS_USER[@]}" fairverbsd --address "${IPV4[a]}"
    start_ready tracer on a strace -f -qq -o calls "${AS_USER[@]}" --inh-caps "${granted,,}" \
        --ambient-caps "${granted,,}" fairverbs-datapath
    apply_on a "$LISTED"' | .networks[].endpoints |= map(select(.host == "a") | .account = "nobody")'
    add_host first
    add_host second
    on a fairverbs account set nobody --max-rate 1Gbit >/dev/null 2>&1
    on a fairverbs net attach red-a --netns "/proc/${PID[host-first]}/ns/net" --interface red
    on a fairverbs net attach red-a2 --netns "/proc/${PID[host-second]}/ns/net" --interface red
    takes_kernel host-first 198.51.100.103 || fail "'net attach' has not waited for the helper"
    expect_output 'ttl=64' on first ping -c 1 -W 10 198.51.100.103
    kill "$(awk 'NR == 1 { print $1 }' calls)"
    finish tracer
    sed -nE '/execve.*fairverbs-datapath.* = 0$/,$ s/^[0-9]+ +([a-z0-9_]+)\(.*/\1/p' calls | sort -u >made
    grep -qx setns made || fail "nothing was traced"
    allowed_calls "$(sed -n 's/^SystemCallFilter=//p' "$UNIT")" | sort -u >allowed
    expect_equal "calls that are not allowed" "" "$(comm -23 made allowed | xargs)"
    stop_all
}

test_the_kernels_traffic_is_counted_as_ip_and_not_as_rdma() {
    cable a b
    start_kernel_networks
    keep_up a:red-a b:red-b
    join red-a 198.51.100.101 red-b 198.51.100.102
    ! at a:red-a --require-traffic ping -c 10 -i 0.05 -s 1000 198.51.100.102 &>ping.log || fail "pings have counted as RDMA"
    grep -q 'succeeded but moved no RDMA traffic' ping.log || fail "run said: $(<ping.log)"
    eventually has_counted a red-a ip_bytes 10000
    has_counted a red-a ip_packets 10 || fail "the packets were not counted"
    stop_all
}

test_namespace_may_have_two_endpoints() {
    cable a b
    start_kernel_networks '.networks[1].endpoints[].address |= sub("198.51.100."; "10.7.0.")'
    keep_up b:red-b b:blue-b
    add_host pod
    on a fairverbs net attach red-a --netns "/proc/${PID[host-pod]}/ns/net" --interface red
    on a fairverbs net attach blue-a --netns "/proc/${PID[host-pod]}/ns/net" --interface blue
    join host-pod 198.51.100.101 red-b 198.51.100.102
    join host-pod 10.7.0.101 blue-b 10.7.0.102
    expect_output 'ttl=64' on pod ping -c 1 -W 10 198.51.100.102
    expect_output 'ttl=64' on pod ping -c 1 -W 10 10.7.0.102
    expect_equal "the helper's warnings" "" "$(sed 1d helper-a.log)"
    stop_all
}

test_endpoints_beyond_an_accounts_burst_are_connected_later() { # labels: programs extended
    local n endpoints=()

    cable a b
    # shellcheck disable=SC2016 # It is jq's variable.
    start_kernel_networks '.networks += [range(48) | {name: "n\(.)", id: (10 + .), endpoints: [
        {name: "n\(.)-a", host: "a", address: "10.7.0.1", account: $me},
        {name: "n\(.)-b", host: "b", address: "10.7.0.2", account: $me}]}]'
    for n in {0..47}; do
        endpoints+=("a:n$n-a")
    done
    keep_up "${endpoints[@]}"
    for n in {0..47}; do
        eventually takes_kernel "n$n-a" 10.7.0.2
    done
    stop_all
}

# A packet with the tenant's own address comes last, and shows that the earlier packets would have arrived.
test_root_of_an_endpoint_cannot_send_from_another_address() {
    cable a b
    start_kernel_networks '.networks[1].endpoints[1].address = "198.51.100.109"'
    keep_up a:red-a a:red-a2 b:red-b b:blue-b
    join red-a 198.51.100.101 red-b 198.51.100.102
    join red-a2 198.51.100.103 red-b 198.51.100.102
    listen_for red-b capture "$(fast red-b)"
    packets red-a inject "$(fast red-a)" 198.51.100.103 198.51.100.102 neighbour
    packets red-a inject "$(fast red-a)" 198.51.100.77 198.51.100.102 nobody
    packets red-a inject "$(fast red-a)" 198.51.100.101 198.51.100.102 tagged 5
    packets red-a inject "$(fast red-a)" 198.51.100.101 198.51.100.109 blue
    packets red-a inject "$(fast red-a)" 198.51.100.101 198.51.100.102 own
    eventually has_heard red-b own
    expect_equal "what has arrived" own "$(heard red-b)"
    expect_equal "packets for blue" 0 "$(counter blue-b fast rx packets)"

    # A tenant that wrecks its own devices harms no other endpoint.
    inside red-a ip link delete "$(fast red-a)"
    apply_on "a b" "$LISTED"' | .networks[0].rules = [{action: "deny", protocol: "icmp"}]'
    packets red-a2 inject "$(fast red-a2)" 198.51.100.103 198.51.100.102 later
    eventually has_heard red-b later
    eventually takes_kernel red-a 198.51.100.102
    stop_all
}

# verdicts ADDRESS_OF_A ADDRESS_OF_B: tries requests in both directions, all at once.
verdicts() {
    packets red-b attempt "$1" tcp:7000 udp:7000 udp:7005:7002 icmp other >from-b &
    packets red-a attempt "$2" tcp:7000 tcp:7001 tcp:7002 udp:7000 udp:7001 large:7000 udp:7003 udp:4791 icmp other
    wait $!
    cat from-b
}

check_rules() {
    local a=${1}101 b=${1}102 addresses=".networks[].endpoints[].address |= sub(\"198.51.100.\"; \"$1\")"
    local rules=$addresses' | .networks[0] += {default: "deny", rules: [
        {action: "deny", protocol: ["tcp", "udp"], port: 7001},
        {action: "allow", from: "red-a", protocol: ["tcp", "udp"], port: "7000-7003"},
        {action: "allow", from: "red-a", protocol: "icmp"}, {action: "allow", port: 7000},
        {action: "allow", protocol: "udp", port: 4791}]}'
    local expected="tcp:7000=answered tcp:7001=silent tcp:7002=refused udp:7000=answered udp:7001=silent"
    expected+=" large:7000=answered udp:7003=refused udp:4791=silent icmp=answered other=silent"
    expected+=" tcp:7000=silent udp:7000=silent udp:7005:7002=silent icmp=silent other=silent"

    cable a b 1500
    start_kernel_networks "$rules"
    keep_up a:red-a b:red-b
    join red-a "$a" red-b "$b"
    listen_for red-a echo 7000 7005
    listen_for red-b echo 7000 7001
    expect_equal "the kernel's verdicts" "$expected" "$(verdicts "$a" "$b" | xargs)"

    # Without the list, the daemons carry the same requests.
    apply_on "a b" "$rules"
    takes_daemon red-a "$b" || fail "the kernel still carries the traffic"
    expect_equal "the firewall" "" "$(on a nft list ruleset)"
    expect_equal "the daemons' verdicts" "$expected" "$(verdicts "$a" "$b" | xargs)"
    stop_all
}

test_rules_and_replies_are_those_of_the_daemon() { # labels: programs idle
    check_rules 198.51.100.
}

test_rules_and_replies_hold_for_ipv6() { # labels: programs unsanitized idle
    FAMILY=6 check_rules 2001:db8:1::
}

# The server speaks on a connection that the new rules deny, although the server may open connections itself.
test_new_rules_cut_a_connection_before_apply_returns() {
    cable a b
    start_kernel_networks
    keep_up a:red-a b:red-b
    join red-a 198.51.100.101 red-b 198.51.100.102
    mkfifo lines
    exec 3<>lines
    listen_for red-b speak 7000 lines
    listen_for red-a hear 198.51.100.102 7000
    echo before >&3
    eventually has_heard red-a before
    apply_on a "$LISTED"' | .networks[0].rules = [{action: "deny", to: "red-b", protocol: "tcp", port: 7000}]'
    echo after >&3
    eventually has_heard red-b after
    expect_output 'ttl=64' inside red-b ping -c 1 -W 10 198.51.100.101
    expect_equal "what has arrived" before "$(heard red-a)"
    apply_on a "$LISTED"
    eventually has_heard red-a after
    stop_all
}

test_routers_count_hops_and_apply_their_rules() {
    cable a b
    start_kernel_networks "$CHAINED"' | .routers[2].rules = [{action: "deny", protocol: "tcp", port: 7001}]'
    keep_up a:red-a a:red-store-a b:red-store-b b:blue-store-b
    join red-a 198.51.100.101 red-store-b 10.2.0.2
    join red-a 198.51.100.101 red-store-a 10.2.0.1
    listen_for red-store-b echo 7000 7001
    expect_equal verdicts "tcp:7000=answered tcp:7001=silent" "$(packets red-a attempt 10.2.0.2 tcp:7000 tcp:7001 | xargs)"
    expect_output 'from 10.2.0.1: .*ttl=62' inside red-a ping -c 1 -W 10 10.2.0.1
    expect_output 'from 10.2.0.2: .*ttl=62' inside red-a ping -c 1 -W 10 -t 3 10.2.0.2
    inside red-a ping -c 1 -W 10 -t 2 10.2.0.2 >expired.log || true
    grep -q 'Time to live exceeded' expired.log || fail "the router has not answered"
    expect_equal "packets for blue" 0 "$(counter blue-store-b fast rx packets)"
    stop_all
}

has_firewall() {
    [[ $(on "$1" nft list ruleset) == *"dport 289"* ]]
}

# forge HOST TEXT SOURCE_PORT SENDER_MAC RECEIVER_MAC: sends a datagram of red-a to red-b, from a socket of the host.
forge() {
    on "$1" /usr/bin/python3 -IS "$PACKETS" forge "${IPV4[b]}" "${@:2}"
}

# The sender is given the switches' secret addresses and a privileged port, so that each defence is tried alone.
test_users_and_containers_cannot_forge_packets() {
    local macs

    switch a b c
    start_networks '.kernel_hosts = ["a", "b"]'
    start_helper a
    start_helper b
    keep_up a:red-a b:red-b
    join red-a 198.51.100.101 red-b 198.51.100.102
    listen_for red-b capture "$(fast red-b)"
    start_ready wire on b /usr/bin/python3 -uIS "$PACKETS" sniff eth0
    packets red-a inject "$(fast red-a)" 198.51.100.101 198.51.100.102 first
    finish wire
    read -ra macs < <(tail -n 1 wire.log)

    add_host container
    on a ip link add name inner type veth peer name eth0 netns "${PID[host-container]}"
    on a ip -batch - <<<$'address add 10.88.0.1/24 dev inner\nlink set inner up'
    on container ip -batch - <<<$'address add 10.88.0.2/24 dev eth0\nlink set eth0 up\nroute add 192.0.2.0/24 via 10.88.0.1'
    on a tee /proc/sys/net/ipv4/ip_forward <<<1 >/dev/null
    on a nft 'table ip engine { chain nat { type nat hook postrouting priority 100; ip saddr 10.88.0.2 masquerade; }; }'

    forge a user 600 "${macs[@]}"
    forge container container 601 "${macs[@]}"
    forge b local 602 "${macs[@]}"
    on b ip address add 192.0.2.22/24 dev eth0
    on container /usr/bin/python3 -IS "$PACKETS" forge 192.0.2.22 alias 608 "${macs[@]}"
    forge c unlisted 603 "${macs[@]}"

    # Host a loses its firewall while its helper cannot notice.
    signal STOP helper-a
    on a nft delete table inet fairverbs
    forge a unprivileged 5000 "${macs[@]}"
    forge a sender 604 02:00:00:00:00:05 "${macs[1]}"
    forge a receiver 605 "${macs[0]}" ff:ff:ff:ff:ff:ff
    forge container control 606 "${macs[@]}"
    signal CONT helper-a
    eventually has_heard red-b control
    expect_equal "what has arrived" "first control" "$(heard red-b)"
    eventually has_firewall a
    grep -q 'was changed or removed' helper-a.log || fail "the helper has not warned"

    # Without its helper, host a keeps its firewall, and host b no longer accepts its switch.
    stop helper-a
    has_firewall a || fail "the firewall has gone with the helper"
    eventually takes_daemon red-b 198.51.100.101
    on a nft delete table inet fairverbs
    forge a stopped 607 "${macs[@]}"
    start_helper a
    join red-a 198.51.100.101 red-b 198.51.100.102
    packets red-a inject "$(fast red-a)" 198.51.100.101 198.51.100.102 last
    eventually has_heard red-b last
    expect_equal "what has arrived" "first control last" "$(heard red-b)"
    stop_all
}

doctor_says() {
    [[ $(on "$1" fairverbs doctor || true) == *"$2"* ]]
}

test_connection_survives_the_helper_and_doctor_names_its_host() {
    cable a b
    start_kernel_networks '.networks[0] += {default: "deny", rules: [{action: "allow", protocol: "tcp", port: 7000}]}'
    keep_up a:red-a b:red-b
    join red-a 198.51.100.101 red-b 198.51.100.102
    doctor_says a "2 hosts use the kernel's datapath" || fail "doctor is silent"
    mkfifo lines
    exec 3<>lines
    listen_for red-b speak 7000 lines
    listen_for red-a hear 198.51.100.102 7000

    kill_outright helper-b
    eventually takes_daemon red-a 198.51.100.102
    echo daemons >&3
    eventually has_heard red-a daemons
    doctor_says a "host b (192.0.2.2) is among the kernel_hosts, but its helper is missing" || fail "doctor on a is silent"
    doctor_says b "host b (192.0.2.2) is among the kernel_hosts, but its helper is missing" || fail "doctor on b is silent"

    start_helper b
    join red-a 198.51.100.101 red-b 198.51.100.102
    echo kernel >&3
    eventually has_heard red-a kernel

    stop daemon-a
    eventually takes_daemon red-a 198.51.100.102
    start_daemon_on a
    apply_on a "$LISTED"
    join red-a 198.51.100.101 red-b 198.51.100.102
    echo restarted >&3
    eventually has_heard red-a restarted
    stop_all
}

# start_stream ENDPOINT: sends TCP from the endpoint to the endpoint of its network on host b.
start_stream() {
    keep_up "a:$1-a" "b:$1-b"
    join "$1-a" 198.51.100.101 "$1-b" 198.51.100.102
    serve "$1-server" "b:$1-b" 5201
    start_at "$1-stream" "a:$1-a" iperf3 --client 198.51.100.102 --time 60
}

has_received() {
    (($(counter "$1" fast rx bytes) >= $2))
}

# The rates below are measured at the receiver, and not taken from the daemon's counters.
test_maximum_rate_holds_for_rdma_and_ip_together() { # labels: programs serial unsanitized
    local start_us ip_bytes rdma_bytes rate_mbps

    cable a b
    start_kernel_networks
    on a fairverbs account set "$(id -un)" --max-rate 200Mbit >/dev/null 2>&1
    start_stream red
    FAIRVERBS_DIR=$HOSTS/a start_load rdma --
    start_us=${EPOCHREALTIME/./}
    ip_bytes=$(counter red-b fast rx bytes) rdma_bytes=$(tenant_counter a rdma request_bytes)
    eventually has_received red-b $((ip_bytes + 30000000))
    ip_bytes=$(($(counter red-b fast rx bytes) - ip_bytes))
    rdma_bytes=$(($(tenant_counter a rdma request_bytes) - rdma_bytes))
    rate_mbps=$((8 * (ip_bytes + rdma_bytes) / (${EPOCHREALTIME/./} - start_us)))
    ((rate_mbps <= 210)) || fail "the account got $rate_mbps Mbit/s"
    ((ip_bytes * 100 / (ip_bytes + rdma_bytes) >= 40)) || fail "IP got $ip_bytes bytes, and RDMA $rdma_bytes"
    stop_all
}

test_tenants_share_the_link_rate_by_weight() { # labels: programs serial unsanitized
    local red blue percent

    cable a b
    start_daemon_on a --link-rate 200Mbit
    start_daemon_on b
    apply_on "a b" "$LISTED"
    start_helper a
    start_helper b
    start_stream red
    start_stream blue
    on a fairverbs tenant set red-a --weight 3 >/dev/null
    eventually has_received red-b $(($(counter red-b fast rx bytes) + 15000000))
    red=$(counter red-b fast rx bytes) blue=$(counter blue-b fast rx bytes)
    eventually has_received red-b $((red + 30000000))
    red=$(($(counter red-b fast rx bytes) - red)) blue=$(($(counter blue-b fast rx bytes) - blue))
    percent=$((100 * red / (red + blue)))
    ((percent >= 70 && percent <= 80)) || fail "red got $percent%, not 75%"
    stop_all
}

run_test "$@"
