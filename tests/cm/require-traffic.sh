#!/bin/bash
# fairverbs run --require-traffic
source "$(dirname "$0")/../system/lib.sh"

readonly RUN=(fairverbs run --require-traffic)

quick_traffic_passes_and_none_fails() {
    start_daemon
    "${RUN[@]}" -- system-tenant small 10
    expect_refusal 125 "'true' succeeded but moved no RDMA traffic" "${STOCK[@]}" "${RUN[@]}" true
    expect_refusal 125 "moved no RDMA traffic" "${STOCK[@]}" "${RUN[@]}" \
        sh -c 'ibv_devinfo >/dev/null'
}

quick_earlier_and_foreign_traffic_does_not_count() {
    start_daemon
    start_ready keeper "${STOCK[@]}" fairverbs run --tenant old sh -c 'echo ready; exec sleep 60'
    fairverbs run --tenant old -- system-tenant small 10
    expect_refusal 125 "moved no RDMA traffic" "${STOCK[@]}" "${RUN[@]}" --tenant old true
    expect_refusal 125 "moved no RDMA traffic" "${STOCK[@]}" "${RUN[@]}" \
        sh -c 'fairverbs run system-tenant small 10 >/dev/null'
}

quick_status_is_passed_on() {
    start_daemon
    start seven "${STOCK[@]}" env --ignore-signal=CHLD "${RUN[@]}" sh -c 'exit 7'
    finish seven 7
    expect_equal "what run said" "" "$(<seven.log)"
    expect_refusal 127 "absent.*No such file" "${RUN[@]}" ./absent
}

quick_signals_are_passed_on() {
    local name

    start_daemon
    for name in TERM KILL; do
        # shellcheck disable=SC2016 # The command's own id.
        start_ready plain "${STOCK[@]}" "${RUN[@]}" sh -c 'echo $$ >pid; echo ready; exec sleep 100'
        signal "$name" plain
        finish plain $((128 + $(kill -l "$name")))
        eventually has_ended "$(<pid)"
    done
    start_ready handler "${STOCK[@]}" "${RUN[@]}" \
        bash -c 'trap "exit 9" USR1; echo ready; for _ in {1..600}; do sleep 0.1; done'
    signal USR1 handler
    finish handler 9
}

run_test "$@"
