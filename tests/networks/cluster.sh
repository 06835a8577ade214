#!/bin/bash
# Daemons that follow a real etcd.
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/etcd.sh"

RELEASE_VALUES=$(realpath "$(dirname "$0")/stored-networks.etcd")

# make_hosts [THIRD_HOST]
make_hosts() {
    switch a b "$@"
    ETCD_IP=192.0.2.254
    ip address add $ETCD_IP/24 dev switch
}

# join HOST [FLAG]...
join() {
    start_daemon_on "$1" --etcd "$MEMBERS" "${@:2}"
}

cluster_shows() {
    [[ $(on a fairverbs status --cluster --json 2>/dev/null | jq "$1") == true ]]
}

all_are_current() {
    # shellcheck disable=SC2016 # It is jq's variable.
    cluster_shows '.revision as $newest | [.hosts[].revision == $newest] | all and length == '"${#IPV4[@]}"
}

# etcd refuses changes while it elects a leader, so callers repeat this with `eventually`.
is_applied() {
    intent "$1" | on a fairverbs net apply - >/dev/null 2>apply.log
}

test_forwarding_outlives_one_member_and_all() { # labels: programs
    make_hosts
    start_etcd 3
    join a
    join b
    eventually is_applied '.accounts.ann.weight = 3'
    eventually all_are_current
    expect_output '^ann +.* 3 ' on b fairverbs account list
    expect_output '^b +192.0.2.2 +[0-9]+ +current' on a fairverbs status --cluster
    FAIRVERBS_ENDPOINT=blue-a TEST_FAR_ENDPOINT=blue-b start_stream a b

    kill_outright member-1
    expect_break b:red-b a:red-a eventually is_applied '.networks[0].default = "deny"'
    eventually is_applied .
    eventually all_are_current

    kill_outright member-2
    kill_outright member-3
    expect_refusal 1 'etcd at http' on a fairverbs net apply <(intent 'del(.networks[0])')
    expect_stream_progress
    kill_outright stream
    kill_outright daemon-b
    join b
    between a:red-a b:red-b networks-probe works

    # While b is cut off, the intent changes, and etcd compacts away the revisions that b has missed.
    ip link set to-b down
    start_member 2
    start_member 3
    eventually is_applied '.networks[1].id = 8'
    eventually is_applied '.networks[1].id = 9'
    control compact --physical "$(shown_on a .revision)" >/dev/null
    ip link set to-b up
    eventually shows b '.networks[1].id == 9'
    eventually all_are_current
    between a:blue-a b:blue-b networks-probe works
    stop daemon-b
    expect_output '^b +192.0.2.2 +- +silent' on a fairverbs status --cluster
    stop_daemons
}

test_edits_at_once_lose_nothing() { # labels: programs
    local round

    make_hosts
    start_etcd 1
    join a
    join b
    apply_on a
    for round in 1 2 3 4 5; do
        shown_on a ".accounts.a$round.weight = 2" >a.json
        jq "del(.accounts.a$round) | .accounts.b$round.weight = 2" a.json >b.json
        start edit-a on a fairverbs net apply a.json
        start edit-b on b fairverbs net apply b.json
        finish edit-a any
        finish edit-b any
        expect_equal "edits that won" 1 "$(cat edit-[ab].log | grep -c '^applied')"
        expect_equal "edits that were told" 1 "$(cat edit-[ab].log | grep -cE 'now at|come between')"

        echo "{\"version\": 1, \"rules\": [{\"action\": \"deny\", \"port\": $round}]}" >rules.json
        start edit-a on a fairverbs net apply --network red rules.json
        start edit-b on b fairverbs net apply --network blue rules.json
        finish edit-a
        finish edit-b
        eventually shows a "[.networks[].rules[0].port] == [$round, $round] and (.accounts | length) == $round"
    done
    # The whole intent, the common part, the directory, two hosts and two networks remain.
    apply_on a
    expect_equal "pieces in etcd" 7 "$(list_pieces | wc -l)"
    stop_daemons
}

list_pieces() {
    control get --prefix --keys-only /fairverbs/pieces/ | grep .
}

