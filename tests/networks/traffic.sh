#!/bin/bash
# Which traffic passes within and between virtual networks.
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/../cm/lib.sh"

test_networks_with_the_same_addresses_are_apart() { # labels: quick
    cable a b
    start_networks
    between a:red-a b:red-b networks-probe works
    between a:blue-a b:blue-b networks-probe works
    between a:red-a a:red-a2 networks-probe works
    between a:red-a b:blue-b networks-probe no-way
    between a:red-a a:blue-a2 networks-probe no-way
    between a:red-a a:blue-a networks-probe no-way
    stop_daemons
}

test_physical_network_is_apart_too() {
    cable a b
    start_networks '.networks[0].endpoints[0].address = .hosts.a | .networks[0].endpoints[1].address = .hosts.b'
    between a:red-a b:red-b networks-probe works
    between a: b: networks-probe works
    between a: b:red-b networks-probe no-way
    between a:red-a b: networks-probe no-way
    between a: a:red-a networks-probe no-way
    stop_daemons
}

# Only the intent of host c places red-a on c, so b must drop the packets.
test_forged_network_id_is_dropped() {
    switch a b c
    start_networks
    apply_on c '.networks[0].endpoints[0].host = "c"'
    between c:red-a b:red-b networks-probe no-way
    has_link_counted b forged_packets 2 || fail "b did not count them"
    stop_daemons
}

test_rules_hold_on_either_host_alone() {
    local rules='.networks[0].rules = [{action: "deny", from: "red-a", operation: "write"}, {action: "deny", transport: "ud"}]'

    cable a b
    start_networks
    apply_on a "$rules"
    between a:red-a b:red-b networks-probe read-only
    between a:red-a a:red-a2 networks-probe read-only
    between a:red-a b:red-b networks-probe no-datagram
    between a:red-a a:red-a2 networks-probe no-datagram
    between a:blue-a b:blue-b networks-probe works
    expect_equal "packets that b had to deny" 0 "$(link_counter b denied_packets)"
    apply_on a
    apply_on b "$rules"
    between a:red-a b:red-b networks-probe no-way
    has_link_counted b denied_packets 2 || fail "b did not count them"
    stop_daemons
}

test_rules_hold_under_the_gate() { # labels: quick
    cable a b
    start_daemon_on a --isolation window
    start_daemon_on b --isolation preempt
    apply_on "a b" '.networks[0] += {default: "deny", rules: [{action: "allow", from: "red-b", to: "red-a"},
        {action: "allow", to: "red-b", operation: "read"}]}'
    between a:red-a b:red-b networks-probe read-only
    between b:blue-b a:blue-a networks-probe works
    stop_daemons
}

test_change_breaks_what_it_forbids_and_nothing_else() {
    local change

    switch a b c
    start_networks
    FAIRVERBS_ENDPOINT=blue-a TEST_FAR_ENDPOINT=blue-b start_stream a b
    for change in '.default = "deny"' '.endpoints[0].account = "ann"' 'del(.endpoints[1])' '.endpoints[1].host = "c"'; do
        apply_on "a b c"
        expect_break a:red-a b:red-b apply_on "a b c" ".networks[0] |= ($change)"
    done
    between a:red-a c:red-b networks-probe works
    expect_break a:red-a a:red-a2 apply_on a 'del(.networks[0])'
    expect_stream_progress
    kill_outright stream
    stop_daemons
}

test_multicast_goes_to_member_hosts_only() { # labels: quick
    switch a b c
    start_networks '.networks[0].endpoints[2].host = "c"'
    # Challenges, whose VNI is 0, are not counted.
    on c nft -f - <<<'table inet watch { chain in { type filter hook input priority 0; ip saddr 192.0.2.1 udp dport 4789 @th,96,24 != 0 counter; }; }'
    between a:red-a b:red-b networks-probe multicast
    between a:blue-a a:blue-a2 networks-probe multicast
    expect_output 'counter packets 0 ' on c nft list table inet watch
    between a:red-a c:red-a2 networks-probe multicast
    expect_output 'counter packets [1-9]' on c nft list table inet watch
    stop_daemons
}

