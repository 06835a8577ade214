#!/bin/bash
# fairverbs run --require-traffic
source "$(dirname "$0")/../system/lib.sh"

readonly RUN=(fairverbs run --require-traffic)

test_traffic_passes_and_none_fails() { # labels: quick
    start_daemon
    "${RUN[@]}" -- system-tenant small 10
    expect_refusal 125 "'true' succeeded but moved no RDMA traffic" "${STOCK[@]}" "${RUN[@]}" true
    expect_refusal 125 "moved no RDMA traffic" "${STOCK[@]}" "${RUN[@]}" \
        sh -c 'ibv_devinfo >/dev/null'
}

# The load makes 100 WRITEs of 1 KiB, between two QPs of its own.
test_least_amount_counts_each_byte_once() { # labels: quick
    local load=(fairverbs bench load --request write:1K --count 100)

    start_daemon
    "${STOCK[@]}" fairverbs run --require-traffic=100K -- "${load[@]}" >/dev/null 2>said.log
    expect_equal "what run said" "fairverbs: 'fairverbs' moved 102400 bytes of RDMA traffic \
(102400 as requester, 102400 as responder)" "$(<said.log)"
    expect_refusal 125 "moved only 102400 of the required 102401 bytes" \
        "${STOCK[@]}" fairverbs run --require-traffic=102401 -- sh -c "${load[*]} >/dev/null"
    expect_refusal 125 "moved no RDMA traffic" "${STOCK[@]}" fairverbs run --require-traffic=1 true
}

test_each_end_of_a_pair_reports_its_own_part() {
    start_daemon
    PAIR_RUN_FLAGS=(--require-traffic=1M)
    run_pair ib_write_bw -F -s 65536 -n 16
    grep -qF "(1048576 as requester, 0 as responder)" pair.log || fail "the client's line is wrong"
    grep -qF "(0 as requester, 1048576 as responder)" pair-server.log || fail "the server's line is wrong"
}

test_amount_is_a_size_after_an_equals_sign() { # labels: quick
    local amount

    for amount in '' 0 -1 lots 1Mbit 1.5 99999999999T; do
        expect_refusal 125 "--require-traffic '$amount': give a size" \
            fairverbs run "--require-traffic=$amount" -- true
    done
    start_daemon
    expect_refusal 127 "cannot run '1M'" "${RUN[@]}" 1M true
}

test_earlier_and_foreign_traffic_does_not_count() { # labels: quick
    start_daemon
    start_ready keeper "${STOCK[@]}" fairverbs run --tenant old sh -c 'echo ready; exec sleep 60'
    fairverbs run --tenant old -- system-tenant small 10
    expect_refusal 125 "moved no RDMA traffic" "${STOCK[@]}" "${RUN[@]}" --tenant old true
    expect_refusal 125 "moved no RDMA traffic" "${STOCK[@]}" "${RUN[@]}" \
        sh -c 'fairverbs run system-tenant small 10 >/dev/null'
}

test_status_is_passed_on() { # labels: quick
    start_daemon
    start seven "${STOCK[@]}" env --ignore-signal=CHLD "${RUN[@]}" sh -c 'exit 7'
    finish seven 7
    expect_equal "what run said" "" "$(<seven.log)"
    expect_refusal 127 "absent.*No such file" "${RUN[@]}" ./absent
}

test_signals_are_passed_on() { # labels: quick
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
