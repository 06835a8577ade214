#!/bin/bash
# rdma_cm between two hosts. The servers run on b.
# labels: idle
source "$(dirname "$0")/../hosts/lib.sh"
source "$(dirname "$0")/lib.sh"

# two_hosts [FLAG]...: the flags go to the daemon of host a.
two_hosts() {
    cable a b
    start_daemon_on a "$@"
    start_daemon_on b
    export FAIRVERBS_CM_DEVICE=fv0
    AT_CLIENT=(on a) AT_SERVER=(on b)
}

# both_ends A_ADDRESS B_ADDRESS
both_ends() {
    start_ready server on b env OURS="$2" THEIRS="$1" \
        fairverbs run -- cm-two-ends fv0 1 'server_*'
    on a env OURS="$1" THEIRS="$2" fairverbs run -- cm-two-ends fv0 1 'client_*'
    finish server
}

# expect_call_fails PATTERN COMMAND...
expect_call_fails() {
    start client on a "${STOCK[@]}" fairverbs run -- "${@:2}"
    finish client any
    grep -qE "$1" client.log || fail "$2 did not say '$1'"
}

test_stock_programs() {
    two_hosts
    serve_and_call rping -s -V -C 20 -S 9000 -- -c -V -C 20 -S 9000 -a "${IPV4[b]}"
    serve_and_call ucmatose -c 8 -m -- -c 8 -m -t 32 -a 18 -s "${IPV4[b]}"
    serve_and_call udaddy -- -s "${IPV4[b]}"
    stop_daemons
}

test_perftest() {
    two_hosts
    serve_and_call ib_write_bw -R -F -n 100 -- -R -F -n 100 "${IPV4[b]}"
    stop_daemons
}

test_ipv6() {
    FAMILY=6 two_hosts --device fv0,mtu=1024
    serve_and_call rping -s -V -C 5 -a :: -- -c -V -C 5 -a "${IPV6[b]}"
    both_ends "${IPV6[a]}" "${IPV6[b]}"
    stop_daemons
}

test_connections_despite_loss() {
    two_hosts --device fv0,mtu=1024
    lose 50 a b
    both_ends "${IPV4[a]}" "${IPV4[b]}"
    stop_daemons
}

test_nobody_listens() {
    two_hosts
    expect_call_fails 'REJECTED, error 8' rping -c -a "${IPV4[b]}"
    expect_call_fails 'UNREACHABLE, error: 1' udaddy -s "${IPV4[b]}"
    stop_daemons
}

test_host_that_never_answers() { # labels: long unsanitized
    two_hosts
    stop daemon-b
    expect_call_fails 'UNREACHABLE, error -110' rping -c -a "${IPV4[b]}"
    stop_daemons
}

test_scripted_peer() {
    ip link set lo up
    start_cm_daemon --device fv0,address=127.0.0.2,mtu=1024 --device fv1,address=127.0.0.3 \
        --peers 127.0.0.0/29
    fairverbs run -- cm-scripted-peer fv0
}

run_test "$@"
