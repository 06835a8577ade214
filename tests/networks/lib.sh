# shellcheck shell=bash
# Helpers for tests of virtual networks. The standard intent has two networks, red and blue, which use the
# same addresses. Each has the endpoints NAME-a and NAME-a2 on host a, and NAME-b on host b.
# shellcheck source=../hosts/across.sh
source "$(dirname "${BASH_SOURCE[0]}")/../hosts/across.sh"

# intent [JQ_FILTER]: prints the standard intent, changed by the filter. It lists every host that exists.
intent() {
    local host

    for host in "${!IPV4[@]}"; do
        [[ ${FAMILY:-4} == 4 ]] && echo "{\"$host\": \"${IPV4[$host]}\"}" || echo "{\"$host\": \"${IPV6[$host]}\"}"
    done | jq -s --arg me "$(id -un)" '
        def endpoint($name; $host; $n): {$name, $host, address: "198.51.100.\($n)", account: $me};
        def network($name; $id): {$name, $id, endpoints: [endpoint("\($name)-a"; "a"; 101),
            endpoint("\($name)-b"; "b"; 102), endpoint("\($name)-a2"; "a"; 103)]};
        {version: 1, hosts: add, networks: [network("red"; 1), network("blue"; 2)]} | '"${1:-.}"
}

# apply_on "HOST..." [JQ_FILTER]
apply_on() {
    local host

    intent "${2:-.}" >intent.json
    for host in $1; do
        on "$host" fairverbs net apply intent.json >/dev/null
    done
}

# start_networks [JQ_FILTER]: starts a daemon on every existing host, and applies the intent to each.
start_networks() {
    local host

    for host in "${!IPV4[@]}"; do
        start_daemon_on "$host"
    done
    apply_on "${!IPV4[*]}" "$@"
}

# between HOST:ENDPOINT HOST:ENDPOINT COMMAND...: runs a program that uses tests/verbs/fixture with its near
# and far sides at those endpoints. An empty ENDPOINT is the physical network.
between() {
    FAIRVERBS_ENDPOINT=${1#*:} TEST_FAR_ENDPOINT=${2#*:} run_across "${1%:*}" "${2%:*}" "${@:3}"
}

# call_between CLIENT_HOST:ENDPOINT SERVER_HOST:ENDPOINT: sets where serve_and_call runs each end.
# shellcheck disable=SC2034 # serve_and_call reads them.
call_between() {
    AT_CLIENT=(on "${1%:*}" env "FAIRVERBS_ENDPOINT=${1#*:}") AT_SERVER=(on "${2%:*}" env "FAIRVERBS_ENDPOINT=${2#*:}")
}

# expect_break HOST:ENDPOINT HOST:ENDPOINT COMMAND...: the command must break a connection between those
# endpoints.
expect_break() {
    start_ready probe on "${1%:*}" env "TEST_FAR_DIR=$HOSTS/${2%:*}" "TEST_FAR_ENDPOINT=${2#*:}" \
        fairverbs run --endpoint "${1#*:}" -- networks-probe broken
    "${@:3}"
    finish probe
}

# shown_on HOST JQ_FILTER
shown_on() {
    on "$1" fairverbs net show --json | jq -c "$2"
}

# shows HOST JQ_FILTER
shows() {
    [[ $(shown_on "$@") == true ]]
}

# large_intent HOSTS: prints an intent with 21 endpoints for each host, in networks of 9 endpoints. The first
# host is 127.1.0.1.
large_intent() {
    jq -cn --argjson hosts "$1" '
        {version: 1,
         hosts: ([range($hosts) | {key: "h\(.)", value: "127.1.\(. / 250 | floor).\(. % 250 + 1)"}] | from_entries),
         networks: [range($hosts * 21 / 9 | floor) as $n | {name: "n\($n)", id: ($n + 1), endpoints: [
             range(9) | {name: "n\($n)-\(.)", host: "h\(($n * 9 + .) * 7919 % $hosts)",
                         address: "198.51.100.\(. + 1)", account: "user\($n % 500)"}]}]}'
}
