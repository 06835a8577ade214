# shellcheck shell=bash
# Helpers for tests of the gate. The gate splits few messages of a tenant that is alone. So these tests run their
# program beside a latency tenant, the neighbour, and then check in the daemon's counters that the gate did
# split the program's messages.
# shellcheck source=../system/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

DEVICE=fv0
SUBJECTS=0

# on_lifeline COMMAND...: executes the command with a pipe as its input. Only the test keeps the pipe open for
# writing, so the command sees the end of its input when the test ends, even by SIGKILL.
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

# in_both_modes FUNCTION [DAEMON_FLAG]...: calls the function under `window` and under `preempt`, each time
# with a new daemon.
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

start_neighbour() {
    start_ready neighbour on_lifeline fairverbs run --tenant neighbour -- verbs-neighbour "$DEVICE"
    export TEST_WRITES_MAY_BE_SPLIT=1
    eventually status_shows 'tenant("neighbour").class == "latency"'
}

# hold_tenant NAME [RUN_FLAG]...: keeps a tenant alive with an idle process, so that its counters can be read
# after its programs have ended.
hold_tenant() {
    start_ready "$1-holder" on_lifeline "${STOCK[@]}" fairverbs run --tenant "$@" -- \
        sh -c 'echo ready && exec cat'
}

# counter TENANT NAME
counter() {
    status "[tenant(\"$1\").$2] | add // 0"
}

# has_counted TENANT NAME [VALUE]: whether the counter is above the value, by default 0.
has_counted() {
    (($(counter "$1" "$2") > ${3:-0}))
}

# expect_shaped TENANT: the gate must have split the tenant's messages and, under `preempt`, posted WAITs.
expect_shaped() {
    within 10 has_counted "$1" split_requests
    [[ $MODE != preempt ]] || within 10 has_counted "$1" wait_requests
    expect_running neighbour
}

# run_shaped [RUN_FLAG]... -- COMMAND...: runs the command as a new tenant, which the gate must shape.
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

# record_transcript SEED ROUNDS [LAUNCHER]...: saves the output of a random program that runs without the
# gate.
record_transcript() {
    "${@:3}" verbs-differential "$DEVICE" "$1" "$2" >"expected-$1" ||
        fail "seed $1 fails without the gate: $(tail -n 50 "expected-$1")"
}

# expect_transcript SEED ROUNDS [RUN_FLAG]...: behind the gate, the program must print the recorded output.
expect_transcript() {
    run_shaped "${@:3}" -- verbs-differential "$DEVICE" "$1" "$2" >transcript.log
    diff -U 8 "expected-$1" transcript.log >difference ||
        fail "seed $1 differs under $MODE ${*:3}: $(head -n 60 difference)"
}

expect_late_loaders_shaped() {
    run_shaped -- system-late-loader libibverbs.so.1 "$DEVICE"
    run_shaped -- system-late-loader "$(ldd "$(type -P verbs-errors)" | awk '$1 == "libibverbs.so.1" { print $3 }')" "$DEVICE"
}
