# shellcheck shell=bash
# Helpers for tests of IP traffic in virtual networks. An endpoint is written HOST:NAME.
# shellcheck source=lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

NETWORK_TESTS=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
PATH=$PATH:$NETWORK_TESTS
[[ -r /dev/net/tun && -w /dev/net/tun ]] || skip "this user may not open /dev/net/tun"

# A jq filter that adds red-c and blue-c, with the address 198.51.100.104, to the standard intent.
# shellcheck disable=SC2016,SC2034 # It is jq's variable, and the tests use the filter.
readonly ON_THREE_HOSTS='.networks |= map(.endpoints += [{name: "\(.name)-c", host: "c", address: "198.51.100.104", account: $me}])'

# at HOST:NAME [RUN_FLAG]... COMMAND...: runs a stock program with the endpoint's address.
at() {
    "${STOCK[@]}" on "${1%:*}" "${AS_USER[@]}" fairverbs run --endpoint "${1#*:}" --with-ip "${@:2}"
}

# start_at NAME HOST:NAME [RUN_FLAG]... COMMAND...: like `at`, in the background.
start_at() {
    start "$1" "${STOCK[@]}" on "${2%:*}" "${AS_USER[@]}" fairverbs run --endpoint "${2#*:}" --with-ip "${@:3}"
}

# keep_up HOST:NAME...: gives each endpoint a program that keeps its namespace, named after the endpoint.
keep_up() {
    local endpoint

    for endpoint; do
        start_at "${endpoint#*:}" "$endpoint" sh -c 'echo ready && exec sleep 600'
    done
    for endpoint; do
        shortly is_ready "${endpoint#*:}"
    done
}

# pings HOST:NAME ADDRESS [FLAG]...
pings() {
    at "$1" ping -c 1 -W 1 "${@:3}" "$2" >ping.log 2>&1
}

# listens_at HOST:NAME PORT [tcp|udp]
listens_at() {
    [[ $(at "$1" ss -Hln "--${3:-tcp}" "sport = $2") ]]
}

# serve NAME HOST:NAME PORT: starts iperf3's server.
serve() {
    start_at "$1" "$2" iperf3 --server --port "$3"
    eventually listens_at "$2" "$3"
}

# start_echo HOST:NAME tcp|udp PORT
start_echo() {
    start_at "echo-${1#*:}-$2-$3" "$1" ip-echo "$2" "$3"
    eventually is_ready "echo-${1#*:}-$2-$3"
}

# is_echoed HOST:NAME tcp|udp ADDRESS PORT: whether a byte comes back within a second.
is_echoed() {
    at "$1" timeout 1 bash -c "exec 3<>/dev/$2/$3/$4 && printf x >&3 && read -rn 1 <&3" 2>/dev/null
}

# start_conversation HOST:NAME ADDRESS PORT: starts the process `conversation`, which prints a line for each echo
# on one TCP connection.
start_conversation() {
    start_at conversation "$1" bash -c "exec 3<>/dev/tcp/$2/$3 &&
        while printf x >&3 && read -rn 1 <&3; do echo echoed && sleep 0.02; done"
    expect_conversation
}

has_echoes() {
    expect_running conversation
    (($(wc -l <conversation.log) >= $1))
}

expect_conversation() {
    eventually has_echoes $(($(wc -l <conversation.log) + 2))
}

has_interface() {
    "$@" ip link show eth0 &>/dev/null
}

# frames_received_at HOST:NAME
frames_received_at() {
    at "$1" cat /sys/class/net/eth0/statistics/rx_packets
}

# The machine's /dev/net/tun may lack its usual mode.
open_tun_to_everyone() {
    mknod -m 666 tun c 10 200
    start mounts unshare --mount sh -c 'mount --bind tun /dev/net/tun && echo ready && exec sleep 600'
    shortly is_ready mounts
    AS_USER=(nsenter "--mount=/proc/${PID[mounts]}/ns/mnt" "--wd=$PWD" "${AS_USER[@]}")
}

# tenant_counter HOST TENANT COUNTER
tenant_counter() {
    status_on "$1" "[tenant(\"$2\").$3] | add // 0"
}

# has_counted HOST TENANT COUNTER COUNT: whether the tenant's counter has reached COUNT.
has_counted() {
    (($(tenant_counter "$1" "$2" "$3") >= $4))
}

# expect_denial HOST:NAME COMMAND...: the command must fail, and the daemon must count a denied packet of the endpoint.
expect_denial() {
    local before

    before=$(tenant_counter "${1%:*}" "${1#*:}" denied_ip_packets)
    ! "${@:2}" || fail "${*:2} has succeeded"
    eventually has_counted "${1%:*}" "${1#*:}" denied_ip_packets $((before + 1))
}
