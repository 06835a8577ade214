#!/bin/bash
# MPICH, which Debian builds over UCX.
# labels: programs
source "$(dirname "$0")/lib.sh"

# The sizes cover each of UCX's protocols: inline, copied, zero-copy and rendezvous. UCX chooses a transport
# for each size. The lists run separately, because the traffic of large messages would hide that small
# messages avoided RDMA.
readonly SMALL=(1 16 100 1000 5000) LARGE=(70000 1048576 5000001)

prepare_ring() {
    ! is_sanitized || skip "UCX and the sanitizer both take over mmap"
    build_mpi_program mpich ring
    export UCX_TLS=rc_verbs,ud_verbs UCX_NET_DEVICES=fv0:1 MPIEXEC_TIMEOUT=$PATIENCE_S
    start_daemon
}

# run_ring STATUS SIZE...: each of three ranks sends four messages of each size. All of those bytes are
# required as RDMA traffic.
run_ring() {
    local size least=0

    for size in "${@:2}"; do
        ((least += 3 * 4 * size))
    done
    start mpi "${AS_USER[@]}" fairverbs run "--require-traffic=$least" -- \
        mpirun.mpich -launcher fork -hosts 127.0.0.1 -iface lo -n 3 ./mpi-ring "${@:2}"
    finish mpi "$1"
    grep -qx "all data is right at 3 ranks" mpi.log || fail "the exchange did not end"
}

test_data_is_right() {
    prepare_ring
    run_ring 0 "${SMALL[@]}"
    run_ring 0 "${LARGE[@]}"
}

test_data_is_right_in_a_container() {
    confine_as_container
    test_data_is_right
}

# By default, UCX connects over fv0 but sends small messages through shared memory. --require-traffic without
# a size would accept that.
test_least_amount_catches_shared_memory() {
    prepare_ring
    UCX_TLS=all run_ring 125 "${SMALL[@]}"
    grep -q "succeeded but moved only" mpi.log || fail "run failed for another reason"
}

run_test "$@"
