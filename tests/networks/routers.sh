#!/bin/bash
# Logical routers: RoCE across them, their faults, their owners and their traces.
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/../cm/lib.sh"
source "$(dirname "$0")/routers_lib.sh"

test_roce_crosses_a_router_and_tenants_stay_apart() { # labels: long
    switch a b c
    start_networks "$ROUTED"
    on c nft -f - <<<'table inet watch { chain in { type filter hook input priority 0; udp dport 4789 @th,96,24 != 0 counter; }; }'
    between a:red-a b:red-store-b networks-probe works
    between a:red-a a:red-store-a networks-probe works
    between b:blue-store-b a:blue-a networks-probe works
    expect_output 'counter packets 0 ' on c nft list table inet watch
    between a:red-a b:blue-store-b networks-probe no-way
    between a:red-a a:blue-store-a networks-probe no-way
    expect_break a:red-a b:red-store-b apply_on "a b" "$ROUTED | del(.routers)"
    between a:red-a b:red-store-b networks-probe no-datagram
    between a:red-a a:red-store-a networks-probe no-datagram
    stop_daemons
}

# run_with_store HOST PROGRAM...: runs a client as red-a and its server as red-store-HOST. They meet over the hosts' TCP.
run_with_store() {
    start server on "$1" "${STOCK[@]}" fairverbs run --endpoint "red-store-$1" -- "${@:2}"
    eventually is_listening_on "$1" server 18515
    start client on a "${STOCK[@]}" fairverbs run --endpoint red-a -- "${@:2}" "${IPV4[$1]}"
    finish client
    finish server
}

test_real_programs_cross_two_routers() { # labels: programs
    local type

    cable a b
    start_networks "$CHAINED"' | .routers[2] += {default: "deny", rules: [{action: "allow", to: "10.2.0.0/24", port: 7174},
        {action: "allow", transport: "ud"}]}'
    call_between a:red-a b:red-store-b
    serve_and_call rping -s -V -C 5 -S 9000 -- -c -V -C 5 -S 9000 -a 10.2.0.2
    serve_and_call udaddy -- -s 10.2.0.2
    call_between a:red-a a:red-store-a
    serve_and_call rping -s -V -C 5 -- -c -V -C 5 -a 10.2.0.1
    serve_and_call udaddy -- -s 10.2.0.1
    start denied "${AT_CLIENT[@]}" "${STOCK[@]}" fairverbs run -- rping -c -p 7175 -a 10.2.0.2
    eventually grep -q 'rdma_connect: Permission denied' denied.log

    apply_on "a b" "$CHAINED"
    call_between a:red-a b:red-store-b
    serve_and_call ib_write_bw -R -n 50 -- -R -n 50 10.2.0.2
    for type in RC UC UD XRC; do
        run_with_store a ib_send_bw -c "$type" -n 20 -s 1024
        run_with_store b ib_send_bw -c "$type" -n 20 -s 1024
    done
    # This program gives a hop limit of 1.
    run_with_store b ibv_rc_pingpong -g 1 -n 20
    stop_daemons
}

# watch_at_b RULE: counts the tunnel's packets that match. The inner IPv4 header starts at bit 240.
watch_at_b() {
    on b nft -f - <<<"flush ruleset
        table inet watch { chain in { type filter hook input priority 0; udp dport 4789 $1 counter; }; }"
}

test_packets_carry_the_destinations_vni_and_a_lower_hop_limit() { # labels: long
    cable a b
    start_networks "$CHAINED"
    call_between a:red-a b:red-store-b
    watch_at_b '@th,96,24 11 @th,304,8 62'
    serve_and_call rping -s -V -C 5 -- -c -V -C 5 -a 10.2.0.2
    expect_output 'counter packets [1-9]' on b nft list table inet watch
    watch_at_b '@th,96,24 != { 0, 11 }'
    between a:red-a b:red-store-b networks-probe works
    expect_output 'counter packets 0 ' on b nft list table inet watch
    stop_daemons
}

test_rules_of_every_stage_hold_on_either_host() { # labels: long
    local holder rules='rules = [{action: "deny", from: "198.51.100.0/24", operation: "write"}, {action: "deny", transport: "ud"}]'

    cable a b
    start_networks "$CHAINED"
    for holder in 'networks[0]' 'routers[0]' 'routers[2]' 'networks[2]'; do
        apply_on a "$CHAINED | .$holder.$rules"
        between a:red-a b:red-store-b networks-probe read-only
        between a:red-a a:red-store-a networks-probe read-only
    done
    between a:red-a a:red-store-a networks-probe no-datagram
    apply_on a "$CHAINED"
    apply_on b "$CHAINED | .routers[0].$rules"
    between a:red-a b:red-store-b networks-probe no-way
    has_link_counted b denied_packets 2 || fail "b did not count them"
    apply_on b "$ROUTED | del(.routers[0])"
    between a:red-a b:red-store-b networks-probe no-way
    has_link_counted b forged_packets 2 || fail "b did not count them"
    stop_daemons
}

test_connection_fails_when_its_peers_address_becomes_anothers() { # labels: long
    cable a b
    start_networks "$ROUTED"
    expect_break a:red-a b:red-store-b apply_on a "$ROUTED"' | del(.routers[1]) | .routers[0].ports[1].network = "blue-store"'
    stop_daemons
}

