#!/bin/bash
# Which path each kind of registered memory gets, and what `fairverbs status` says of it.
source "$(dirname "$0")/lib.sh"

# The size of system-holder's main region. Its other regions are too small to be mistaken for it.
readonly SIZE=$((4 << 20))
PREFIX=()

# hold HOLDER_ARGUMENT...: starts system-holder as the tenant `holder`, in place of any earlier holder.
hold() {
    [[ ! -v PID[holder] ]] || kill_outright holder
    eventually status_shows 'tenants | length == 0'
    start holder "${PREFIX[@]}" fairverbs run --tenant holder -- system-holder "$@"
    until grep -qs 'ready$' holder.log; do
        if has_ended "${PID[holder]}"; then
            finish holder 77
            skip "$(cat holder.log)"
        fi
        sleep 0.05
    done
}

# expect_on KEY [REGIONS]: waits until that key of the tenant's `memory` counts at least that many regions.
expect_on() {
    eventually status_shows "tenant(\"holder\").memory.$1 >= ${2:-1} * $SIZE"
}

needs_userfaultfd() {
    ((EUID == 0)) || skip "holding back other threads' stores needs root"
}

test_lone_thread_gets_every_kind_mapped() {
    local kind

    PREFIX=(container-seccomp)
    start_daemon
    for kind in private thp memfd fairverbs forked; do
        hold "$kind"
        expect_on mapped_bytes
    done
    hold two-contexts
    expect_on mapped_bytes 2
}

test_region_over_a_gibibyte_is_mapped() {
    start_daemon
    hold large
    expect_on mapped_bytes 256
}

test_busy_region_is_mapped_beside_a_thread() {
    needs_userfaultfd
    start_daemon
    hold private thread
    expect_on why_not_mapped.not_busy_bytes
    expect_on kernel_copy_bytes
    hold private thread busy
    expect_on mapped_bytes
    hold forked thread busy
    expect_on mapped_bytes
}

test_on_demand_region_is_mapped_when_prefetched_or_busy() {
    local copied

    start_daemon
    hold private on-demand
    expect_on why_not_mapped.not_busy_bytes
    hold private on-demand prefetched
    expect_on mapped_bytes
    hold memfd on-demand busy
    expect_on mapped_bytes
    needs_userfaultfd
    hold private on-demand thread busy
    expect_on mapped_bytes

    # Kernel copies take over when the pages are replaced, and stop once the new pages are mapped.
    hold private on-demand prefetched replaced busy
    eventually status_shows "tenant(\"holder\") | .target_bytes > 200 * $SIZE"
    copied=$(status 'tenant("holder").kernel_copied_bytes')
    ((copied >= SIZE)) || fail "the old mapping stayed in use"
    eventually status_shows "tenant(\"holder\") | .target_bytes > 4 * .kernel_copied_bytes"
}

test_container_with_threads_gets_kernel_copies() {
    PREFIX=(container-seccomp)
    start_daemon
    hold private thread busy
    expect_on why_not_mapped.threads_bytes
    expect_on kernel_copy_bytes
    eventually status_shows "tenant(\"holder\").kernel_copied_bytes >= $SIZE"
    expect_output '^  holder: .* MiB not mapped: the process has threads' fairverbs status
    expect_output '^  holder +0 B +4\.[0-9]+ MiB +0 B$' fairverbs status
    hold memfd thread
    expect_on mapped_bytes
}

# The engine must never wait for a tenant that is not an operator, and a kernel copy or an unsealed file could
# make it wait.
test_other_tenants_get_only_sealed_files_and_staging() {
    PREFIX=(env FAIRVERBS_ACCOUNT=someone container-seccomp)
    start_daemon
    hold private thread busy
    expect_on why_staged.not_operator_bytes
    eventually status_shows "tenant(\"holder\") | .staged_bytes >= $SIZE"
    expect_equal "kernel copies" 0 "$(status 'tenant("holder").kernel_copied_bytes')"
    expect_output '^  holder: .* MiB staged: .* not an operator' fairverbs status
    hold memfd
    expect_on why_not_mapped.shared_bytes
    hold fairverbs thread
    expect_on mapped_bytes
    hold two-contexts
    expect_on mapped_bytes 2
}

test_pages_that_may_be_pinned_are_not_moved() { # labels: quick
    start_daemon
    hold direct-io
    expect_on why_not_mapped.pins_bytes
}

# A CI machine has no huge pages reserved. With CI=true, the test allows the kernel to allocate a few while it
# runs.
test_huge_pages_are_mapped() {
    local setting=/proc/sys/vm/nr_overcommit_hugepages before

    before=$(<"$setting")
    [[ ${CI:-} != true ]] || echo $((before + 8)) >"$setting"
    start_daemon
    hold hugetlb
    expect_on mapped_bytes
    needs_userfaultfd
    hold hugetlb thread busy
    expect_on mapped_bytes
    [[ ${CI:-} != true ]] || echo "$before" >"$setting"
}

# Debian's python3 is not position-independent, so its `malloc` symbol is a stub of its own.
test_python_gets_its_memory_mapped() { # labels: programs
    ! is_sanitized || skip "python3 is not built with the sanitizers"
    /usr/bin/python3 -c 'import pyverbs' 2>/dev/null || skip "pyverbs is not installed"
    start_daemon
    start_ready holder container-seccomp fairverbs run --tenant holder -- /usr/bin/python3 -uc "
import time
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
region = MR(PD(Context(name='fv0')), 2 * $SIZE, 1)
print('ready')
time.sleep(240)"
    expect_on mapped_bytes
}

run_test "$@"
