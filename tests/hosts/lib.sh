# shellcheck shell=bash
# Hosts as network namespaces, for tests of the wire. A script that sources this first starts again
# in a namespace of its own, which has no way out, so the addresses below reach nothing else.
source "$(dirname "${BASH_SOURCE[0]}")/../system/lib.sh"

PATH=$PATH:/usr/sbin:/sbin:$(dirname "$(realpath "${BASH_SOURCE[0]}")")

if [[ ! -v IN_OWN_NETWORK ]]; then
    isolate=(unshare --net)
    ((EUID == 0)) || isolate+=(--map-root-user)
    if ! "${isolate[@]}" true 2>/dev/null; then
        [[ ${CI:-} != true ]] || fail "cannot make a network namespace"
        skip "this user may not make network namespaces"
    fi
    IN_OWN_NETWORK=1 exec "${isolate[@]}" "$0" "$@"
fi

declare -gA IPV4=() IPV6=()

# add_host NAME: its addresses are ${IPV4[NAME]} and ${IPV6[NAME]}, once it has its eth0.
add_host() {
    export HOSTS=$WORK
    start "host-$1" unshare --net sleep 3600
    eventually has_own_network "${PID[host-$1]}"
    echo "${PID[host-$1]}" >"$HOSTS/$1.pid"
    IPV4[$1]=192.0.2.$((${#IPV4[@]} + 1))
    IPV6[$1]=2001:db8::${#IPV4[@]}
    on "$1" ip link set lo up
    on "$1" tee /proc/sys/net/ipv6/conf/{all,default}/accept_dad <<<0 >/dev/null
}

bring_up_interface() {
    on "$1" ip -batch - <<COMMANDS
address add ${IPV4[$1]}/24 dev eth0
address add ${IPV6[$1]}/64 dev eth0 nodad
link set eth0 up
COMMANDS
}

# cable A B [MTU]: two new hosts, joined by a veth.
cable() {
    add_host "$1"
    add_host "$2"
    on "$1" ip link add name eth0 mtu "${3:-9000}" type veth \
        peer name eth0 mtu "${3:-9000}" netns "${PID[host-$2]}"
    bring_up_interface "$1"
    bring_up_interface "$2"
}

# switch HOST...: new hosts on one bridge. Its port toward each is to-HOST, in our own namespace.
switch() {
    local host

    ip link add name switch up type bridge
    for host; do
        add_host "$host"
        ip link add name "to-$host" mtu 9000 master switch up type veth \
            peer name eth0 mtu 9000 netns "${PID[host-$host]}"
        bring_up_interface "$host"
    done
}

# Neighbour discovery begins only once the kernel has noticed the link, up to a second late.
speaks_ipv6() {
    [[ $(on "$1" ip -6 address show dev eth0 scope link -tentative) ]]
}

# start_daemon_on HOST [FLAG]...: at its IPv4 address, unless FAMILY is 6. It runs as daemon-HOST.
start_daemon_on() {
    local address=${IPV4[$1]}

    if [[ ${FAMILY:-4} == 6 ]]; then
        address=${IPV6[$1]}
        eventually speaks_ipv6 "$1"
    fi
    start_ready "daemon-$1" on "$1" fairverbsd --address "$address" "${@:2}"
}

# Leaving cleanly is how a daemon shows that the sanitizers found nothing.
stop_daemons() {
    local name

    for name in "${!PID[@]}"; do
        [[ $name != daemon-* ]] || stop "$name"
    done
}

# A veth carries a run of packets as one. After this each host's go one by one, as on a real wire.
send_singly() {
    local host

    for host; do
        on "$host" ip link set eth0 gso_max_segs 1
    done
}

# lose PER_MILLE HOST...: each drops so many of the RoCE packets that come to it.
lose() {
    local host

    for host in "${@:2}"; do
        on "$host" nft -f - <<RULES
table inet loss
flush table inet loss
table inet loss {
    chain input {
        type filter hook input priority 0
        udp dport 4791 numgen random mod 1000 < $1 counter drop
    }
}
RULES
    done
}

# status_on HOST FILTER
status_on() {
    FAIRVERBS_DIR=$HOSTS/$1 status "$2"
}

is_listening_on() {
    [[ $(on "$1" ss -Hltn "sport = $3") ]] || { expect_running "$2" && false; }
}

# start_pair_across CLIENT SERVER NAME COMMAND...: as start_pair, with each end on its host.
start_pair_across() {
    local name=$3 port=$((${LAST_PORT:-10000} + 1))

    LAST_PORT=$port
    start "$name-server" on "$2" "${STOCK[@]}" fairverbs run --tenant "$name-server" \
        "${PAIR_RUN_FLAGS[@]}" -- "${@:4}" -p "$port" "${SERVER_FLAGS[@]}"
    eventually is_listening_on "$2" "$name-server" "$port"
    start "$name" on "$1" "${STOCK[@]}" fairverbs run --tenant "$name" "${PAIR_RUN_FLAGS[@]}" -- \
        "${@:4}" -p "$port" "${CLIENT_FLAGS[@]}" "${IPV4[$2]}"
}

run_pair_across() {
    start_pair_across "$1" "$2" pair "${@:3}"
    finish pair
    finish pair-server
}
