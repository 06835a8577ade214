#!/bin/bash
# UCX, and Open MPI over it. UCX starts a thread before it registers memory.
# labels: programs
source "$(dirname "$0")/lib.sh"

# use_transports LIST [DAEMON_FLAG]...: rc_verbs sets its connections up over ud_verbs.
use_transports() {
    ! is_sanitized || skip "UCX and the sanitizer both take over mmap"
    export UCX_TLS=$1 UCX_NET_DEVICES=fv0:1
    confine
    start_daemon "${@:2}"
}

# ucx_test NAME SIZE
ucx_test() {
    CLIENT_FLAGS=(-t "$1" -s "$2" -n 50 -w 5 -f)
    run_pair ucx_perftest
    grep -qE '^ +50 +[0-9.]+ ' pair.log || fail "ucx_perftest $* gave no result"
}

run_ucx_tests() {
    ucx_test tag_lat 16
    ucx_test tag_bw 1048576
    ucx_test stream_bw 20000
    ucx_test ucp_put_bw 65536
    ucx_test ucp_get 65536
    ucx_test ucp_fadd 8
}

test_perftest_on_rc() {
    use_transports rc_verbs,ud_verbs
    run_ucx_tests
}

test_perftest_on_ud() {
    use_transports ud_verbs
    run_ucx_tests
}

# Debian's Open MPI uses UCX only on request, and then only on Mellanox devices unless it is told otherwise.
exchange_by_mpi() {
    cp "$HERE/mpi-exchange" .
    HOME=$PWD TMPDIR=$PWD run_stock timeout "$PATIENCE_S" mpirun.openmpi -n 3 --oversubscribe \
        --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self \
        --mca oob_tcp_if_include lo ./mpi-exchange >mpi.log 2>&1 </dev/null ||
        fail "mpirun ended with status $?"
    grep -qx "all data is right" mpi.log || fail "the exchange did not end"
}

test_mpi_on_rc() {
    use_transports rc_verbs,ud_verbs
    exchange_by_mpi
}

test_mpi_on_ud() {
    use_transports ud_verbs
    exchange_by_mpi
}

test_mpi_behind_the_gate() {
    use_transports rc_verbs,ud_verbs --isolation preempt
    exchange_by_mpi
}

run_test "$@"