test_owner_edits_own_router_and_joins_only_own_networks() { # labels: long
    local ann=(on a env FAIRVERBS_ACCOUNT=ann) bob=(on a env FAIRVERBS_ACCOUNT=bob)
    local owned=$ROUTED' | (.networks[0, 2], .routers[0]).owner = "ann" | .networks[1, 3].owner = "bob"
        | del(.routers[0].ports)'

    cable a b
    start_daemon_on a
    apply_on a "$owned"
    intent "$ROUTED"' | .routers[0] | {version: 1, ports}' >router.json
    expect_refusal 1 "owns no router 'red-router'" "${bob[@]}" fairverbs net apply --router red-router router.json
    expect_refusal 1 "owns no router 'blue-router'" "${ann[@]}" fairverbs net apply --router blue-router router.json
    expect_refusal 2 'not both' "${ann[@]}" fairverbs net apply --router red-router --network red router.json
    expect_refusal 1 "ports\[1\].network: your account owns no network 'blue-store'" \
        "${ann[@]}" fairverbs net apply --router red-router <(jq '.ports[1].network = "blue-store"' router.json)
    expect_refusal 1 'uplink: only an operator' "${ann[@]}" fairverbs net apply --router red-router \
        <(jq '.uplink = {gateway: "b", address: "192.0.2.50/24"}' router.json)
    expect_refusal 1 'takes no key "owner"' "${ann[@]}" fairverbs net apply --router red-router \
        <(jq '.owner = "bob"' router.json)
    expect_output '^\+ port of router red-router in red-store: "10.2.0.254/24"' \
        "${ann[@]}" fairverbs net apply --router red-router router.json
    expect_output '^\+ rule 1 of router red-router' "${ann[@]}" fairverbs net apply --router red-router - \
        <<<'{"version": 1, "rules": [{"action": "deny", "to": "red-store-b"}]}'
    expect_output '^nothing changes' on a fairverbs net apply intent.json
    between a:red-a a:red-store-a networks-probe works
    expect_output '^  port: 10.2.0.254/24 in network red-store' "${ann[@]}" fairverbs net show
    ! grep -q blue stdout || fail "ann sees what is not hers"

    # An operator gives a network to another account, and later joins that network to the router.
    apply_on a "$owned"' | .networks[2].owner = "bob" | .routers[0].rules = []'
    expect_equal "the ports" '["red"]' "$(shown_on a '[.routers[0].ports[].network]')"
    apply_on a "$owned | .routers[0].ports = $(jq .ports router.json)"' | .networks[2].owner = "bob"
        | .networks[2].rules = [{action: "deny", to: "red-store-b"}]'
    expect_refusal 1 'only an operator may edit' "${ann[@]}" fairverbs net apply --router red-router - \
        <<<'{"version": 1, "default": "allow"}'
    expect_refusal 1 'only an operator may edit' "${ann[@]}" fairverbs net apply --router red-router \
        <(jq '.ports |= .[:1]' router.json)
    expect_output 'the rest is not shown' "${ann[@]}" fairverbs net show
    expect_output '^verdict +allow' "${ann[@]}" fairverbs net trace red-a 10.2.0.1
    ! grep -q red-store stdout || fail "the trace names another account's network"
    expect_output "^rules +another account's network: its rules deny" "${ann[@]}" fairverbs net trace red-a 10.2.0.2
    expect_refusal 1 "no endpoint 'red-store-a'" "${ann[@]}" fairverbs net trace red-a red-store-a
    stop_daemons
}

# expect_trace STAGES PATTERN ARGUMENT...
expect_trace() {
    expect_output "$2" on a fairverbs net trace "${@:3}"
    expect_equal "the stages" "$1" "$(awk '{ print $1 == "verdict" ? $2 : $1 }' stdout | xargs)"
}

test_trace_shows_every_stage_and_a_fault_changes_nothing() { # labels: quick
    local start='source destination rules router rules' outside=$CHAINED'
        | .routers[0].uplink = {gateway: "b", address: "192.0.2.50/24"}'

    cable a b
    start_daemon_on a
    apply_on a "$outside"
    expect_trace "$start router rules return rules location allow" '^location +VXLAN with VNI 11 to host b' red-a red-store-b
    grep -q '^router .* route 1 to 10.2.0.0/16, via router store-router at 10.9.0.2' stdout || fail "no route is shown"
    expect_trace "$start router deny" 'store-router has no route to 10.2.1.1' red-a 10.2.1.1
    expect_trace "$start router rules destination deny" 'no endpoint of the last' red-a 10.2.0.9
    expect_trace "$start return port allow" 'port of router red-router' --protocol icmp red-a 198.51.100.1
    expect_trace "$start return location nat allow" 'translates the source to 192.0.2.50' --protocol tcp --port 80 red-a 192.0.2.9
    expect_trace "$start return nat deny" 'no RoCE' red-a 192.0.2.9
    expect_trace "$start return nat deny" 'hosts of the intent' --protocol icmp red-a 192.0.2.1
    expect_trace "$start return nat deny" 'UDP ports' --protocol udp --port 4791 red-a 192.0.2.9
    expect_trace 'source destination deny' 'no router joins' red-a blue-store-b

    intent "$outside"' | .routers[2].routes += [{to: "10.0.0.0/8", via: "10.9.0.1"}]' >bad.json
    expect_refusal 1 'routers\[2\].routes\[1\]: .*route loop for addresses in 10.2.0.0/16: red-router -> store-router -> red-router' \
        on a fairverbs net apply bad.json
    expect_equal "the revision" 1 "$(shown_on a .revision)"
    apply_on a "$outside | del(.routers[2].routes)"
    expect_trace "$start router rules return deny" 'do not lead back to red-a' red-a red-store-b
    stop_daemons
}

run_test "$@"
