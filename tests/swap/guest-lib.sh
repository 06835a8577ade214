# shellcheck shell=bash
# Helpers for the tests in which a guest's kernel swaps.
# shellcheck source=../guest/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../guest/lib.sh"
# shellcheck source=lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

readonly GROUP=/sys/fs/cgroup/small

prepare_guest() {
    [[ -d /dev/exchange ]] || fail "this is no guest"
    cp "$BUILD"/tests/swap-{worker,killer} . && PATH=$PWD:$PATH
    ip link set eth0 mtu 9000
    # The system's mount is setuid, and its owner is nobody if the guest was started in a user namespace.
    busybox mount -t cgroup2 none /sys/fs/cgroup
    echo +memory >/sys/fs/cgroup/cgroup.subtree_control
    mkdir "$GROUP"
    echo 4M >"$GROUP/memory.high"
}

is_swapping() {
    grep -q '/nbd[0-9]' /proc/swaps
}

# confined CORE COMMAND...: runs the command on that core, in a cgroup with 4 MiB of memory.
confined() {
    # shellcheck disable=SC2016 # The inner shell expands them.
    taskset -c "$1" sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$GROUP" "${@:2}"
}

start_for_swap() {
    start_ready export fairverbs swap export --socket nbd "$@"
    SOCKET=$PWD/nbd
    grep -q 'VmLck:.*[1-9]' "/proc/$(serving_pid)/status" || fail "its memory is not locked"
}

has_requests_waiting() {
    local reads writes

    read -r reads writes <"/sys/block/${1##*/}/inflight"
    ((reads + writes > 0))
}

# The kernel gives up on a connection when a reply is late, or when the socket has stayed full.
has_timed_out() {
    [[ $(busybox dmesg) =~ 'timed out, retrying'|Send\ [a-z]+\ failed\ \(result\ -11\) ]]
}

# Locks all but 20 MiB of the guest's memory.
start_hog() {
    local available

    echo 3 >/proc/sys/vm/drop_caches
    available=$(awk '/^MemAvailable/ { print int($2 / 1024) }' /proc/meminfo)
    start_ready hog swap-worker $((available - 20)) 0
}

# start_worker_and_interrupt DEVICE NAME ACTION...: starts a program that checks more memory than is left. While that
# program has exhausted the memory, swap-killer applies each action to the child of the supervisor NAME.
start_worker_and_interrupt() {
    start_ready killer swap-killer "${1##*/}" "${PID[$2]}" "${@:3}"
    start worker swap-worker 40 1
    within 600 has_ended "${PID[killer]}"
    finish killer
    cat killer.log
}

finish_worker() {
    within 600 has_ended "${PID[worker]}"
    finish worker
}
