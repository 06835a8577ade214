#!/bin/bash
# Daemons that follow a real etcd.
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/etcd.sh"

make_hosts() {
    switch a b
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
    cluster_shows '.revision as $newest | [.hosts[].revision] == [$newest, $newest]'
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
    expect_equal "pieces in etcd" 1 "$(control get --prefix --keys-only /fairverbs/pieces/ | grep -c .)"
    stop_daemons
}

list_pieces() {
    control get --prefix --keys-only /fairverbs/pieces/ | grep .
}

test_intent_over_etcds_limit_moves_in_pieces() { # labels: programs unsanitized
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
    (($(comm -3 before after | wc -l) <= 4 && $(wc -l <after) > 20)) || fail "too much has moved: $(comm -3 before after)"
    join b
    eventually shows b '.revision > 0'
    expect_equal "b's intent" "$(cksum <next.json)" "$(shown_on b 'del(.revision)' | cksum)"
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
