#!/bin/bash
# Logical routers: RoCE across them, their faults, their owners and their traces.
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/../cm/lib.sh"
source "$(dirname "$0")/routers_lib.sh"

test_roce_crosses_a_router_and_tenants_stay_apart() { # labels: long
    switch a b c
    start_networks "$ROUTED"
    on c nft -f - <<<'table inet watch { chain in { type filter hook input priority 0; udp dport 4789 @th,96,24 != 0 counter; }; }'
    between a:red-a b:red-store-b networks-probe works
    between a:red-a a:red-store-a networks-probe works
    between b:blue-store-b a:blue-a networks-probe works
    expect_output 'counter packets 0 ' on c nft list table inet watch
    between a:red-a b:blue-store-b networks-probe no-way
    between a:red-a a:blue-store-a networks-probe no-way
    expect_break a:red-a b:red-store-b apply_on "a b" "$ROUTED | del(.routers)"
    between a:red-a b:red-store-b networks-probe no-datagram
    between a:red-a a:red-store-a networks-probe no-datagram
    stop_daemons
}

run_test "$@"
