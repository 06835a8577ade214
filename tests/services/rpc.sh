#!/bin/bash
# libfairverbs-rpc on one host.
source "$(dirname "$0")/../system/lib.sh"

start_server() {
    start_daemon
    start_ready server fairverbs run --tenant server -- services-rpc-peer serve :7000
}

test_the_functions_keep_their_contracts() {
    start_daemon
    fairverbs run -- services-rpc 127.0.0.1
}

test_every_byte_arrives_through_loss_and_disorder() { # labels: quick
    local fault

    start_server
    for fault in loss duplicate reorder; do
        fairverbs fault "$fault" --tenant server --probability 0.01
    done
    expect_output '^success, having gone back [1-9]' \
        fairverbs run -- services-rpc-peer call 127.0.0.1:7000 3 100 $((8 << 20))
    stop server
}

test_sessions_take_nothing_of_the_device() { # labels: quick
    start_server
    start_ready client fairverbs run --tenant client -- services-rpc-peer call 127.0.0.1:7000 20000 0 0
    eventually status_shows '[tenants[].qps] == [1, 1]'
    expect_running client
}

test_a_broken_device_fails_the_sessions() { # labels: quick
    start_server
    start_ready client fairverbs run --tenant client -- services-rpc-peer call 127.0.0.1:7000 1 0 0
    fairverbs fault break --tenant client
    finish client
    grep -q '^the device has failed' client.log || fail "the client did not notice"
}

test_the_benchmark_measures() { # labels: long
    fairverbs bench rpc --only sessions --repeat 1 --json >report.json 2>bench.log || (($? == 1))
    jq -e '.rows | length == 1 and (.[0] | .ratio > 0 and .verdict != "failed")' report.json
}

run_test "$@"
