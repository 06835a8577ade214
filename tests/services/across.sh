#!/bin/bash
# The libraries between two hosts.
source "$(dirname "$0")/../hosts/lib.sh"

# lossy_pair MTU
lossy_pair() {
    cable a b "$1"
    start_daemon_on a
    start_daemon_on b
    send_singly a b
    lose 20 a b
}

# use_libraries ADDRESS
use_libraries() {
    start_ready server on b fairverbs run -- services-rpc-peer serve "$1"
    expect_output '^success, having gone back [1-9]' \
        on a fairverbs run -- services-rpc-peer call "$1" 2 100 1000000
    stop server
    start_ready target on b fairverbs run -- services-rma serve "$1"
    expect_output '^success, having tried again [1-9]' on a fairverbs run -- services-rma use "$1" 500000
    stop target
    stop_daemons
}

test_through_loss() {
    lossy_pair 9000
    use_libraries "${IPV4[b]}:7000"
}

test_over_ipv6_with_a_small_mtu() {
    FAMILY=6 lossy_pair 1500
    use_libraries "[${IPV6[b]}]:7000"
}

run_test "$@"
