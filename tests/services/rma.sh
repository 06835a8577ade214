#!/bin/bash
# libfairverbs-rma on one host.
source "$(dirname "$0")/../system/lib.sh"

start_target() {
    start_ready target fairverbs run --tenant target -- services-rma serve :7000
}

test_every_byte_arrives_through_loss_and_disorder() {
    local fault

    start_daemon
    start_target
    expect_output ^success fairverbs run -- services-rma use 127.0.0.1:7000 8000000
    for fault in loss duplicate reorder; do
        fairverbs fault "$fault" --tenant target --probability 0.01
    done
    expect_output '^success, having tried again [1-9]' \
        fairverbs run -- services-rma use 127.0.0.1:7000 1000000
    stop target
}

test_a_refusal_names_its_cause() {
    start_daemon
    start_target
    start_ready server fairverbs run -- services-rpc-peer serve :7001
    expect_refusal 1 'nobody listens' fairverbs run -- services-rma use 127.0.0.1:7002 1
    expect_refusal 1 'another protocol' fairverbs run -- services-rma use 127.0.0.1:7001 1
    expect_refusal 1 'needs both a host and a port' fairverbs run -- services-rma use 127.0.0.1 1
    expect_refusal 1 'in use' fairverbs run -- services-rma serve :7000
}

test_the_benchmark_measures() { # labels: long
    fairverbs bench rma --only rotation --repeat 1 --json >report.json 2>bench.log || (($? == 1))
    jq -e '.rows | length == 1 and (.[0] | .ratio > 0 and .verdict != "failed")' report.json
}

run_test "$@"
