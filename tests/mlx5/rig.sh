#!/bin/bash
# The verbs tests, random programs and stock programs on Debian's libmlx5, without the gate and with it.
source "$(dirname "$0")/lib.sh"

readonly LARGE_TOPICS=(transfers ordering concurrency memory backlog)
readonly OTHER_TOPICS=(protection errors objects states events optional datagrams unreliable shared_receives atomics)

test_verbs_tests_pass_without_the_gate() { # labels: long
    local topic

    start_card
    for topic in "${LARGE_TOPICS[@]}" "${OTHER_TOPICS[@]}"; do
        "verbs-$topic" "$DEVICE" &>topic.log || fail "$topic failed"
    done
}

test_verbs_tests_pass_behind_the_gate() { # labels: long
    local topic

    start_gated_card
    for topic in "${LARGE_TOPICS[@]}"; do
        run_shaped -- "verbs-$topic" "$DEVICE" >topic.log
    done
    for topic in "${OTHER_TOPICS[@]}"; do
        fairverbs run -- "verbs-$topic" "$DEVICE" &>topic.log || fail "$topic failed"
    done
}

test_random_programs_see_no_difference() {
    start_card
    record_transcript 1 6
    record_transcript 2 6
    start_with_gate window
    fairverbs run -- verbs-differential "$DEVICE" 1 6 | cmp - expected-1 || fail "seed 1 differs alone"
    start_neighbour
    expect_transcript 1 6
    expect_transcript 2 6 --max-rate 1Gbit
}

# perftest PROGRAM SIZE [FLAG]...: runs a pair without the gate, and then a pair behind it.
perftest() {
    local command=("$1" -F -n 50 -d "$DEVICE" -s "${@:2}") port before

    port=$(free_port)
    start bare-server "${command[@]}" -p "$port"
    eventually is_listening bare-server "$port"
    expect_output "^ *$2 +[0-9]+ " "${command[@]}" -p "$port" 127.0.0.1
    finish bare-server

    before=$(counter pair requests)
    run_pair "${command[@]}"
    grep -qE "^ *$2 +[0-9]+ " pair.log || fail "$* gave no result"
    eventually has_counted pair requests "$before"
}

test_stock_perftest_runs_without_the_gate_and_with_it() { # labels: long
    start_gated_card
    hold_tenant pair
    perftest ib_write_bw 262144 -q 2
    expect_shaped pair
    # This program polls at most 16 completions for each event.
    perftest ib_read_bw 262144 -e -t 16
    perftest ib_send_lat 16
    perftest ib_send_lat 16 -e
    perftest ib_send_bw 1024 -c UD
    perftest ib_atomic_bw 8
}

test_qp_of_mlx5dv_is_gated() {
    start_gated_card
    expect_passes vendor_qp_is_posted_through_ibv_wr run_shaped --
}

test_a_program_starts_past_a_stopped_daemon_and_a_reload_isolates_it() { # labels: long
    start_card
    printf '[daemon]\nisolation = off\n' >live.conf
    start_daemon --config live.conf
    eval "$(fairverbs env --tenant early)"
    signal STOP daemon
    start early fairverbs bench load --device "$DEVICE" --request write:1M --duration 240s --events
    eventually grep -q 'is not isolated: the daemon .* is stopped' early.log
    signal CONT daemon
    eventually has_counted early requests
    start_load probe --class latency -- --device "$DEVICE" --request write:64 --depth 1
    expect_progress early
    expect_equal "requests that were split" 0 "$(counter early split_requests)"

    printf '[daemon]\nisolation = auto\n' >live.conf
    signal HUP daemon
    eventually has_counted early split_requests
    expect_equal mode window "$(status '.ports[].isolation')"
}

# The card has no rate limits, so only the gate can hold these caps.
test_max_rate_holds_from_above_and_from_below() { # labels: serial
    local start_us=${EPOCHREALTIME/./} bytes

    start_card
    start_with_gate off
    start capped fairverbs run --tenant capped --max-rate 80Mbit -- \
        fairverbs bench load -d "$DEVICE" --duration 60s --events --request write:64K --qps 4
    eventually status_shows 'tenant("capped").request_bytes > 15000000'
    bytes=$(counter capped request_bytes)
    ((bytes <= (${EPOCHREALTIME/./} - start_us) * 103 / 10)) || fail "$bytes bytes passed the cap"
    eventually status_shows 'tenant("capped").rate_bps > 0.8 * 80000000'
}

test_destroying_an_address_handle_releases_no_held_request() {
    local test=each_datagram_has_its_own_address_handle

    start_card
    start_with_gate window
    expect_passes $test fairverbs run --max-rate 200Kbit --
    # The first of 16 datagrams passes at once, and each of the others takes 40 ms.
    (($(awk '/^took/ { print $2 }' $test.log) >= 580)) || fail "the datagrams passed the cap"
}

test_a_destroyed_backlog_stalls_the_next_qp_only_briefly() {
    start_card
    start_with_gate window
    expect_passes qp_follows_one_that_was_destroyed_with_a_backlog fairverbs run --max-rate 200Kbit --
}

enter_rig "$@"
run_test "$@"
