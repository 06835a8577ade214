#!/bin/bash
# Other programs rely on our public names. The test collects the names from the product, and compares them
# with names.txt.
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/inspect-lib.sh"
source "$(dirname "$0")/../swap/lib.sh"

ROOT=$(realpath "$(dirname "$0")/../..")

# list_flags COMMAND...: lists the command and its flags, and then its subcommands and their flags.
list_flags() {
    local help word

    help=$("$@" --help)
    echo "command $*"
    sed -nE "s/^  ((-.), )?(--[a-z0-9_-]+).*/flag $* \3 \2/p" <<<"$help"
    for word in $(_fairverbs_subcommands "$help"); do
        list_flags "$@" "$word"
    done
}

# -fdump-go-spec makes GCC write out each constant's value, and each struct member's type and position.
list_library_names() {
    nm -D --defined-only "$BUILD"/lib/libfairverbs-{rpc,rma}.so.1 | awk '$2 == "T" { print "symbol", $3 }'
    cat "$ROOT"/include/fairverbs/*.h | gcc -x c -S -o headers.s -fdump-go-spec=headers.go -
    sed -nE 's/^const _(FV_.*)/constant \1/p' headers.go
    sed -nE 's/^type _(fv_[a-z_]+) struct \{(.+); \}$/\1;\2/p' headers.go |
        awk -F '; *' '{ for (i = 2; i <= NF; i++) print "member", $1, i - 1, $i }'
}

# The keys of [daemon] are the daemon's flags. For the other sections, the message about an unknown key lists
# the valid keys.
list_settings() {
    local section

    for section in account device; do
        printf '[%s a]\nunknown = 1\n' "$section" >unknown.conf
        ! fairverbsd --config unknown.conf --check 2>refusal || fail "an unknown key was taken"
        sed -E 's/.*(keys|settings) are //; s/,? and /, /' refusal | tr , '\n' | sed "s/^/setting $section /"
    done
    grep -rohE '"(FAIRVERBS|PERF|TB)_[A-Z_]+"' "$ROOT"/{bench,src} | tr -d '"' | sed 's/^/variable /'
}

# list_keys COMMAND...
list_keys() {
    { fairverbs "$@" || (($? == 1)); } | jq -r --arg command "$*" \
        'paths | map(strings) | "key \($command | sub(" --.*"; "")) .\(join("."))"'
}

list_metrics() {
    curl --silent --noproxy '*' "http://127.0.0.1:$1/metrics" >page
    awk '$2 == "TYPE" { print "metric", $3, $4 }' page
    grep -oE '[{,][a-z_]+="' page | tr -d '{,="' | sed 's/^/label /'
    # These metrics appear only with a real port, so their names come from the source.
    sed -nE 's/^ *\{"([a-z_]+)", "[A-Za-z]+ by a real port.*/metric fairverbs_wire_\1_total counter/p' "$ROOT/src/host/report/metrics.c"
}

list_network_keys() {
    jq -n --arg me "$(id -un)" '{version: 1, hosts: {a: "127.0.0.1"}, vxlan_port: '"$(free_port)"', accounts: {NAME: {confined: true}},
        networks: [{name: "red", id: 1, owner: $me, default: "deny",
            rules: [{action: "allow", from: "x", to: "x", port: 1, transport: "rc", operation: "send"}],
            endpoints: [{name: "x", host: "a", address: "198.51.100.1", account: $me, exposed: true}]}]}' >intent.json
    list_keys net apply --json intent.json
    list_keys net show --json
    list_keys net trace --json x x
}

list_names() {
    local port command

    # shellcheck source=../../packaging/completion.bash
    source "$ROOT/packaging/completion.bash"
    list_flags fairverbs
    list_flags fairverbsd
    list_flags fairverbs-kubernetes
    list_library_names
    list_settings

    port=$(free_port)
    start_daemon --metrics "127.0.0.1:$port" --address "127.0.0.1:$port"
    start_load load -- --message-rate 100
    list_metrics "$port"
    list_keys status --json --device=fv0
    list_keys account list --json
    list_keys tenant list --json
    list_keys qos --json
    list_keys doctor --json --device=fv0
    list_keys bench load --json --count=10
    list_keys bench isolation --json --list
    make_mlx5 sys
    for command in top counters; do
        list_keys $command --json --sysfs-root=sys --count=1 --interval=100ms
    done
    list_network_keys
    start_server server 9400
    start_export export --server 127.0.0.1:9400 --size 1M
    list_keys swap status --json --socket="$SOCKET"
    stop export
}

test_public_names_are_those_that_are_listed() { # labels: quick
    list_names >names
    sed 's/  */ /g; s/ $//' names | sort -u | diff "$ROOT/tests/system/names.txt" - ||
        fail "add each new name to tests/system/names.txt, and keep each old one working"
}

run_test "$@"