test_intent_over_etcds_limit_moves_in_pieces() { # labels: programs unsanitized
    local revision

    make_hosts
    start_etcd 1
    join a
    large_intent 1000 >large.json
    (($(wc -c <large.json) > 3 << 19)) || fail "the intent fits in one request"
    on a fairverbs net apply large.json >/dev/null
    list_pieces >before
    jq -c '.networks[1000].endpoints[3].host = "h17"' large.json >next.json
    on a fairverbs net apply next.json >/dev/null
    list_pieces >after
    # These are replaced: two pieces of the whole, a network, ten hosts, and the directory's nodes above them.
    (($(comm -13 before after | wc -l) <= 34 && $(comm -23 before after | wc -l) <= 34 && $(wc -l <after) > 3000)) ||
        fail "too much has moved: $(comm -3 before after)"

    # This change wakes more hosts than one transaction can, and b must find itself among 1,000.
    jq -c --arg b "${IPV4[b]}" '.hosts.h500 = $b | .networks += [{name: "wide", id: 9999, endpoints: [
        range(250) | {name: "w\(.)", host: "h\(. * 4)", address: "198.51.100.\(. + 1)"}]}]' next.json >wide.json
    revision=$(on a fairverbs net apply --json wide.json | jq .revision)
    (($(woken_at "$revision" | wc -w) > 250)) || fail "too few hosts were woken"
    join b
    eventually stores b '.networks | length > 1'
    expect_equal "b's networks" "$(jq -c '[.networks[] | select(any(.endpoints[]; .host == "h500"))]' wide.json)" \
        "$(jq -c .intent.networks b/state.json.intent)"
    expect_equal "b's intent" "$(cksum <wide.json)" "$(shown_on b 'del(.revision)' | cksum)"
    stop_daemons
}

# Only b and c carry green. Its endpoint makes c a daemon, although c's endpoint in red has no account.
GREEN='.networks += [.networks[0] | .name = "green" | .id = 3 | .endpoints |= [
    (.[0] | .name = "green-c" | .host = "c"), (.[1] | .name = "green-b")]] |
    .networks[0].endpoints += [{name: "red-c", host: "c", address: "198.51.100.104"}]'

# stores HOST JQ_FILTER: looks at the host's copy. Unlike `net show`, this does not make the host read etcd.
stores() {
    [[ $(jq ".intent | $2" "$1/state.json.intent" 2>/dev/null) == true ]]
}

# woken_at REVISION: prints the keys with which that commit, or a later one, has woken hosts.
woken_at() {
    control get --prefix --keys-only --write-out json /fairverbs/ | jq -r --argjson revision "$1" '
        [.kvs[] | select(.mod_revision >= $revision).key | @base64d | select(test("wake"))[11:]] | join(" ")'
}

# change_on HOST JQ_FILTER: prints the new revision.
change_on() {
    intent "$2" | on "$1" fairverbs net apply --json - | jq .revision
}

start_three_hosts() {
    make_hosts c
    start_etcd 1
    join a
    join b
    join c
    apply_on b "$GREEN"
    eventually all_are_current
}

