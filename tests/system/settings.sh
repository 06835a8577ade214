#!/bin/bash
# A tenant's limits and PeRF's variables, from the command line to the daemon.
source "$(dirname "$0")/lib.sh"

# expect_isolation MODE [DAEMON_FLAG]...
expect_isolation() {
    start_daemon "${@:2}"
    expect_equal "isolation with '${*:2}'" "$1" "$(status '.ports[0].isolation')"
    stop daemon
}

quick_bad_settings_are_refused_by_name() {
    local setting

    expect_refusal 125 "--max-rate '10G'.*10Gbit" fairverbs run --max-rate 10G -- true
    expect_refusal 125 "--chunk-size '6K'.*4096" fairverbs run --chunk-size 6K -- true
    expect_refusal 125 "--bytes-per-wait '0'.*none" fairverbs run --bytes-per-wait 0 -- true
    for setting in chunk-size bytes-per-wait nic-rate nic-qp-rate nic-qps; do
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

quick_perf_enable_makes_auto_mean_preempt() {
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
