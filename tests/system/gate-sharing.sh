#!/bin/bash
# How the gate divides a port, and holds a tenant to its maximum rate.
# labels: serial
source "$(dirname "$0")/gate-lib.sh"

# The link is so slow that the machine's speed cannot matter.
readonly SLOW_LINK=(--link-rate 200Mbit)
readonly CAP_BPS=80000000

# have_carried TOTAL: sets BYTES to the bytes that each of TENANTS has requested, and ALL_BYTES to their sum.
# Succeeds if the sum is at least TOTAL.
have_carried() {
    local name total=0 bytes

    for name in "${TENANTS[@]}"; do
        expect_running "$name"
    done
    mapfile -t BYTES < <(status "tenant($(printf '"%s",' "${TENANTS[@]}") empty).request_bytes")
    for bytes in "${BYTES[@]}"; do
        ((total += bytes)) || true
    done
    ALL_BYTES=$total
    ((total >= $1))
}

# expect_shares TOLERANCE TENANT:PERCENT...: lets 15 MB pass for the shares to settle, and then checks the
# shares of the next 50 MB.
expect_shares() {
    local tolerance=$1 before start i percent

    shift
    TENANTS=("${@%:*}")
    have_carried 0
    eventually have_carried $((ALL_BYTES + 15000000))
    before=("${BYTES[@]}") start=$ALL_BYTES
    eventually have_carried $((start + 50000000))
    for i in "${!TENANTS[@]}"; do
        percent=$((100 * (BYTES[i] - before[i]) / (ALL_BYTES - start)))
        (((percent - ${1#*:}) ** 2 <= tolerance ** 2)) ||
            fail "under $MODE, ${TENANTS[i]} got $percent%, not ${1#*:}%"
        shift
    done
}

share_by_weight() {
    start_tenant heavy --weight 3 -- flood 1 65536
    start_tenant light -- flood 1 65536
    expect_shares 10 heavy:75 light:25
}

test_shares_follow_weights() { # labels: unsanitized
    in_both_modes share_by_weight "${SLOW_LINK[@]}"
}

# The first tenant posts ten seconds of work while it is alone. Its window must keep that out of the device.
arrive_behind_a_backlog() {
    start_load first -- --request write:64K --qps 64 --depth 64
    start_load newcomer -- --request write:64K --depth 16
    eventually has_made_requests newcomer 32
    (($(counter first request_bytes) < 64 * 64 * 65536 / 2)) || fail "under $MODE, the newcomer waited for the backlog"
}

test_tenant_that_was_alone_does_not_bury_a_newcomer() { # labels: unsanitized
    in_both_modes arrive_behind_a_backlog "${SLOW_LINK[@]}"
}

share_by_tenant() {
    "$NEIGHBOUR"
    start_tenant one -- flood 1 65536
    start_tenant sixteen -- flood 16 65536
    expect_shares 12 one:50 sixteen:50
    if [[ $MODE == preempt ]]; then
        eventually has_counted sixteen paused_qps "$(counter sixteen paused_qps)"
    fi
}

test_shares_ignore_qp_count() { # labels: long unsanitized
    NEIGHBOUR=true in_both_modes share_by_tenant "${SLOW_LINK[@]}"
}

test_shares_ignore_qp_count_beside_a_latency_tenant() { # labels: long unsanitized
    NEIGHBOUR=start_neighbour in_both_modes share_by_tenant "${SLOW_LINK[@]}"
}

share_among_processes() {
    local i

    start_tenant one -- flood 1 65536
    start_tenant four -- flood 1 65536
    for i in 2 3 4; do
        start_ready "four$i" fairverbs run --tenant four -- system-tenant flood 1 65536
    done
    expect_shares 12 one:50 four:50
}

test_shares_ignore_process_count() { # labels: long unsanitized
    in_both_modes share_among_processes "${SLOW_LINK[@]}"
}

share_among_many() {
    local name

    start_neighbour
    for name in bulk{1..6}; do
        start_tenant "$name" -- flood 1 1048576
    done
    expect_shares 9 bulk{1..6}:16
    expect_shaped bulk6
}

test_many_bulk_tenants_beside_a_latency_tenant_all_progress() { # labels: long unsanitized
    in_both_modes share_among_many "${SLOW_LINK[@]}"
}

send_huge_messages() {
    start huge fairverbs run --max-rate 1Gbit -- system-stream fv0 $((32 << 20)) 1
    finish huge
}

test_max_rate_takes_a_message_of_any_size() { # labels: unsanitized
    in_both_modes send_huge_messages
}

# expect_cap_holds PROCESSES QPS SIZE: the clock starts before the traffic and stops after it, so a slow
# machine can only lower the measured rate.
expect_cap_holds() {
    local start_us=${EPOCHREALTIME/./} i allowed

    start_tenant capped --max-rate "${CAP_BPS}bit" -- flood "${@:2}"
    for ((i = 1; i < $1; i++)); do
        start_ready "capped$i" fairverbs run --tenant capped -- system-tenant flood "${@:2}"
    done
    TENANTS=(capped)
    eventually have_carried $((3 * CAP_BPS / 8))
    allowed=$(((${EPOCHREALTIME/./} - start_us) * CAP_BPS * 103 / 800000000 + $3))
    ((ALL_BYTES <= allowed)) || fail "under $MODE, $ALL_BYTES bytes passed a cap that allowed $allowed"
    eventually status_shows "tenant(\"capped\").rate_bps > 0.8 * $CAP_BPS"
    kill_all_but daemon
    eventually status_shows 'tenants == []'
}

test_max_rate_is_never_exceeded() {
    start_with_gate auto
    expect_cap_holds 1 1 1048576
}

expect_cap_holds_for_other_loads() {
    expect_cap_holds 1 16 1000
    expect_cap_holds 3 2 262144
}

test_max_rate_holds_for_small_messages_and_for_several_processes() { # labels: long unsanitized
    in_both_modes expect_cap_holds_for_other_loads
}

run_test "$@"
