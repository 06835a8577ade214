# shellcheck shell=bash
# Helpers for tests that run fairverbs-datapath, the privileged helper of virtual networks.
# shellcheck source=ip-lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/ip-lib.sh"

UNIT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../packaging/fairverbs-datapath.service.in")
readonly LISTED='.kernel_hosts = (.hosts | keys)'

# start_helper HOST: the helper gets only the capabilities of its systemd unit.
start_helper() {
    local granted

    granted=$(sed -n '/^CapabilityBoundingSet=/ { s/.*=//; s/ *CAP_/,+/g; p }' "$UNIT")
    start_ready "helper-$1" on "$1" setpriv --bounding-set "-all${granted,,}" fairverbs-datapath
}

# start_kernel_networks [JQ_FILTER]: like start_networks, with every host listed and a helper on each.
start_kernel_networks() {
    local host

    start_networks "$LISTED | ${1:-.}"
    for host in "${!IPV4[@]}"; do
        start_helper "$host"
    done
}

# Each helper's exit status shows whether the sanitizers found anything in it.
stop_all() {
    local name

    for name in "${!PID[@]}"; do
        [[ $name != helper-* ]] || stop "$name"
    done
    stop_daemons
}

# inside NAME COMMAND...: runs a command as root of the namespaces of an endpoint that keep_up has started.
inside() {
    local owner=()

    [[ /proc/${PID[$1]}/ns/user -ef /proc/self/ns/user ]] || owner=(--user --preserve-credentials --keep-caps)
    nsenter --target "${PID[$1]}" "${owner[@]}" --net "${@:2}"
}

# counter NAME eth0|fast rx|tx bytes|packets
counter() {
    inside "$1" ip -json -statistics link show "${2/fast/$(fast "$1")}" | jq ".[0].stats64.$3.$4"
}

# fast NAME: the device that the helper has added to the endpoint's namespace.
fast() {
    echo "fast$(inside "$1" ip -json link show eth0 | jq '.[0].ifindex')"
}

# takes_kernel NAME ADDRESS
takes_kernel() {
    [[ $(inside "$1" ip route get "$2") == *"dev fast"* ]]
}

takes_daemon() {
    ! takes_kernel "$@"
}

# join NAME ADDRESS NAME ADDRESS: waits until two endpoints reach each other through the kernel.
join() {
    eventually takes_kernel "$1" "$4"
    eventually takes_kernel "$3" "$2"
}
