# shellcheck shell=bash
# Helpers for service nodes and gateways. Hosts p and q are physical peers, and know nothing of any intent.
# shellcheck source=lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

MANUAL=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../docs/services/gateways.md")
readonly EXPOSED=192.0.2.101 GROUP=239.1.2.3

# start_member HOST ENDPOINT [GROUP]: the process and its messages are named after the endpoint.
start_member() {
    start_ready "$2" on "$1" fairverbs run --endpoint "$2" -- networks-member "${3:-$GROUP}" "$2"
}

# heard LISTENER SPEAKER: prints how many of the speaker's messages the listener has received.
heard() {
    grep -c "^$2 " "$1.log" || true
}

has_heard() {
    expect_running "$1"
    (($(heard "$1" "$2") >= $3))
}

# expect_to_hear LISTENER SPEAKER: waits for 20 more messages.
expect_to_hear() {
    eventually has_heard "$1" "$2" $(($(heard "$1" "$2") + 20))
}

# says HOST PATTERN COMMAND...: whether `fairverbs COMMAND` prints a matching line, whatever its status.
says() {
    on "$1" fairverbs "${@:3}" >stdout 2>&1 || true
    grep -qE -- "$2" stdout
}

# with_peers KEYS: prints a filter that leaves red with two endpoints on a, of which red-a is exposed, and adds
# the physical peers.
with_peers() {
    echo "del(.networks[1]) | .networks[0].endpoints |= [.[0] + {address: \"$EXPOSED\", exposed: true},
        .[2] + {address: \"192.0.2.103\"}, {name: \"array\", address: \"${IPV4[p]}\", $1},
        {name: \"camera\", address: \"${IPV4[q]}\", groups: [\"$GROUP\"], $1}]"
}

start_physical_member() {
    start_ready camera on q networks-member $GROUP camera "${IPV4[q]}"
}

# start_gateways KEYS: p runs a daemon without an intent, as a physical RoCEv2 host.
start_gateways() {
    local host

    export FAIRVERBS_CM_DEVICE=fv0
    for host in a g h p; do
        start_daemon_on $host
    done
    apply_on "a g h" "$(with_peers "$1")"
}

# start_keepalived HOST PRIORITY: runs the manual's configuration. The PID namespace ends keepalived's children
# with it.
start_keepalived() {
    sed -n '/^global_defs/,/^```/p' "$MANUAL" |
        sed "\$d; s/priority 150/priority $2/; s|/usr/bin/fairverbs|$(type -P fairverbs)|; /enable_script_security/d" \
            >"$1.conf"
    on "$1" tee /proc/sys/net/ipv4/conf/eth0/arp_announce <<<2 >/dev/null
    start "keepalived-$1" on "$1" unshare --pid --kill-child keepalived --dont-fork --log-console --no-syslog \
        --vrrp --use-file "$PWD/$1.conf" --pid "$PWD/$1-main.pid" --vrrp_pid "$PWD/$1-vrrp.pid"
}