test_host_gets_only_the_networks_that_it_carries() { # labels: programs
    local first revision

    start_three_hosts
    eventually stores a '[.networks[].name] == ["red", "blue"]'
    eventually stores c '[.networks[].name] == ["red", "green"]'
    between c:green-c b:green-b networks-probe works
    on a fairverbs doctor >doctor.log || true
    grep -q 'hosts have authenticated' doctor.log || fail "a takes c for a plain peer: $(<doctor.log)"
    expect_equal "what a shows" "$(intent "$GREEN" | jq -c .)" "$(shown_on a 'del(.revision)')"
    expect_output '^location +VXLAN with VNI 3' on a fairverbs net trace green-c green-b

    # The owner's edit is made on a host that does not carry the network, and does not disturb that host.
    first=$(jq .revision a/state.json.intent)
    revision=$(change_on b "$GREEN"' | .networks[2].owner = "ann"')
    expect_break c:green-c b:green-b on a env FAIRVERBS_ACCOUNT=ann fairverbs net apply --network green <(
        echo '{"version": 1, "default": "deny"}')
    expect_equal "what ann sees" '["green"]' "$(FAIRVERBS_ACCOUNT=ann shown_on a '[.networks[].name]')"
    expect_equal "woken" "wake/${IPV4[b]} wake/${IPV4[c]}" "$(woken_at "$revision")"
    eventually all_are_current
    expect_equal "the revision of a's copy" "$first" "$(jq .revision a/state.json.intent)"

    # A host that is stopped falls behind only when a change concerns it.
    signal STOP daemon-c
    apply_on b "$GREEN"' | .networks[2].owner = "ann" | .networks[1].id = 9'
    expect_output '^c .* current' on b fairverbs status --cluster
    apply_on b 'del(.hosts.c)'
    expect_output '^c .* behind' on b fairverbs status --cluster
    signal CONT daemon-c
    eventually stores c '.networks == [] and .hosts == {}'

    # Each change starts a new watch, so a host that nothing woke would look only after 10 s.
    revision=$(change_on b 'del(.hosts.c) | .accounts.ann.weight = 3')
    expect_equal "woken" live/wake "$(woken_at "$revision")"
    within 8 stores c '.accounts.ann.weight == 3'
    apply_on b '.accounts.ann.weight = 3'
    within 8 stores c '.hosts | has("c")'
    eventually all_are_current
    stop_daemons
}

test_router_brings_networks_into_a_slice_and_out_again() { # labels: programs unsanitized
    local ann=(on c env FAIRVERBS_ACCOUNT=ann)

    start_three_hosts
    apply_on a "$GREEN"' | .networks[2].endpoints[].address |= sub("198.51.100.10"; "10.2.0.") |
        .networks[].owner = "ann" | .routers = [{name: "r", owner: "ann"}]'
    jq -n '{version: 1, ports: [{network: "blue", address: "198.51.100.1/24"},
        {network: "green", address: "10.2.0.254/24"}]}' | "${ann[@]}" fairverbs net apply --router r - >/dev/null
    eventually all_are_current
    between a:blue-a c:green-c networks-probe works
    "${ann[@]}" fairverbs net apply --router r - <<<'{"version": 1, "ports": []}' >/dev/null
    eventually stores a '[.networks[].name] == ["red", "blue"] and .routers == null'
    between a:blue-a c:green-c networks-probe no-datagram
    stop_daemons
}

test_slice_never_passes_for_the_whole_intent() { # labels: programs
    start_three_hosts
    eventually stores a .partial
    kill_outright member-1
    kill_outright daemon-a
    join a
    between a:red-a b:red-b networks-probe works
    expect_output '^partial: ' on a fairverbs net show
    expect_output '^verdict +allow' on a fairverbs net trace red-a red-b
    expect_refusal 1 "no endpoint 'green-c'.* without etcd" on a fairverbs net trace green-c green-b
    shown_on a 'del(.revision)' >slice.json 2>show.log
    grep -q 'warning: without etcd' show.log || fail "a script that saves the intent gets no warning"
    expect_equal "the networks shown" '["red","blue"]' "$(jq -c '[.networks[].name]' slice.json)"

    rm -r member-1
    start_etcd 1
    expect_refusal 1 'only the networks of one host' on a fairverbs net apply slice.json
    expect_refusal 1 'etcd has no intent' on a fairverbs net apply --network red - <<<'{"version": 1}'
    between c:green-c b:green-b networks-probe works
    apply_on a "$GREEN"' | .networks[2].id = 4'
    eventually stores c '.networks[1].id == 4'
    stop_daemons
}

# commit_as_release FILE: repeats a commit of release 0.1.0, which deletes all pieces but its own.
commit_as_release() {
    local key value

    control del --prefix /fairverbs/pieces/ >/dev/null
    while read -r key value; do
        control put "$key" "$value" >/dev/null
    done < <(sort --reverse "$1")
}

