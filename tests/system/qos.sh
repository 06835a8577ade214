#!/bin/bash
# `fairverbs qos`, and what traffic classes do to running programs.
source "$(dirname "$0")/lib.sh"

readonly BY_DSCP=(--trust dscp --prio_tc "0,1,2,3,4,5,6,7")

test_the_output_has_mlnx_qos_shape() { # labels: quick
    start_daemon
    fairverbs qos -i fv0 --trust dscp --dscp2prio flush --dscp2prio set,26,3 -p 0,0,0,1,0,0,0,2 \
        -s ets,ets,strict,vendor,vendor,vendor,vendor,vendor -t 30,70,0,0,0,0,0,0 -r 0,4,0.25,0,0,0,0,0 >shown.log
    diff - <(grep -vE 'prio:0|priority:  [012456]|^\s+(priority|enabled)    ' shown.log) <<EXPECTED
DCBX mode: OS controlled
Priority trust state: dscp
dscp2prio mapping:
	prio:3 dscp:26,
default priority:
Cable len: 0
PFC configuration:
tc: 0 ratelimit: unlimited, tsa: ets, bw: 30%
tc: 1 ratelimit: 4.0 Gbps, tsa: ets, bw: 70%
	 priority:  3
tc: 2 ratelimit: 0.25 Gbps, tsa: strict
	 priority:  7
EXPECTED
    expect_output '^tc: 7 ratelimit: unlimited, tsa: vendor$' fairverbs qos --reset -a
    expect_equal trust pcp "$(fairverbs qos --json | jq -r .trust)"
}

has_rate_near() {
    status_shows "tenant(\"$1\").rate_bps | . > 0.8 * $2 and . < 1.1 * $2"
}

test_a_class_limit_binds_the_stock_program_that_asks_for_the_class() { # labels: serial
    start_daemon
    fairverbs qos "${BY_DSCP[@]}" --ratelimit 0,0,0,0,0.1,0,0,0 >/dev/null
    start_pair limited ib_write_bw -F --tclass=128 --run_infinitely
    eventually has_made_requests limited 1
    eventually has_rate_near limited 1e8
    start_load free --account a -- --depth 16
    eventually status_shows 'tenant("free").rate_bps > 4e8'
    fairverbs account set a --force-dscp 32
    eventually has_rate_near free 5e7
}

test_ets_classes_share_what_a_strict_one_leaves() { # labels: serial
    start_daemon --link-rate 200Mbit
    fairverbs qos "${BY_DSCP[@]}" --tsa ets,ets,strict,vendor,vendor,vendor,vendor,vendor \
        --tcbw 20,80,0,0,0,0,0,0 --ratelimit 0,0,0.01,0,0,0,0,0 >/dev/null
    start_load small --
    start_load large -- --tos 32
    start_load strict -- --tos 64
    eventually has_rate_near strict 1e7
    expect_share 80 large small
    fairverbs qos --ratelimit 0,0,0,0,0,0,0,0 >/dev/null
    expect_share 100 strict large small
}

test_a_service_level_picks_the_class_under_pcp() { # labels: serial
    start_daemon --link-rate 200Mbit
    fairverbs qos --prio_tc 0,0,0,1,0,0,0,0 --tsa ets,ets,ets,ets,ets,ets,ets,ets --tcbw 30,70,0,0,0,0,0,0 >/dev/null
    start_load by-level -- --sl 3
    start_load by-dscp -- --tos 96
    expect_share 70 by-level by-dscp
}

test_a_real_adapter_gets_the_lines_that_do_the_same() { # labels: quick
    fairverbs qos -i lo "${BY_DSCP[@]}" --dscp2prio set,26,5 --ratelimit 0,0,0,0,4,0,0,0 --pfc 0,0,0,1,0,0,0,0 >lines.log
    grep -q '^dcb app replace dev lo dscp-prio 0:0 .* 25:3 26:5 27:3 .* 63:7$' lines.log
    diff - <(grep -vE '^#|^dcb app' lines.log) <<EXPECTED
mlnx_qos -i lo --trust dscp --prio_tc 0,1,2,3,4,5,6,7 --ratelimit 0,0,0,0,4,0,0,0 --pfc 0,0,0,1,0,0,0,0
mlnx_qos -i lo --dscp2prio set,26,5
dcb ets set dev lo prio-tc 0:0 1:1 2:2 3:3 4:4 5:5 6:6 7:7
dcb maxrate set dev lo tc-maxrate 0:0Gbit 1:0Gbit 2:0Gbit 3:0Gbit 4:4Gbit 5:0Gbit 6:0Gbit 7:0Gbit
dcb pfc set dev lo prio-pfc 0:off 1:off 2:off 3:on 4:off 5:off 6:off 7:off
EXPECTED
}

test_bad_classes_get_one_line_and_change_nothing() { # labels: quick
    expect_refusal 1 "no daemon runs" fairverbs qos
    start_daemon
    expect_refusal 2 "--prio_tc '0,1,2'.*8 priorities" fairverbs qos --prio_tc 0,1,2
    expect_refusal 2 "--dscp2prio 'set,64,1'" fairverbs qos --dscp2prio set,64,1
    expect_refusal 2 "--cable_len '1;id'" fairverbs qos -i lo --cable_len '1;id'
    expect_refusal 1 "90%.*100%" fairverbs qos --trust dscp --tsa ets,ets,ets,ets,ets,ets,ets,ets --tcbw 50,40,0,0,0,0,0,0
    expect_refusal 1 "class 0 a share.*vendor" fairverbs qos --tcbw 100,0,0,0,0,0,0,0
    expect_refusal 1 "--pfc is for a real adapter" fairverbs qos --trust dscp --pfc 0,0,0,1,0,0,0,0
    expect_refusal 1 "no device or network interface 'fv9'" fairverbs qos --device fv9
    expect_output "trust state: pcp" fairverbs qos
}

run_test "$@"
