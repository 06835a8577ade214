#!/bin/bash
# `fairverbs doctor` finds each problem, and gives a remedy.
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/inspect-lib.sh"

test_a_sound_host_has_no_problem() { # labels: quick
    start_daemon --device fv0 --device quiet,isolation=off
    mkdir sys
    doctor 0 --sysfs-root sys
    expect_finding "^daemon ok version [0-9.]+, process ${PID[daemon]}"
    expect_finding '^library ok version [0-9.]+ \(protocol [0-9]+\)'
    expect_finding '^devices note the kernel has no RDMA device'
    expect_finding '^fv0 ok GID 1: 127.0.0.1, RoCE v2'
    expect_finding '^fv0 ok use GID 1'
    expect_finding '^fv0 ok isolation engine'
    expect_finding '^fv0 ok self-test'
    expect_finding '^quiet warning isolation is off'
    expect_output '^ +Remedy: .* reload the daemon' fairverbs doctor --sysfs-root sys
}

test_with_no_daemon_it_checks_a_private_one() { # labels: quick
    local daemon
    doctor 0 --device fv0
    expect_finding '^daemon note none ran'
    expect_finding '^fv0 ok self-test'
    daemon=$(status .daemon_pid)
    kill "$daemon"
    eventually has_ended "$daemon"
}

test_a_failing_transfer_is_a_problem() { # labels: quick
    start_daemon
    fairverbs account set "$(id -un)" --max-registered 4K 2>/dev/null
    doctor 1 --device fv0
    expect_finding '^fv0 problem the self-test failed'
    grep -q 'max-registered quota' doctor.log || fail "the cause is not shown"
    doctor 1 --device fv9
    expect_finding "^devices problem there is no device 'fv9'"
}

test_parts_of_another_release_are_problems() { # labels: quick
    become_ordinary_user
    sed -i 's/@(#)fairverbs [0-9]/@(#)fairverbs 9/' "moved tree/lib/fairverbs/libfairverbs-verbs.so"
    start_ready mock "${AS_USER[@]}" system-other-version
    doctor 1
    expect_finding '^daemon problem .*speaks protocol version.* / install one release'
    expect_finding '^library problem version 9'
    rm "moved tree/lib/fairverbs/libfairverbs-preload.so"
    doctor 1
    expect_finding '^library problem cannot find .*preload'
}

test_tight_limits_are_warned_of() { # labels: quick
    make_mlx5 sys
    start_ready daemon prlimit --nofile=500 fairverbsd
    AS_USER=(prlimit --memlock=65536 taskset -c "$(awk -F '[-,\t]' '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)")
    doctor 0 --sysfs-root sys --device mlx5_0
    expect_finding '^limits warning .*only 64 KiB.* / ulimit -l'
    expect_finding '^limits warning the daemon may open 500 files'
    expect_finding '^cores warning only one'
}

test_a_real_port_is_described() {
    start_daemon
    make_mlx5 sys
    doctor 0 --sysfs-root sys --device mlx5_0
    expect_finding '^mlx5_0/1 ok GID 2: 192.0.2.1, IB/RoCE v1, on made-up0'
    expect_equal "the GID to use" 3 "$(jq '.findings[].gid_index // empty' doctor.json)"
    expect_finding '^mlx5_0/1 ok isolation window'
    expect_finding '^mlx5_0/1 note these escape.*UCX'
    ! grep 'GID 4' findings.log || fail "that entry is empty"

    make_mlx5 sys ../../device/current_link_width=4
    rm sys/class/infiniband/mlx5_0/ports/1/gids/[23]
    doctor 0 --sysfs-root sys --device mlx5_0
    expect_finding '^mlx5_0/1 warning PCIe at 16 GT/s x4 carries 57.6 Gb/s, which is less'
    expect_finding '^mlx5_0/1 warning it has no GID that crosses a router'
    make_mlx5 sys state='1: DOWN'
    doctor 0 --sysfs-root sys --device mlx5_0
    expect_finding '^mlx5_0/1 warning the port is not active'
}

run_test "$@"