# The file has the values that release 0.1.0 wrote for the standard intent with green, an owner and rules.
test_intent_of_the_earlier_release_runs_and_is_sliced() { # labels: programs
    local stored

    stored=$(sed -n 's|^/fairverbs/pieces/[^ ]* ||p' "$RELEASE_VALUES")
    make_hosts c
    start_etcd 1
    join a
    join b
    join c
    commit_as_release "$RELEASE_VALUES"
    eventually stores a ". == $stored"
    eventually all_are_current
    FAIRVERBS_ACCOUNT=ann between a:red-a b:red-b networks-probe works

    on c env FAIRVERBS_ACCOUNT=ann fairverbs net apply --network blue - <<<'{"version": 1}' >/dev/null
    eventually stores a '[.networks[].name] == ["red", "blue"] and .networks[1].rules == null'
    expect_equal "the intent" "$(jq -c 'del(.networks[1].rules)' <<<"$stored")" "$(shown_on a 'del(.revision)')"
    # A daemon that is not upgraded yet reads this manifest, and may replace it.
    expect_equal "the manifest" 1 "$(control get --print-value-only /fairverbs/live/intent | jq .version)"
    commit_as_release "$RELEASE_VALUES"
    shows a "del(.revision) == $stored" || fail "a shows outdated slices"
    eventually stores a ". == $stored"
    apply_on a "$GREEN"
    eventually stores c '[.networks[].name] == ["red", "green"] and .networks[0].owner == null'
    eventually all_are_current
    stop_daemons
}

# make_certificate NAME SUBJECT [FLAG]...
make_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "$2" \
        -keyout "$1.key" -out "$1.pem" "${@:3}" 2>/dev/null
}

# expect_etcd_refusal PATTERN FLAG...
expect_etcd_refusal() {
    join b "${@:2}"
    expect_refusal 1 "$1" on b fairverbs status --cluster
    expect_equal "the revision" 0 "$(shown_on b .revision)"
    stop daemon-b
}

test_tls_and_credentials() { # labels: programs
    local tls=(--etcd-ca ca.pem --etcd-cert host.pem --etcd-key host.key)

    make_hosts
    make_certificate ca /CN=authority
    make_certificate other /CN=other
    make_certificate member /O=etcd -CA ca.pem -CAkey ca.key -addext "subjectAltName=IP:$ETCD_IP"
    make_certificate host /O=hosts -CA ca.pem -CAkey ca.key
    ETCD_SCHEME=https CONTROL_FLAGS=(--cacert ca.pem --cert host.pem --key host.key)
    SERVING_FLAGS=(--cert-file member.pem --key-file member.key --trusted-ca-file ca.pem --client-cert-auth --bcrypt-cost 4)
    start_etcd 1
    {
        control user add root:first
        control user add hosts:se:cond
        control role add hosts
        control role grant-permission hosts --prefix readwrite /fairverbs/
        control user grant-role hosts hosts
    } >/dev/null 2>&1
    printf 'hosts:se:cond\r\n' >right
    echo hosts:guess >wrong

    # A daemon may have credentials before etcd's authentication is enabled.
    join a "${tls[@]}" --etcd-credentials right
    apply_on a
    control auth enable &>/dev/null
    CONTROL_FLAGS+=(--user root:first)
    expect_etcd_refusal 'invalid user ID or password' "${tls[@]}" --etcd-credentials wrong
    expect_etcd_refusal 'etcd at .*user name is empty' "${tls[@]}"
    expect_etcd_refusal 'certificate problem' "${tls[@]}" --etcd-credentials right --etcd-ca other.pem
    expect_etcd_refusal 'etcd at https' --etcd-ca ca.pem --etcd-credentials right
    join b "${tls[@]}" --etcd-credentials right
    eventually all_are_current

    # Changing the password invalidates all of the user's tokens.
    control user passwd hosts --interactive=false <<<third >/dev/null
    echo hosts:third >right
    apply_on a '.networks[1].id = 9'
    eventually all_are_current
    stop_daemons
}

test_settings_that_cannot_work_are_refused() { # labels: quick
    expect_refusal 2 'give a few URLs' fairverbsd --check --etcd etcd-1:2379
    expect_refusal 2 'must be https' fairverbsd --check --etcd http://127.0.0.1:1 --etcd-ca /dev/null
    expect_refusal 2 'a file that the daemon can read' fairverbsd --check --etcd https://127.0.0.1:1 --etcd-ca absent
    start_daemon
    expect_refusal 1 'in no cluster' fairverbs status --cluster
}

run_test "$@"
