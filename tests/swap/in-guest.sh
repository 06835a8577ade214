#!/bin/bash
# in-guest.sh BUILD SECRET_FILE
# The guest's part of kernel-swap. It enables swap, so it must never run outside a guest.
source "$(dirname "$0")/guest-lib.sh"

is_disconnected() {
    ! compgen -G '/sys/block/nbd*/pid' >/dev/null && swap_shows '.exports[0].device == null'
}

check_daemon_on_the_path() {
    export FAIRVERBS_CM_DEVICE=fv0
    start_daemon --for-swap yes
    start_server server 9400
    start_ready export fairverbs run -- fairverbs swap export --socket nbd --server 127.0.0.1:9400 --size 1M
    stop export
    stop server
    stop daemon
    start_daemon
    expect_refusal 1 'fairverbsd --for-swap' fairverbs run -- fairverbs swap export --socket nbd --server 127.0.0.1:9400 --size 1M
    stop daemon
    unset FAIRVERBS_CM_DEVICE
}

# The handshake's proofs cover the addresses that rdma_cm reports. Here the kernel's rdma_cm is at both ends.
check_server_on_soft_roce() {
    start_ready server fairverbs swap serve --listen :9400 --size 1M
    start_for_swap --server 192.0.2.2:9400 --size 1M
    stop export
    stop server
}

check_failed_attach() {
    mkdir broken
    ln -s /bin/false broken/mkswap
    ! PATH=$PWD/broken:$PATH fairverbs swap attach 2>attach.log || fail "mkswap did not fail"
    eventually is_disconnected
}

# The program on each core counts as one application. The cgroup's limit makes each program reclaim its own
# pages, on its own core.
check_confined_programs() {
    local core

    printf '%s\n' ProcInfo AppsNum 2 ProcName 'zero one' ProcThreadsNum '1 1' ProcCoresAllocation '0 1' >ProcConfig.txt
    fairverbs swap apply >apply.log
    for core in 1 0; do
        confined "$core" swap-worker 9 1 >worker.log
        swap_status '.applications[] | "\(.name): \(.demand_bytes + .prefetch_hit_bytes) loaded, \(.store_bytes) stored"'
        ((core == 0)) || expect_swap 'application("one").store_bytes > 8e6 and
            (application("zero") | .store_bytes + .demand_bytes < 1e6)'
    done
}

# While the guest has no free memory, the export loses its connections and is killed. Later a server is killed.
check_pressure_on_the_whole_guest() {
    start_hog
    start_worker_and_interrupt /dev/nbd0 export pause kill
    within 600 grep -q 'round 0' worker.log
    echo "a server may die"
    finish_worker
    kill_outright hog
    expect_swap '.restarts == 1 and ([.applications[].store_bytes] | add) > 1.5e7'
    eventually swap_shows '[.servers[].up] == [false, true]'
    expect_swap '.lost_bytes + .failed_requests + .bad_checksums == 0'
}

check_export_dies_in_mid_request() {
    local device

    start_for_swap --backend dram --size 32M
    device=$(fairverbs swap attach)
    kill -STOP "$(serving_pid)"
    start worker confined 0 swap-worker 9 1
    eventually has_requests_waiting "$device"
    kill_outright export
    start detach fairverbs swap detach "$device"
    finish detach
    ! is_swapping || fail "the kernel still swaps"
    finish worker any
}

swap() {
    prepare_guest
    check_daemon_on_the_path
    add_soft_roce eth0 192.0.2.2
    check_server_on_soft_roce
    start_for_swap --server 192.0.2.1:9401 --server 192.0.2.1:9402 --replicas 2 --size 128M --secret-file "$1"
    check_failed_attach
    expect_output ^/dev/nbd fairverbs swap attach --priority 5
    is_swapping || fail "the kernel does not swap"
    expect_refusal 1 'attached already' fairverbs swap attach
    signal TERM export
    eventually grep -q 'still uses' export.log
    echo "$SECONDS s: attached"
    check_confined_programs
    echo "$SECONDS s: confined"
    check_pressure_on_the_whole_guest
    echo "$SECONDS s: pressed"
    fairverbs swap detach
    ! is_swapping || fail "the kernel still swaps"
    eventually is_disconnected
    eventually swap_shows '.stored_bytes + .servers[1].granted_bytes == 0'
    stop export
    check_export_dies_in_mid_request
}

run_test "$1" swap "$2"
