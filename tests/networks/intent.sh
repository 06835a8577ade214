#!/bin/bash
# `fairverbs net` on one host.
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/etcd.sh"

# These files are what release 0.1.0 stores, on disk and in etcd, for an intent with ambiguous rates.
STORED=$(realpath "$(dirname "$0")/stored-rates")

one_host() {
    cable a b
    start_daemon_on a
}

# expect_fault JQ_FILTER PATTERN
expect_fault() {
    intent "$1" >bad.json
    expect_refusal 1 "^fairverbs: bad.json: $2" on a fairverbs net apply bad.json
}

test_fault_is_named_and_changes_nothing() {
    one_host
    apply_on a
    expect_fault '.version = 2' 'version'
    expect_fault '.networks[1].id = 1' 'networks\[1\].id'
    expect_fault '.networks[0].endpoints = [] | .networks[1].endpoints[2].host = "z"' 'networks\[1\].endpoints\[2\].host'
    expect_fault '.networks[0].endpoints[1].address = "198.51.100.101"' 'networks\[0\].endpoints\[1\].address'
    expect_fault '.networks[0].rules = [{action: "drop"}]' 'networks\[0\].rules\[0\].action'
    expect_fault '.accounts.ann = {"min-rate": "2Gbit", "max-rate": "1Gbit"}' '.*min-rate'
    expect_fault '.accounts.ann."max-rate" = "10Gbps"' 'accounts.ann.max-rate: .* 10Gbit .* 10GB/s '
    expect_fault '.accounts.ann."min-rate" = 100' 'accounts.ann.min-rate: .* 100bit .* 100Gbit'
    expect_fault '.accounts["ann "].confined = true' 'accounts.*spaces'
    expect_fault '.vxlan_port = 4791' '.*vxlan_port'
    expect_fault '.revision = 7' 'it was made from revision 7, and the intent is now at 1'
    printf '{"version": 1,\n\n"hosts": }' >bad.json
    expect_refusal 1 'bad.json: line 3' on a fairverbs net apply bad.json
    expect_refusal 1 'over the limit of 64 MiB' on a fairverbs net apply /dev/zero
    expect_refusal 1 'absent.json: No such file' on a fairverbs net apply absent.json
    expect_equal "the intent" "$(jq -c '{revision: 1} + .' intent.json)" "$(shown_on a .)"
    stop_daemons
}

test_bad_roles_are_refused_with_their_place() {
    local peer='.networks[0].endpoints[3] = {name: "array", address: "198.51.100.9", gateway: "a"}'
    local place='networks\[0\].endpoints\[3\]'

    one_host
    expect_fault '.service_nodes = "a"' 'service_nodes: give an array'
    expect_fault '.service_nodes = ["a", "z"]' 'service_nodes\[1\]: give one of the names in "hosts"'
    expect_fault '.service_nodes = ["a", "b", "a"]' 'service_nodes\[2\]: .*already'
    expect_fault '.service_nodes = [range(17) | "a"]' 'service_nodes: give at most 16'
    expect_fault '.networks[1].replication = "service_nodes"' 'networks\[1\].replication: .*lists no'
    expect_fault '.networks[1].replication = true' 'networks\[1\].replication: give auto, sender or'
    expect_fault "$peer + {standby: \"a\"}" "$place.standby: give another host"
    expect_fault "$peer + {standby: \"z\"}" "$place.standby: give one of the names"
    expect_fault "$peer + {groups: [\"198.51.100.7\"]}" "$place.groups\[0\]: give an IPv4 multicast"
    expect_fault "$peer + {groups: [\"ff0e::1\"]}" "$place.groups\[0\]: give an IPv4 multicast"
    expect_fault "$peer + {groups: [\"239.1.2.3\", \"239.1.2.3\"]}" "$place.groups\[1\]: .*already"
    expect_fault '.networks[0].endpoints[0].standby = "b"' 'networks\[0\].endpoints\[0\]: only a peer behind'
    apply_on a
    intent '.service_nodes = ["b"]' >intent.json
    expect_output '^\+ service_nodes: \["b"\]' on a fairverbs net apply intent.json
    stop_daemons
}

test_dry_run_shows_the_change_and_a_restart_keeps_it() { # labels: quick
    one_host
    apply_on a
    intent '.networks[0].endpoints[1].host = "a" | del(.networks[1])' | sed 's/$/\r/' >next.json
    expect_output '^\+ endpoint red-b of red: .*"host": "a"' on a fairverbs net apply next.json --dry-run
    grep -q '^- network blue' stdout || fail "the network that would go is not shown"
    expect_equal "the revision" 1 "$(shown_on a .revision)"
    expect_output '^applied as revision 2' on a fairverbs net apply next.json
    expect_output '^nothing changes' on a fairverbs net apply next.json
    kill_outright daemon-a
    start_daemon_on a
    expect_output 'red-b +198.51.100.102 .* a +here' on a fairverbs net show
    between a:red-a a:red-b networks-probe works
    stop_daemons

    jq '.version = 3' a/state.json.intent >later.json
    mv later.json a/state.json.intent
    expect_refusal 1 'state.json.intent: it has format version 3' on a fairverbsd --address "${IPV4[a]}"
}

expect_stored_rates() {
    expect_equal rates "100 80000000000 2000 8000000" "$(fairverbs account list --json |
        jq '.accounts | sort_by(.name)[] | select(.name == "ann" or .name == "bob") | .min_rate_bps, .max_rate_bps' | xargs)"
}

