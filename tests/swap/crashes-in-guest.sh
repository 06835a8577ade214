#!/bin/bash
# crashes-in-guest.sh BUILD SECRET_FILE PART
# The guest's part of `kernel-swap BUILD PART`. It enables swap, so it must never run outside a guest.
source "$(dirname "$0")/guest-lib.sh"

readonly SERVERS=(--server 192.0.2.1:9401 --server 192.0.2.1:9402 --replicas 2 --size 128M --secret-file "$2")
SOURCE=$(realpath "$(dirname "$0")/../..")

expect_no_loss() {
    expect_swap '.lost_bytes + .failed_requests + .bad_checksums == 0'
    ! busybox dmesg | grep -E 'Out of memory|I/O error|-error on swap' || fail "the kernel objects"
}

# The pages go through fv0, whose daemon is killed while the guest has no free memory.
daemon() {
    local device

    prepare_guest
    busybox rmmod rdma_rxe # It holds RoCE's UDP port.
    ip address add 192.0.2.2/24 dev eth0
    ip link set eth0 up
    start_daemon --for-swap yes --address 192.0.2.2
    start_for_swap "${SERVERS[@]}"
    device=$(fairverbs swap attach)
    start_hog
    start_worker_and_interrupt "$device" daemon kill
    finish_worker
    kill_outright hog
    expect_swap '.restarts == 1'
    expect_no_loss
    fairverbs swap detach
    stop export
}

# With no free memory, the export must replace a connection that has timed out, and must restart more than once.
no_free_memory() {
    local device

    prepare_guest
    add_soft_roce eth0 192.0.2.2
    start_for_swap "${SERVERS[@]}"
    device=$(fairverbs swap attach)
    start_hog
    start_worker_and_interrupt "$device" export pause kill pause kill
    finish_worker
    kill_outright hog
    has_timed_out || fail "the kernel has kept its connection"
    expect_swap '.restarts == 2'
    expect_no_loss
    fairverbs swap detach
    stop export
}

# The export is stopped until the kernel has given up on a connection, and then meets that connection's requests.
check_timeout() {
    local pid

    pid=$(serving_pid)
    start worker confined 0 swap-worker 9 2
    eventually has_requests_waiting "$1"
    kill -STOP "$pid"
    eventually has_timed_out
    kill -CONT "$pid"
    finish_worker
}

check_same_command() {
    start worker confined 0 swap-worker 9 2
    eventually grep -q 'round 0' worker.log
    kill_outright export
    expect_refusal 1 'kernel still uses' fairverbs swap export --socket nbd "${SERVERS[@]}" --start-empty
    expect_running worker
    start_for_swap "${SERVERS[@]}"
    finish_worker
    expect_swap ".exports[0].device == \"$1\""
}

by_hand() {
    local device

    prepare_guest
    add_soft_roce eth0 192.0.2.2
    start_for_swap "${SERVERS[@]}"
    grep -E 'Rss(Anon|File|Shmem)' /proc/{"${PID[export]}","$(serving_pid)"}/status
    device=$(fairverbs swap attach)
    check_timeout "$device"
    check_same_command "$device"
    expect_no_loss
    fairverbs swap detach
    stop export
}

# in_systemd COMMAND...
in_systemd() {
    nsenter --target "$INIT" --pid --mount --root --wd "$@"
}

# unit_shows PROPERTY VALUE
unit_shows() {
    [[ $(in_systemd systemctl show --value -p "$1" fairverbs-swap) == "$2" ]]
}

start_systemd() {
    mkdir units
    sed "s|@CMAKE_INSTALL_PREFIX@|$BUILD|; s|/etc/default|$PWD|" "$SOURCE/packaging/fairverbs-swap.service.in" \
        >units/fairverbs-swap.service
    mkdir units/fairverbs-swap.service.d
    printf '[Service]\nStandardOutput=append:%s\n' "$PWD/unit.log" >units/fairverbs-swap.service.d/log.conf
    printf '[Unit]\nDefaultDependencies=no\n' | tee units/{sysinit,basic}.target >/dev/null
    busybox mount -t tmpfs none /run
    busybox mount -t tmpfs none /usr/lib/systemd/system-generators
    start systemd env container=test "SYSTEMD_UNIT_PATH=$PWD/units" unshare --pid --fork --kill-child --mount-proc \
        /usr/lib/systemd/systemd --unit basic.target --log-target null
    eventually test -S /run/systemd/private
    read -r INIT <"/proc/${PID[systemd]}/task/${PID[systemd]}/children" || true
}

# The packaged unit attaches, resumes after all of its processes are killed, and detaches.
unit() {
    prepare_guest
    add_soft_roce eth0 192.0.2.2
    echo "OPTIONS=${SERVERS[*]}" >fairverbs-swap
    start_systemd
    in_systemd systemctl start fairverbs-swap
    is_swapping || fail "the kernel does not swap"
    SOCKET=/run/fairverbs-swap/nbd
    start worker confined 0 swap-worker 9 2
    eventually grep -q 'round 0' worker.log
    in_systemd systemctl kill --signal KILL fairverbs-swap
    finish_worker
    eventually unit_shows ActiveState active
    unit_shows NRestarts 1 || fail "systemd has not restarted the unit once"
    expect_swap '.restarts == 1 and (.applications[0].demand_bytes > 1e6)'
    expect_no_loss
    in_systemd systemctl stop fairverbs-swap
    ! is_swapping || fail "the kernel still swaps"
    unit_shows Result success || fail "the unit has failed"
    [[ ! -L $SOCKET.fvstate ]] || fail "the state is left"
}

run_test "$1" "$3"
