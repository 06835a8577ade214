#!/bin/bash
# How a port is divided, and what `fairverbs status` says of it.
source "$(dirname "$0")/lib.sh"

# The link is so slow that the machine's speed cannot matter, and that a full queue lasts for seconds.
readonly LINK_BPS=200000000

test_shares_follow_weights() { # labels: quick serial unsanitized
    start_daemon --link-rate "${LINK_BPS}bit"
    start_tenant first --weight 3 -- flood 1 65536
    start_tenant second -- flood 1 65536
    expect_share 75 first second
}

test_shares_ignore_qp_count() { # labels: serial
    start_daemon --link-rate "${LINK_BPS}bit" --isolation engine
    start_tenant first -- flood 1 65536
    start_tenant second -- flood 16 65536
    expect_share 50 first second
}

test_shares_ignore_message_size() { # labels: serial
    start_daemon --link-rate "${LINK_BPS}bit"
    start_tenant first -- flood 1 8192
    start_tenant second -- flood 1 1048576
    expect_share 50 first second
}

test_shares_ignore_a_pinned_class() { # labels: serial
    start_daemon --link-rate "${LINK_BPS}bit"
    start_tenant first --class latency -- flood 1 65536
    start_tenant second -- flood 1 65536
    expect_share 50 first second
}

test_shares_follow_qp_count_with_isolation_off() { # labels: serial
    start_daemon --link-rate "${LINK_BPS}bit" --isolation off
    start_tenant first --weight 3 -- flood 1 65536
    start_tenant second -- flood 4 65536
    expect_share 20 first second
}

now_us() {
    echo "${EPOCHREALTIME/./}"
}

# The clock starts before the traffic and stops after it, so a slow machine only lowers the rate.
expect_link_rate_holds() {
    local start_us allowed

    start_daemon --link-rate "${LINK_BPS}bit" "$@"
    start_us=$(now_us)
    start_tenant first -- flood 1 8192
    start_tenant second -- flood 4 262144
    declare -gA CARRIED=()
    eventually has_carried 40000000 first second
    allowed=$((($(now_us) - start_us) * LINK_BPS / 8000000 + 262144))
    ((CARRIED[first] + CARRIED[second] <= allowed)) ||
        fail "$((CARRIED[first] + CARRIED[second])) bytes crossed a link that had time for $allowed"
}

test_link_rate_is_never_exceeded() { # labels: serial
    expect_link_rate_holds
}

test_link_rate_is_never_exceeded_with_isolation_off() { # labels: serial
    expect_link_rate_holds --isolation off
}

test_status_shows_ports_and_tenants() {
    start_daemon --link-rate 1Gbit
    expect_equal port "fv0 engine 1000000000" \
        "$(status '.ports[] | .device, .isolation, .link_rate_bps' | xargs)"
    expect_equal tenants 0 "$(status 'tenants | length')"

    start_tenant 'größe "1"' --weight 7 --class rate -- flood 3 65536
    expect_equal tenant 'größe "1",7,rate,6' \
        "$(status 'tenants[] | [.name, .weight, .class, .qps] | join(",")')"
    fairverbs status >table.log
    grep -q 'größe "1".*rate' table.log || fail "the table lacks the tenant"
}

test_runs_with_one_name_are_one_tenant() {
    start_daemon --link-rate 1Gbit
    start_ready one fairverbs run --tenant team --weight 5 -- system-tenant flood 1 65536
    start_ready two fairverbs run --tenant team -- system-tenant flood 2 65536
    expect_equal tenants "team 5 6" "$(status 'tenants[] | .name, .weight, .qps' | xargs)"
    stop one
    eventually status_shows '[tenants[].qps] == [4]'
}

test_no_page_is_moved_when_that_is_switched_off() {
    start_daemon
    FAIRVERBS_MOVE_PAGES=off start_pair staged ib_write_bw -F -s 1048576 --run_infinitely
    eventually has_made_requests staged 100
    expect_equal "tenants with staged bytes and no moved ones" 2 \
        "$(status '[tenants[] | select(.moved_bytes == 0 and .staged_bytes > 0)] | length')"
}

run_test "$@"