# The stored spellings of rates must break neither an owner's edit nor applying the output of `net show`.
expect_stored_intent_to_serve() {
    expect_stored_rates
    fairverbs net show --json >shown.json
    expect_output '^nothing changes' fairverbs net apply shown.json
    expect_output '^applied' fairverbs net apply --network red - <<<'{"version": 1, "default": "deny"}'
    expect_stored_rates
}

test_stored_intent_keeps_its_rates() { # labels: quick
    cp "$STORED.intent" state.intent
    start_daemon --state state
    expect_stored_intent_to_serve
}

has_an_intent() {
    [[ $(fairverbs net show --json | jq .revision) != 0 ]]
}

test_intent_in_etcd_keeps_its_rates() { # labels: programs
    local key value

    start_etcd 1
    while read -r key value; do
        control put "$key" "$value" >/dev/null
    done <"$STORED.etcd"
    start_daemon --etcd "$MEMBERS"
    eventually has_an_intent
    expect_stored_intent_to_serve
}

peak_memory_kib() {
    awk '$1 == "VmHWM:" { print $2 }' "/proc/${PID[daemon]}/status"
}

# repeated BYTES TEXT
repeated() {
    head -c "$1" <(yes "$2" | tr -d '\n')
}

test_huge_intent_is_refused_before_it_is_parsed() {
    local before_kib

    start_daemon
    before_kib=$(peak_memory_kib)
    { echo '{"version": 1, "networks": [' && repeated 63M '{},' && echo '{}]}'; } >objects.json
    expect_refusal 1 'objects.json: it has 22020099 objects and arrays' fairverbs net apply objects.json
    (($(peak_memory_kib) - before_kib < 200000)) || fail "the daemon has grown to $(peak_memory_kib) KiB"
    { echo '{"version": 1, "networks": [' && repeated 999999 '{},' && echo '{}]}'; } >rules.json
    expect_refusal 1 'objects and arrays' env FAIRVERBS_ACCOUNT=ann fairverbs net apply --network red rules.json
}

test_trace_explains_each_step() { # labels: quick
    one_host
    apply_on a '.networks[0].rules = [{action: "allow", port: 7471}, {action: "deny", to: "red-b", operation: "write"}]'
    expect_output '^location +VXLAN with VNI 1 to host b at 192.0.2.2, UDP port 4789' on a fairverbs net trace red-a red-b
    expect_output '^rules +rule 2 ' on a fairverbs net trace red-a 198.51.100.102 --operation write
    grep -qE '^verdict +deny' stdout || fail "the rule did not deny"
    expect_output '^verdict +allow' on a fairverbs net trace --port 7471 --operation write red-a red-b
    expect_output 'nothing passes between networks' on a fairverbs net trace red-a blue-b
    expect_output '"verdict": "deny"' on a fairverbs net trace --json red-a 198.51.100.9
    expect_refusal 1 "no endpoint 'pink'" on a fairverbs net trace red-a pink
    expect_refusal 2 'give FROM TO' on a fairverbs net trace red-a
    stop_daemons
}

test_accounts_keep_to_what_is_theirs() { # labels: quick
    local ann=(on a env FAIRVERBS_ACCOUNT=ann) bob=(on a env FAIRVERBS_ACCOUNT=bob)
    local owned='.networks[0].owner = "ann" | .networks[0].endpoints[].account = "ann"'

    one_host
    apply_on a "$owned"' | .accounts.ann = {confined: true, weight: 7}'
    expect_output '198.51.100.101' "${ann[@]}" "${STOCK[@]}" fairverbs run --endpoint red-a -- ibv_devinfo -v
    expect_output 'ffff:c633:6465$' "${ann[@]}" "${STOCK[@]}" fairverbs run --endpoint red-a -- \
        cat /sys/class/infiniband/fv0/ports/1/gids/1
    expect_refusal 125 "account 'bob' has no endpoint 'red-a' on this host" "${bob[@]}" fairverbs run --endpoint red-a -- true
    expect_refusal 125 "no endpoint 'red-b' on this host" "${ann[@]}" fairverbs run --endpoint red-b -- true
    ! "${ann[@]}" "${STOCK[@]}" fairverbs run -- ibv_devinfo >confined.log 2>&1 || fail "ann is not confined"
    grep -q 'confined to its endpoints' confined.log || fail "ann was not told why"
    expect_output '^ann +.* 7 ' on a fairverbs account list
    expect_equal "what ann sees" '["red"]' "$("${ann[@]}" fairverbs net show --json | jq -c '[.networks[].name]')"

    echo '{"version": 1, "default": "deny", "rules": [{"action": "allow", "transport": "rc"}]}' >rules.json
    expect_refusal 1 'only root' "${ann[@]}" fairverbs net apply intent.json
    expect_refusal 1 "owns no network 'red'" "${bob[@]}" fairverbs net apply --network red rules.json
    expect_refusal 1 "owns no network 'blue'" "${ann[@]}" fairverbs net apply --network blue rules.json
    expect_output '^\+ rule 1 of red' "${ann[@]}" fairverbs net apply --network red rules.json
    apply_on a "$owned"
    shows a '.networks[0] | .default == "deny" and (.rules | length) == 1' || fail "ann's rules are lost"
    expect_output fv0 "${ann[@]}" "${STOCK[@]}" fairverbs run -- ibv_devinfo
    stop_daemons
}

run_test "$@"
