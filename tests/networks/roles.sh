#!/bin/bash
# Service nodes, and gateways with a standby or with multicast.
source "$(dirname "$0")/roles-lib.sh"

# expect_no_duplicates LISTENER...: no message may have arrived twice.
expect_no_duplicates() {
    local listener

    for listener; do
        expect_equal "duplicates at $listener" "" "$(sort "$listener.log" | uniq -d)"
    done
}

# labels: long

# Red is large, because it has five hosts. Blue is not.
test_service_node_replicates_and_another_takes_over() {
    switch a b c s t
    # shellcheck disable=SC2016 # It is jq's variable.
    start_networks '.service_nodes = ["s", "t"] | .networks[0].endpoints |= . + [("c", "s", "t") as $host |
        .[0] + {name: "red-\($host)", $host, address: "198.51.100.\($host | explode[0] + 100)"}]'
    eventually says a 'replicated by service node s$' net show
    start_member b red-b
    start_member t red-t
    start_member b blue-b
    start_member a red-a
    on a nft -f - <<<"table inet watch { chain out { type filter hook output priority 0;
        ip daddr ${IPV4[b]} udp dport 4789 @th,96,24 1 counter; }; }"
    expect_to_hear red-b red-a
    expect_to_hear red-t red-a
    expect_to_hear red-a red-t
    expect_output 'counter packets 0 ' on a nft list table inet watch
    has_link_counted s replicated_packets 40 || fail "s has not replicated"
    expect_output "^replication .*one copy to service node s" on a fairverbs net trace --transport ud red-a $GROUP
    expect_output "^replication .*host a sends" on a fairverbs net trace --transport ud blue-a $GROUP

    kill_outright daemon-s
    eventually says a 'replicated by service node t$' net show
    expect_to_hear red-b red-a
    expect_to_hear red-t red-a
    says a 'service node s does not answer' doctor || fail "doctor said: $(<stdout)"
    expect_no_duplicates red-a red-b red-t
    expect_equal "red's messages in blue" 0 "$(heard blue-b red-a)"
    stop_daemons
}

test_broadcast_needs_no_announcement() {
    switch a b c
    start_networks '.networks[0].endpoints[2].host = "c"'
    start_member a red-a 255.255.255.255
    start_member b red-b 255.255.255.255
    start_member c red-a2 255.255.255.255
    start_member b blue-b 255.255.255.255
    expect_to_hear red-b red-a
    expect_to_hear red-a2 red-a
    expect_no_duplicates red-a red-b red-a2
    expect_equal "red's messages in blue" 0 "$(heard blue-b red-a)"
    stop_daemons
}

test_gateway_carries_multicast_within_the_rules() {
    local before

    switch a p q
    on a ip address add $EXPOSED/32 dev eth0
    start_daemon_on a
    apply_on a "$(with_peers 'gateway: "a"')"
    start_physical_member
    start_member a red-a
    start_member a red-a2
    expect_to_hear camera red-a
    expect_to_hear red-a camera
    expect_no_duplicates camera red-a red-a2
    expect_equal "messages to and from the endpoint that is not exposed" "0 0" \
        "$(heard red-a2 camera) $(heard camera red-a2)"

    apply_on a "$(with_peers 'gateway: "a"') | .networks[0].rules = [{action: \"deny\", to: \"camera\"}]"
    expect_to_hear red-a camera
    before=$(heard camera red-a)
    expect_to_hear red-a camera
    expect_equal "messages after the rule" "$before" "$(heard camera red-a)"
    stop_daemons
}

# The client's QP keeps perftest's default timeout, which ends its retries after half a second.
start_writes() {
    local command=(ib_write_bw --run_infinitely --mtu 1024 --size 4096 --tx-depth 4 --port 10001)

    start writes-server on p "${STOCK[@]}" fairverbs run -- "${command[@]}"
    eventually is_listening_on p writes-server 10001
    start writes on a "${STOCK[@]}" nice fairverbs run --tenant writes --endpoint red-a --max-rate 20Mbit -- \
        "${command[@]}" "${IPV4[p]}"
    FAIRVERBS_DIR=$HOSTS/a eventually has_made_requests writes 1
}

expect_writes() {
    FAIRVERBS_DIR=$HOSTS/a expect_progress writes
}

test_connected_qp_follows_a_new_intent() {
    switch a g h p q
    on g ip address add $EXPOSED/32 dev eth0
    start_gateways 'gateway: "g"'
    start_writes
    stop daemon-g
    on g ip address del $EXPOSED/32 dev eth0
    on h ip address add $EXPOSED/32 dev eth0
    on p ip neighbour flush all
    FAIRVERBS_DIR=$HOSTS/a eventually status_shows 'tenant("writes").timeouts >= 2'
    apply_on "a h" "$(with_peers 'gateway: "h"')"
    expect_writes
    stop_daemons
}

# expect_traffic_through HOST
expect_traffic_through() {
    eventually says a "gateway of array: host $1 is active" net show
    expect_writes
    expect_to_hear camera red-a
    expect_to_hear red-a camera
    expect_output 'lladdr 00:00:5e:00:01:33' on p ip neighbour show $EXPOSED
}

test_standby_takes_over_with_keepalived() { # labels: programs
    type -P keepalived >/dev/null || skip "keepalived is not installed"
    switch a g h p q
    start_gateways 'gateway: "g", standby: "h"'
    eventually says a 'no gateway of array is ready' doctor
    start_keepalived g 150
    eventually says g 'host g is active.* host h .*unready' net show
    eventually says a 'gateway of array: host g is active and up' net show
    start_keepalived h 100
    start_physical_member
    start_member a red-a
    start_writes
    expect_traffic_through g

    kill_outright daemon-g
    expect_traffic_through h
    expect_output '^location .* to host h ' on a fairverbs net trace red-a array
    start_daemon_on g
    expect_traffic_through g
    ip link set to-g nomaster
    expect_traffic_through h
    eventually says a 'host h is the active gateway of array, and host g is down' doctor
    expect_no_duplicates red-a camera
    stop_daemons
}

run_test "$@"
