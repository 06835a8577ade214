# shellcheck shell=bash
# Simulates hosts with network namespaces. Sourcing this file restarts the script in a new network namespace
# that has no route to the outside, so the addresses below reach nothing else. `on HOST COMMAND` runs a
# command on a host.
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

# add_host NAME: creates a namespace. Its eth0 will get the addresses ${IPV4[NAME]} and ${IPV6[NAME]}.
add_host() {
    export HOSTS=$WORK
    start "host-$1" unshare --net sleep 3600
    shortly has_own_network "${PID[host-$1]}"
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

# cable A B [MTU]: creates two hosts, joined by a veth pair.
cable() {
    add_host "$1"
    add_host "$2"
    on "$1" ip link add name eth0 mtu "${3:-9000}" type veth \
        peer name eth0 mtu "${3:-9000}" netns "${PID[host-$2]}"
    bring_up_interface "$1"
    bring_up_interface "$2"
}

# switch HOST...: creates hosts on one bridge. The bridge is in the test's own namespace, and its port to each
# host is named to-HOST.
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

# IPv6 neighbour discovery starts only once the kernel has noticed the link, which takes up to a second.
speaks_ipv6() {
    [[ $(on "$1" ip -6 address show dev eth0 scope link -tentative) ]]
}

# start_daemon_on HOST [FLAG]...: starts the process daemon-HOST at the host's IPv4 address, or at its IPv6
# address if FAMILY is 6.
start_daemon_on() {
    local address=${IPV4[$1]}

    if [[ ${FAMILY:-4} == 6 ]]; then
        address=${IPV6[$1]}
        eventually speaks_ipv6 "$1"
    fi
    start_ready "daemon-$1" on "$1" fairverbsd --address "$address" "${@:2}"
}

# Each daemon's exit status shows whether the sanitizers found anything in it.
stop_daemons() {
    local name

    for name in "${!PID[@]}"; do
        [[ $name != daemon-* ]] || stop "$name"
    done
}

# send_singly HOST...: a veth passes a GSO batch on as one large packet. This makes the hosts send separate
# packets, as on a real wire.
send_singly() {
    local host

    for host; do
        on "$host" ip link set eth0 gso_max_segs 1
    done
}

# lose PER_MILLE HOST...: each host drops that fraction of the RoCE packets that it receives.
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

# is_listening_on HOST NAME PORT
is_listening_on() {
    [[ $(on "$1" ss -Hltn "sport = $3") ]] || { expect_running "$2" && false; }
}

# start_pair_across CLIENT_HOST SERVER_HOST NAME COMMAND...: like start_pair, with each end on its own host.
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
