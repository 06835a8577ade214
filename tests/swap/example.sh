#!/bin/bash
# Runs the first example of docs/services/swap.md. A network namespace hides other tests' exports from the
# example.
source "$(dirname "$0")/../hosts/lib.sh"
source "$(dirname "$0")/lib.sh"

has_ready_lines() {
    (($(grep -c 'ready$' example.log) == $1))
}

# Replaces the example's `sleep 1`, which is too short on a busy machine.
await_job() {
    PID[job$((++JOBS))]=$!
    eventually has_ready_lines "$JOBS"
}

test_the_one_host_example_runs_as_typed() {
    JOBS=0
    ip link set lo up
    start_daemon
    mkdir home
    export HOME=$PWD/home
    unset XDG_CONFIG_HOME
    cp "$SWAP_TESTS/../../README.md" .
    # shellcheck disable=SC2016 # The example's shell expands STOCK.
    sed -n '/^```sh/,${/^```sh/d; /^```/q; s/& sleep 1$/\& await_job/; s/^fairverbs/"${STOCK[@]}" &/; p}' \
        "$SWAP_TESTS/../../docs/services/swap.md" >example
    # shellcheck source=/dev/null
    source example >example.log 2>&1
    grep -q '^127.0.0.1:9400 *up' example.log || fail "the status shows no server"
    SOCKET=$PWD/nbd
    nbdcopy "$(uri)" copy
    cmp -n "$(stat -c %s README.md)" README.md copy
    [[ -r /etc/fairverbs.secret ]] || expect_equal "the secret's mode" 600 "$(stat -c %a home/.config/fairverbs/secret)"
    stop job2
    stop job1
}

run_test "$@"
