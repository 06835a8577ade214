#!/bin/bash
# A tenant's limits and PeRF's variables, from the command line to the daemon.
source "$(dirname "$0")/lib.sh"

# expect_limits TENANT "RATE CHUNK BYTES_PER_WAIT"
expect_limits() {
    expect_equal "limits of $1" "$2" \
        "$(status "tenant(\"$1\") | .max_rate_bps, .chunk_bytes, .bytes_per_wait" | xargs)"
}

# join_tenant NAME [RUN_FLAG]...: runs a process of the tenant that opens the device and exits.
join_tenant() {
    "${STOCK[@]}" fairverbs run --tenant "$@" -- ibv_devinfo -d fv0 >/dev/null
}

# expect_isolation MODE [DAEMON_FLAG]...
expect_isolation() {
    start_daemon "${@:2}"
    expect_equal "isolation with '${*:2}'" "$1" "$(status '.ports[0].isolation')"
    stop daemon
}

test_bad_settings_are_refused_by_name() { # labels: quick
    local setting

    expect_refusal 125 "--max-rate '10G'.*10Gbit" fairverbs run --max-rate 10G -- true
    expect_refusal 125 "--chunk-size '6K'.*4096" fairverbs run --chunk-size 6K -- true
    expect_refusal 125 "--bytes-per-wait '0'.*none" fairverbs run --bytes-per-wait 0 -- true
    for setting in latency-target chunk-size bytes-per-wait nic-rate nic-qp-message-rate nic-qps; do
        expect_refusal 2 "--$setting '0'" fairverbsd "--$setting" 0
    done
    for setting in PERF_ENABLE=yes PERF_CHUNK_SIZE=10000 PERF_DUMMY_FACTOR=0 TB_TARGET_RATE=-1; do
        expect_refusal 125 "${setting%=*} is '${setting#*=}'" env "$setting" fairverbs run -- true
    done
    for setting in PERF_ENABLE=yes PERF_NIC_LINK_BW=100G PERF_NIC_MSG_RATE=0 PERF_NIC_QPS_CAPA=x; do
        expect_refusal 2 "${setting%=*} is '${setting#*=}'" env "$setting" fairverbsd
    done
    [[ ! -e $FAIRVERBS_DIR ]] || fail "a refused command made the folder"
}

test_flags_and_variables_reach_the_daemon() {
    start_daemon
    start_tenant plain -- checked
    expect_limits plain "null null null"

    export PERF_CHUNK_SIZE=16384 PERF_DUMMY_FACTOR=1024 TB_TARGET_RATE=125000000 PERF_IS_SERVER=1 \
        PERF_GIDX=5 PERF_REMOTE_IP=127.0.0.1 PERF_READ_PORT=2111 PERF_IB_PORT=1
    start_tenant variables -- checked
    expect_limits variables "1000000000 16384 1024"
    start_tenant higher --max-rate 2Gbit --chunk-size 1M --bytes-per-wait none -- checked
    expect_limits higher "1000000000 1048576 0"
    start_tenant lower --max-rate 500Mbit --chunk-size 4K --bytes-per-wait 512 -- checked
    expect_limits lower "500000000 4096 512"
}

test_only_a_flag_raises_a_limit() {
    start_daemon
    start_tenant held --max-rate 1Gbit --chunk-size 16K --bytes-per-wait 1K -- checked
    TB_TARGET_RATE=250000000 PERF_CHUNK_SIZE=65536 PERF_DUMMY_FACTOR=4096 join_tenant held
    TB_TARGET_RATE=0 PERF_ENABLE=0 join_tenant held
    "${STOCK[@]}" fairverbs run --tenant held -- \
        env FAIRVERBS_MAX_RATE=9Gbit FAIRVERBS_BYTES_PER_WAIT=none ibv_devinfo -d fv0 >/dev/null
    expect_limits held "1000000000 16384 1024"

    "${STOCK[@]}" fairverbs run --tenant held -- \
        env TB_TARGET_RATE=100000000 PERF_CHUNK_SIZE=8192 ibv_devinfo -d fv0 >/dev/null
    expect_limits held "800000000 8192 1024"
    join_tenant held --max-rate 3Gbit --chunk-size 64K
    expect_limits held "3000000000 65536 1024"
}

test_perf_enable_makes_auto_mean_preempt() {
    PERF_ENABLE=0 expect_isolation engine
    PERF_ENABLE=0 expect_isolation preempt --isolation preempt
    export PERF_ENABLE=1
    expect_isolation preempt
    expect_isolation preempt --isolation auto
    expect_isolation window --isolation window

    start_tenant first -- checked
    PID[private]=$(status .daemon_pid)
    expect_equal "isolation of a private daemon" preempt "$(status '.ports[0].isolation')"
}

run_test "$@"
