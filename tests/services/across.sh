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

# expect_rpc ADDRESS
expect_rpc() {
    start_ready server on b fairverbs run -- services-rpc-peer serve "$1"
    expect_output '^success, having gone back [1-9]' \
        on a fairverbs run -- services-rpc-peer call "$1" 2 100 1000000
    stop server
    stop_daemons
}

slow_rpc_through_loss() {
    lossy_pair 9000
    expect_rpc "${IPV4[b]}:7000"
}

slow_rpc_over_ipv6_with_a_small_mtu() {
    FAMILY=6 lossy_pair 1500
    expect_rpc "[${IPV6[b]}]:7000"
}

run_test "$@"
