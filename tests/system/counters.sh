#!/bin/bash
# `fairverbs counters`, on fv0 and on a mock sysfs of an mlx5 adapter.
# shellcheck disable=SC2016 # The variables are jq's.
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/inspect-lib.sh"

# expect_bottleneck NAME CONDITION [RUN_FLAG]... -- [LOAD_FLAG]...
expect_bottleneck() {
    start_load load "${@:3}"
    eventually has_report_where ".bottleneck == \"$1\" and (.analysis | $2)" counters
    kill_all_but daemon
    eventually status_shows 'tenants == []'
}

test_the_bottleneck_of_a_software_port_is_named() { # labels: long serial
    start_daemon --link-rate 100Mbit
    has_report_where '.bottleneck == "none" and .analysis.copied_bytes_per_request == null' counters || fail "it is not idle"
    expect_bottleneck link '.link_use > 0.95 and .staged_bps == 0 and .moved_bps > 190e6
        and .copied_bytes_per_request > 4000 and .copied_bytes_per_request < 4200' -- --request write:4K
    expect_bottleneck cap '.waiting_for_cap > 0.9' --max-rate 1Mbit -- --request write:4K
    expect_bottleneck receives '.rnr_waits_per_s > 0' -- --request send:64 --withhold-receives --rnr-timer 12
    expect_bottleneck receives '.drops_no_receive_per_s > 10' -- --transport ud --request send:64 --withhold-receives --message-rate 100
    expect_bottleneck receives '.drops_no_receive_per_s > 10' -- --transport uc --request send:64 --withhold-receives --message-rate 100
    expect_bottleneck staging '.moved_bps < .staged_bps / 10 and .copied_bytes_per_request > 2.8 * 4096' \
        --account not-operator -- --request write:4K --shared-memory --message-rate 100
    expect_bottleneck tenants '.messages_per_s > 50' -- --request write:4K --message-rate 100
}

test_a_busy_engine_is_named_with_its_cause() { # labels: serial
    start_daemon
    expect_bottleneck engine '.engine_copy > 0.8 and .engine_use < 1.05' -- --request write:1M
}

test_raw_counters_have_the_names_of_mlx5() { # labels: quick
    start_daemon
    fairverbs bench load --request write:4K --count 100 >load.log
    has_report_where '.raw | .counters.port_xmit_data == 102400 and .counters.port_rcv_data == 102400
        and .hw_counters.out_of_buffer == 0 and .tenants.requests == 100' counters || fail "they are wrong"
    expect_output '^  port_xmit_data +102400 +0 /s +\|  [a-z]' fairverbs counters --interval 10ms --count 2
    expect_equal reports 2 "$(grep -c '^Likely bottleneck: none' stdout)"
    expect_output '^  copy_ns ' fairverbs counters --interval 10ms --count 1 --all
}

test_a_real_port_needs_no_daemon() { # labels: quick
    make_mlx5 sys
    expect_output '^  out_of_buffer +7 ' fairverbs counters --sysfs-root sys --interval 10ms --count 1
    grep -q 'PCIe capacity, each way  *230 Gb/s' stdout || fail "no capacity: $(cat stdout)"
    grep -q "vendor's tools.*ICM" stdout || fail "it does not say what it cannot read"
    ! grep -E 'lifespan|symbol_error' stdout || fail "that is no counter"
    make_mlx5 sys state='1: DOWN'
    expect_output 'bottleneck: down' fairverbs counters --sysfs-root sys --interval 10ms --count 1
}

test_the_bottleneck_of_a_real_port_is_named() { # labels: long serial
    local some=counters/port_rcv_data=251000

    COMMON_FILES=()
    expect_change counters '.bottleneck == "tenants" and (.analysis.received_bps | near(8e6 / $s))' $some
    expect_change counters '.bottleneck == "link"' counters/port_xmit_data=100000000000
    expect_change counters '.bottleneck == "loss"' $some hw_counters/{packet_seq_err,rp_cnp_handled}=9
    expect_change counters '.bottleneck == "congestion" and (.analysis.cnps_per_s | near(2 / $s))' \
        $some hw_counters/rp_cnp_handled=9
    expect_change counters '.bottleneck == "receives"' $some hw_counters/out_of_buffer=9
    # One lane of PCIe 3.0 carries 7.2 Gb/s.
    COMMON_FILES=(../../device/current_link_{speed='8.0 GT/s PCIe',width=1})
    expect_change counters '.bottleneck == "pcie" and (.analysis.pcie_use | near(32e9 / $s / 7.2018e9))
        and (.notes[0] | test("8 GT/s x1.*16 GT/s x16"))' counters/port_xmit_data=1000001000
}

run_test "$@"
