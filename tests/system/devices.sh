#!/bin/bash
# Several software devices in one daemon, each with a name and limits of its own.
source "$(dirname "$0")/lib.sh"

readonly SMALL=small,max-pd=8,max-mr=9,max-cq=10,max-qp=11,max-cqe=2000,max-qp-wr=1500,max-sge=6

# expect_described DEVICE PATTERN...
expect_described() {
    local line

    "${STOCK[@]}" fairverbs run -- ibv_devinfo -v -d "$1" >devinfo.log
    for line in "${@:2}"; do
        grep -qE "$line" devinfo.log || fail "ibv_devinfo shows no '$line' for $1"
    done
}

quick_each_device_has_its_own_settings() {
    start_daemon --device fv0 --device "$SMALL,MTU=1024,vendor-id=0x02C9,part-id=4119" \
        --device slow,link-rate=10Gbit,isolation=window --link-rate 40Gbit
    expect_described fv0 'max_qp:\s+65535$' 'active_mtu:\s+4096'
    expect_described small 'max_qp:\s+11$' 'max_cqe:\s+2000$' 'active_mtu:\s+1024' \
        'vendor_id:\s+0x02c9$' 'vendor_part_id:\s+4119$'
    expect_equal ports "fv0 engine 40 small engine 40 slow window 10" \
        "$(status '.ports[] | .device, .isolation, .link_rate_bps / 1e9' | xargs)"
    fairverbs run -- system-limited small
}

quick_gate_works_on_the_smallest_device() {
    local mode

    for mode in window preempt; do
        start_daemon --isolation "$mode" \
            --device fv0,max-pd=8,max-cq=8,max-qp=8,max-cqe=1024,max-qp-wr=1024,mtu=256
        fairverbs run -- system-tenant checked 3
        stop daemon
    done
}

quick_hardware_command_line_runs_as_typed() {
    start_daemon --device mlx5_0 --device mlx5_1,mtu=1024
    run_pair ib_write_bw -d mlx5_1 -i 1 -x 3 -F -n 100 --report_gbits
    grep -qE '^ *Mtu *: 1024' pair.log || fail "perftest did not find the MTU"
    grep -qE '^ *65536 +100 ' pair.log || fail "perftest gave no result"
}

quick_bad_device_gets_one_line() {
    expect_refusal 2 "the keys are isolation, link-rate, address" fairverbsd --device a,max-qps=9
    expect_refusal 2 "the keys are" fairverbsd --device a,
    expect_refusal 2 "max-qp a whole number from 8 to 65535" fairverbsd --device a,max-qp=65536
    expect_refusal 2 "max-qp a whole number" fairverbsd --device a,max-qp
    expect_refusal 2 "256, 512" fairverbsd --device a,mtu=1500
    expect_refusal 2 "such as 40Gbit" fairverbsd --device a,link-rate=fast
    expect_refusal 2 "give a name" fairverbsd --device ,mtu=256
    expect_refusal 2 "each device once" fairverbsd --device a,mtu=256 --device a
}

run_test "$@"
