#!/bin/bash
# Programs rely on our public names, so each is in names.txt, and none may leave it.
source "$(dirname "$0")/lib.sh"

LISTED=$(realpath "$(dirname "$0")/names.txt")

# list_flags COMMAND...: and those of the commands under it.
list_flags() {
    local help word

    help=$("$@" --help)
    echo "command $*"
    sed -nE "s/^  (-., )?(--[a-z0-9_-]+).*/flag $* \2/p" <<<"$help"
    for word in $(_fairverbs_subcommands "$help"); do
        [[ ${!#} =~ ^(list|set)$ ]] || list_flags "$@" "$word"
    done
}

# list_keys COMMAND...
list_keys() {
    fairverbs "$@" --json | jq -r --arg command "${*%%--*}" \
        'paths | map(strings) | "key \($command | rtrimstr(" ")) .\(join("."))"'
}

list_names() {
    local port

    # shellcheck source=../../packaging/completion.bash
    source "$(dirname "$LISTED")/../../packaging/completion.bash"
    list_flags fairverbs
    list_flags fairverbsd
    nm -D --defined-only "$BUILD"/lib/libfairverbs-{rpc,rma}.so.1 | awk '$2 == "T" { print "symbol", $3 }'

    port=$(free_port)
    start_daemon --metrics "127.0.0.1:$port" --address "127.0.0.1:$port"
    start_load load -- --rate 100
    curl --silent --noproxy '*' "http://127.0.0.1:$port/metrics" | awk '$2 == "TYPE" { print "metric", $3, $4 }'
    list_keys status --device=fv0
    list_keys top --device=fv0 --count=1 --interval=100ms
    list_keys counters --device=fv0 --count=1 --interval=100ms
    list_keys account list
    list_keys tenant list
}

quick_public_names_are_those_that_are_listed() {
    list_names >names
    sed 's/  */ /g' names | sort -u | diff "$LISTED" - || fail "add each new name to $LISTED, and keep each old one working"
}

run_test "$@"
