#!/bin/bash
# `fairverbs env`. Each test applies one output format as its consumer would, and then runs a program without
# `fairverbs run`.
source "$(dirname "$0")/lib.sh"

CONTAINER=$(realpath "$(dirname "$0")/in-container")
readonly ODD_NAME="it's \"\$(odd)\" \\ \`é\`"

has_tenant() {
    expect_running program
    status_shows "any(tenants[]; .name == $(jq -n --arg name "$1" '$name') and ${2:-true})"
}

# The tests' shells would load our sanitized libraries before the sanitizer's runtime.
prepare() {
    ! is_sanitized || skip "the programs that apply the variables are not sanitized"
    start_daemon
}

test_a_shell_is_enrolled() { # labels: quick
    become_ordinary_user
    prepare
    # shellcheck disable=SC2016 # The inner shell expands them.
    FAIRVERBS_DIR=daemon FAIRVERBS_CLASS=bulk start_ready program "${AS_USER[@]}" sh -c \
        'eval "$(fairverbs env --tenant "$0" --weight 7)" && cd / && exec "$1" hold' "$ODD_NAME" "$BUILD/tests/system-tenant"
    has_tenant "$ODD_NAME" '.weight == 7 and (.class_pinned | not)' || fail "it is not the tenant"
}

test_twice_is_as_once_and_keeps_what_was_there() { # labels: quick
    prepare
    export LD_PRELOAD=libm.so.6
    fairverbs env >once
    # shellcheck disable=SC1091 # It is made above.
    (source ./once && fairverbs env >twice)
    diff once twice
    grep -q "^export LD_PRELOAD=libm.so.6:.*/libfairverbs-preload.so" once || fail "the library was lost"
}

test_a_slurm_job_is_one_tenant() { # labels: quick
    local variables

    prepare
    mapfile -t variables < <(SLURM_JOB_ID=42 fairverbs env --format slurm --max-rate 1Gbit | sed -n 's/^export //p')
    start_ready program env -i "${variables[@]}" "$BUILD/tests/system-tenant" hold
    start_ready second env -i "${variables[@]}" "$BUILD/tests/system-tenant" hold
    expect_equal tenants "job-42 1000000000" "$(status 'tenants[] | "\(.name) \(.max_rate_bps)"')"
}

# systemd reads a double-quoted value as a shell does, so a shell can stand in for it.
test_a_unit_gets_nothing_of_the_callers() { # labels: quick
    prepare
    LD_LIBRARY_PATH=/callers fairverbs env --format systemd --tenant "$ODD_NAME" >unit.env
    ! grep -E 'callers|^export|^unset' unit.env || fail "that is not for a unit"
    start_ready program env -i /bin/sh -ac ". ./unit.env && exec $BUILD/tests/system-tenant hold"
    has_tenant "$ODD_NAME" || fail "it is not the tenant"
}

# Files that release 0.1.0 wrote have rates without a unit, such as FAIRVERBS_MAX_RATE=80000000000.
test_exported_rate_is_in_bits_and_needs_no_unit() { # labels: quick
    start_daemon
    expect_output "^export FAIRVERBS_MAX_RATE=80000000000$" fairverbs env --max-rate 10GB/s
    start_ready capped fairverbs run --tenant capped -- env FAIRVERBS_MAX_RATE=80000000000 system-tenant checked
    expect_equal rate 80000000000 "$(fairverbs tenant list --json | jq '.tenants[] | select(.name == "capped").max_rate_bps')"
}

test_refusals_and_warnings() { # labels: quick
    expect_refusal 2 "give shell, slurm" fairverbs env --format csh
    expect_output '^export FAIRVERBS_DIR=' fairverbs env
    grep -q 'warning: no daemon runs' stderr || fail "there was no warning"
    start_daemon
    expect_refusal 1 "names the CDI device" fairverbs env --cdi --tenant 'a b'
}

test_a_container_is_enrolled_and_meets_the_next_daemon() { # labels: quick
    unshare --map-root-user --mount true 2>/dev/null || [[ ${CI:-} == true ]] || skip "this user may not make namespaces"
    prepare
    fairverbs env --cdi --tenant pod >cdi.json
    expect_equal device fairverbs/rdma=pod "$(jq -r '.kind + "=" + .devices[0].name' cdi.json)"
    cp "$BUILD/tests/system-tenant" .
    mkfifo go
    exec {go}<>go
    # shellcheck disable=SC2016 # The inner shell expands them.
    start program "$CONTAINER" cdi.json sh -c '[ $$ = 1 ] && [ ! -e "$0" ] &&
        ibv_devinfo -l && ls /sys/class/infiniband && echo ready && read -r _ <go && ./system-tenant hold' "$BUILD/lib/fairverbs/libfairverbs-verbs.so"
    eventually is_ready program
    has_own_network "${PID[program]}" || fail "it has our network"
    expect_equal "mentions of the device" 2 "$(grep -cw fv0 program.log)"
    stop daemon
    start_daemon
    echo >&"$go"
    eventually has_tenant pod '.qps > 0'
}

run_test "$@"
