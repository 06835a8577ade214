# shellcheck shell=bash
# What the tests of the gate share. A tenant that is alone is not shaped, so they run their subject
# beside a latency tenant, and then ask the daemon whether the gate really did its work.
# shellcheck source=../system/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

DEVICE=fv0
SUBJECTS=0

# Becomes a command whose input ends with the test, even if that is killed.
on_lifeline() {
    exec "$@" <lifeline {LIFELINE}>&-
}

# start_with_gate MODE [DAEMON_FLAG]...
start_with_gate() {
    MODE=$1
    start_daemon --isolation "$@"
    if [[ ! -v LIFELINE ]]; then
        mkfifo lifeline
        exec {LIFELINE}<>lifeline
    fi
}

# in_both_modes FUNCTION [DAEMON_FLAG]...
in_both_modes() {
    local mode

    for mode in window preempt; do
        echo "under $mode"
        start_with_gate "$mode" "${@:2}"
        "$1"
        kill_all_but daemon
        [[ ! -v PID[daemon] ]] || stop daemon
    done
}

# start_neighbour_with [RUN_FLAG]...
# shellcheck disable=SC2120 # The flags are optional.
start_neighbour_with() {
    start_ready neighbour on_lifeline fairverbs run --tenant neighbour "$@" -- \
        verbs-neighbour "$DEVICE"
    export TEST_WRITES_MAY_BE_SPLIT=1
}

start_neighbour() {
    start_neighbour_with
    eventually status_shows 'tenant("neighbour").class == "latency"'
}

# hold_tenant NAME [RUN_FLAG]...: makes a tenant whose counters outlast its programs.
hold_tenant() {
    start_ready "$1-holder" on_lifeline "${STOCK[@]}" fairverbs run --tenant "$@" -- \
        sh -c 'echo ready && exec cat'
}

# counter TENANT NAME
counter() {
    status "[tenant(\"$1\").$2] | add // 0"
}

has_counted() {
    (($(counter "$1" "$2") > ${3:-0}))
}

# expect_shaped TENANT: its messages were split, and under `preempt` it gave up turns.
expect_shaped() {
    within 10 has_counted "$1" split_requests
    [[ $MODE != preempt ]] || within 10 has_counted "$1" wait_requests
    expect_running neighbour
}

# run_shaped [RUN_FLAG]... -- COMMAND...: runs it as a new tenant, which the gate must shape.
run_shaped() {
    local name=subject$((++SUBJECTS)) flags=()

    while [[ $1 != -- ]]; do
        flags+=("$1")
        shift
    done
    hold_tenant "$name" "${flags[@]}"
    fairverbs run --tenant "$name" "${flags[@]}" "$@" || fail "${*:2} ended with status $?"
    expect_shaped "$name"
}

# record_transcript SEED ROUNDS [LAUNCHER]...: what the device does with no gate.
record_transcript() {
    "${@:3}" verbs-differential "$DEVICE" "$1" "$2" >"expected-$1" ||
        fail "seed $1 fails without the gate: $(tail -n 50 "expected-$1")"
}

# expect_transcript SEED ROUNDS [RUN_FLAG]...
expect_transcript() {
    run_shaped "${@:3}" -- verbs-differential "$DEVICE" "$1" "$2" >transcript.log
    diff -U 8 "expected-$1" transcript.log >difference ||
        fail "seed $1 differs under $MODE ${*:3}: $(head -n 60 difference)"
}

# The search path alone must be enough, for a launcher that drops the preload.
expect_late_loaders_shaped() {
    run_shaped -- system-late-loader libibverbs.so.1 "$DEVICE"
    run_shaped -- system-late-loader libibverbs.so "$DEVICE"
    run_shaped -- env -u LD_PRELOAD system-late-loader libibverbs.so "$DEVICE"
}
