#!/bin/bash
# On mapped memory, the data path must make no allocation, and no system call except to wait or to wake. The
# tests compare the counts of a short run and a long run.
source "$(dirname "$0")/lib.sh"

readonly SHORT_ROUNDS=10 LONG_ROUNDS=20000
# The counts for starting and ending a tenant vary a little. A cost for each round would far exceed this
# margin.
readonly LEEWAY=100

# expect_no_growth WHAT COUNT_COMMAND TENANT_PREFIX...
# COUNT_COMMAND gets the argument `tenant` or `daemon`, and prints that process's count so far.
expect_no_growth() {
    local rounds party
    local -A before cost

    for rounds in "$SHORT_ROUNDS" "$LONG_ROUNDS"; do
        for party in tenant daemon; do
            before[$party]=$("$2" "$party")
        done
        start tenant "${@:3}" fairverbs run -- system-tenant small "$rounds"
        finish tenant
        for party in tenant daemon; do
            cost[$party$rounds]=$(($("$2" "$party") - ${before[$party]}))
        done
    done
    for party in tenant daemon; do
        local short=${cost[$party$SHORT_ROUNDS]} long=${cost[$party$LONG_ROUNDS]}

        echo "The $party made $short $1 in $SHORT_ROUNDS rounds, and $long in $LONG_ROUNDS."
        ((short > 0)) || fail "nothing was counted"
        ((long <= short + LEEWAY)) || fail "the $party's $1 grow with its traffic"
    done
}

allocations() {
    od -An -tu8 "$1.count"
}

test_no_allocation() {
    local counted=(env "LD_PRELOAD=count-allocations.so" "LD_LIBRARY_PATH=$BUILD/tests")

    ! is_sanitized || skip "the sanitizer has replaced malloc already"
    truncate -s 8 tenant.count daemon.count
    start_ready daemon "${counted[@]}" COUNT_FILE=daemon.count fairverbsd
    expect_no_growth allocations allocations "${counted[@]}" COUNT_FILE=tenant.count
}

system_calls() {
    grep -cv ' resumed>' "$1-calls.log"
}

test_no_system_call_but_to_wait_or_wake() {
    local waiting=sched_yield,getrusage,futex,nanosleep,clock_nanosleep,write
    local engine_sleep=epoll_pwait2
    local stepping_off_the_engines_core=sched_getaffinity,sched_setaffinity
    local traced=(strace --daemonize --follow-forks --seccomp-bpf --output-append-mode)

    strace -o /dev/null true || skip "processes cannot be traced here"
    export ASAN_OPTIONS=detect_leaks=0 # LeakSanitizer uses ptrace, which fails under strace.
    echo start >tenant-calls.log
    start_ready daemon "${traced[@]}" -o daemon-calls.log -e "trace=!$waiting,$engine_sleep" \
        fairverbsd
    expect_no_growth "system calls" system_calls \
        "${traced[@]}" -o tenant-calls.log -e "trace=!$waiting,$stepping_off_the_engines_core"
}

test_an_idle_tenant_costs_the_daemon_under_300_kib() { # labels: unsanitized
    local before_kib each_kib

    start_daemon
    before_kib=$(awk '/^VmRSS:/ { print $2 }' "/proc/${PID[daemon]}/status")
    start idle fairverbs run -- bench-contexts 100 0 "$PATIENCE_S"
    eventually status_shows '[tenants[] | select(.qps == 1)] | length == 100'
    each_kib=$((($(awk '/^VmRSS:/ { print $2 }' "/proc/${PID[daemon]}/status") - before_kib) / 100))
    ((each_kib < 300)) || fail "each tenant costs $each_kib KiB"
}

run_test "$@"
