#!/bin/bash
# cgroups-in-guest.sh BUILD SECRET_FILE
# Checks in a guest of beside-server that swap is charged by cgroup.
source "$(dirname "$0")/cgroups-lib.sh"

readonly ALL_IN_FORCE='all(.applications[]; .cgroup_problem == null)'

# expect_weight CGROUP WEIGHT: BFQ's weight on the device.
expect_weight() {
    expect_output "^$(<"$NBD/dev") $2\$" cat "$CGROUPS/$1/io.bfq.weight"
}

check_cgroups_that_come_later() {
    apply_applications 'shop report' '/apps/shop /apps/report' '3 1' '0 0'
    grep -q 'shop is not charged by its cgroup: the cgroup does not exist' apply.log || fail "no problem is shown"
    mkdir -p "$CGROUPS"/apps/{shop/inner,report}
    eventually swap_shows "$ALL_IN_FORCE"
    expect_weight apps 400
    expect_weight apps/shop 300
}

# The program is in a cgroup below the application's, with controllers of its own.
check_unpinned_program() {
    echo +memory +io >"$CGROUPS/apps/shop/cgroup.subtree_control"
    echo 3M >"$CGROUPS/apps/shop/memory.high"
    start_in_cgroup worker apps/shop/inner swap-worker 6 1
    finish_worker
    expect_swap '(application("shop") | .store_bytes > 3e6 and .demand_bytes + .prefetch_hit_bytes > 2e6) and
        all(application("report", ""); .store_bytes + .demand_bytes < 1e5)'
}

# The export's BPF program dies with the export, here while the device's only connection has requests.
check_export_restarts() {
    local pid

    pid=$(serving_pid)
    kill -STOP "$pid"
    start_in_cgroup worker apps/shop/inner swap-worker 6 1
    eventually has_requests_waiting "$NBD"
    kill -KILL "$pid"
    finish_worker
    expect_swap ".pid != $pid and $ALL_IN_FORCE"' and application("shop").store_bytes > 1e6'
}

# A service's cgroup is made anew when the service restarts.
check_service_restarts() {
    apply_applications 'shop report' '/apps/shop /apps/report' '3 1' '0 1'
    expect_swap "$ALL_IN_FORCE"
    expect_equal "the size of a request" 8 "$(<"$NBD/queue/max_sectors_kb")"
    rmdir "$CGROUPS/apps/report"
    mkdir "$CGROUPS/apps/report"
    eventually grep -q "^$(<"$NBD/dev") 1000" "$CGROUPS/apps/report/io.bfq.weight"
}

is_charged_for_its_swap() {
    swap_shows "application(\"report\").store_bytes >= $(<"$CGROUPS/apps/report/memory.swap.current")"
}

# The program has no limit and is stopped, so only kswapd writes its pages, once the watermarks have risen.
check_kswapd() {
    start_in_cgroup worker apps/report swap-worker 6 1000000
    eventually grep -q 'round 0' worker.log
    signal STOP worker
    echo 200 >/proc/sys/vm/swappiness
    echo 3000 >/proc/sys/vm/watermark_scale_factor
    start_ready hog swap-worker $(($(awk '/^MemFree/ { print $2 }' /proc/meminfo) / 1024 - 60)) 0
    eventually has_swapped apps/report 3000000
    kill_outright hog
    expect_output '^pgsteal_direct 0$' cat "$CGROUPS/apps/report/memory.stat"
    eventually is_charged_for_its_swap
}

check_cgroups() {
    prepare_guest
    add_soft_roce eth0 192.0.2.2
    swap_to_server "$1" --charge-by cgroup
    check_cgroups_that_come_later
    check_unpinned_program
    check_export_restarts
    check_service_restarts
    check_kswapd
    expect_swap '.failed_requests == 0'
    stop_swapping
    expect_output '\[mq-deadline\]' cat "$NBD/queue/scheduler"
}

run_test "$1" check_cgroups "$2"