# udaddy's server offers a UD service at port 7174, and replies to its client.
test_ud_service_is_reached_by_its_port_and_may_reply() { # labels: long
    cable a b
    start_networks '.networks[] += {default: "deny"}
        | .networks[0].rules = [{action: "allow", from: "red-a", protocol: "ud", port: 7174}]
        | .networks[1].rules = [{action: "allow", from: "blue-a", protocol: "ud"}]'
    call_between a:red-a b:red-b
    serve_and_call udaddy -- -s 198.51.100.102
    call_between a:red-a a:red-a2
    serve_and_call udaddy -- -s 198.51.100.103

    # These QPs are no service, and these datagrams answer nothing.
    between a:red-a b:red-b networks-probe no-datagram
    between a:red-a a:red-a2 networks-probe no-datagram
    between b:blue-b a:blue-a networks-probe no-datagram
    between a:blue-a2 a:blue-a networks-probe no-datagram

    apply_on "a b" '.networks[0].rules = [{action: "deny", protocol: "ud", port: 7174}]'
    between a:red-a b:red-b networks-probe works
    start denied "${AT_CLIENT[@]}" "${STOCK[@]}" fairverbs run -- udaddy -s 198.51.100.102
    eventually grep -q 'Permission denied' denied.log
    stop_daemons
}

test_rdma_cm_uses_virtual_addresses_and_ports() {
    cable a b
    start_networks '.networks[1] += {default: "deny", rules: [{action: "allow", to: "blue-b", port: 7174}]}'
    start decoy on b "${STOCK[@]}" fairverbs run --endpoint blue-b -- rping -s -P -V
    call_between a:red-a b:red-b
    serve_and_call rping -s -V -C 5 -S 9000 -- -c -V -C 5 -S 9000 -a 198.51.100.102
    serve_and_call udaddy -- -s 198.51.100.102
    call_between a:red-a a:red-a2
    serve_and_call rping -s -V -C 5 -a 198.51.100.103 -- -c -V -C 5 -a 198.51.100.103
    call_between a:red-a a:red-a
    serve_and_call rping -s -V -C 5 -- -c -V -C 5 -a 127.0.0.1

    call_between a:blue-a b:blue-b
    PID[server]=${PID[decoy]}
    eventually has_been_served rping -c -V -C 5 -a 198.51.100.102
    unset 'PID[server]'
    kill_outright decoy
    start denied "${AT_CLIENT[@]}" "${STOCK[@]}" fairverbs run -- rping -c -p 7175 -a 198.51.100.102
    eventually grep -q 'rdma_connect: Permission denied' denied.log
    stop_daemons
}

# Host p is plain RoCEv2, and knows nothing of any intent.
test_gateway_joins_a_physical_peer() {
    local gateway

    switch a b p
    export FAIRVERBS_CM_DEVICE=fv0
    start_daemon_on p
    start_daemon_on a
    start_daemon_on b
    for gateway in a b; do
        on "$gateway" ip address add 192.0.2.101/32 dev eth0
        on p ip neighbour flush all
        apply_on "a b" ".networks[0].endpoints |= [(.[0] | .address = \"192.0.2.101\" | .exposed = true),
            {name: \"array\", gateway: \"$gateway\", address: \"${IPV4[p]}\"}]"
        eventually has_gateway_socket "$gateway"
        between a:red-a p: networks-probe works
        call_between p: a:red-a
        serve_and_call rping -s -V -C 5 -S 9000 -- -c -V -C 5 -S 9000 -a 192.0.2.101
        on "$gateway" ip address del 192.0.2.101/32 dev eth0
    done
    stop_daemons
}

has_gateway_socket() {
    [[ $(on "$1" ss -Hlun 'src 192.0.2.101') ]]
}

test_verbs_programs_see_no_difference() {
    local topic

    cable a b
    start_networks
    between a:red-a b:red-b verbs-transfers fv0 1 '*/shared-unaligned'
    for topic in protection atomics; do
        between a:red-a b:red-b "verbs-$topic" fv0 1
    done
    FAIRVERBS_ENDPOINT=red-a on a fairverbs run -- verbs-datagrams fv0 1 '*/aligned' >datagrams.log 2>&1
    stop_daemons
}

test_ipv6_inside_and_out_with_an_mtu_that_fits() {
    export FAMILY=6
    cable a b 4200
    start_networks '.networks[0].endpoints[].address |= sub("198.51.100."; "2001:db8:1::")'
    expect_output 'active_mtu:\s+4096' on a "${STOCK[@]}" fairverbs run -- ibv_devinfo
    expect_output 'active_mtu:\s+2048' on a "${STOCK[@]}" fairverbs run --endpoint red-a -- ibv_devinfo
    between a:red-a b:red-b networks-probe works
    between a:blue-a b:blue-b networks-probe works
    call_between a:red-a b:red-b
    serve_and_call rping -s -V -C 5 -a :: -- -c -V -C 5 -a 2001:db8:1::102
    stop_daemons
}

run_test "$@"
