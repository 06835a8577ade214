#!/bin/bash
# Stock RDMA programs that start over TCP, given nothing but virtual addresses.
# labels: programs
source "$(dirname "$0")/ip-lib.sh"
source "$(dirname "$0")/../hosts/ssh.sh"

# Both servers have the same address and port, on different hosts.
test_two_tenants_run_perftest_on_the_same_addresses() {
    switch a b c
    start_networks '.networks[1].endpoints[1].host = "c"'
    start_at red-server b:red-b ib_write_bw -F -n 500
    start_at blue-server c:blue-b ib_send_bw -F -n 500
    eventually listens_at b:red-b 18515
    eventually listens_at c:blue-b 18515
    start_at red a:red-a --require-traffic=30M ib_write_bw -F -n 500 198.51.100.102
    start_at blue a:blue-a --require-traffic=30M ib_send_bw -F -n 500 198.51.100.102
    for name in red blue red-server blue-server; do
        finish "$name"
    done
    stop_daemons
}

# A session of sshd gets a clean environment, so the configuration passes on the variables of the run.
start_sshd_at() {
    local variables

    variables=$(at "$1" env | grep -E '^(FAIRVERBS_|LD_|ASAN_)' | xargs)
    start_sshd "${1#*:}" 0.0.0.0 "$variables" "${STOCK[@]}" on "${1%:*}" fairverbs run --endpoint "${1#*:}" --with-ip
    eventually listens_at "$1" 22
}

test_open_mpi_spans_three_hosts_beside_another_tenant() { # labels: unsanitized
    require_ssh
    mpicc.openmpi -O2 -o mpi-ring "$NETWORK_TESTS/../conformance/mpi_ring.c"
    switch a b c
    start_networks "$ON_THREE_HOSTS"
    keep_up b:blue-b c:blue-c
    start_sshd_at b:red-b
    start_sshd_at c:red-c
    # Debian's Open MPI uses UCX only on request.
    HOME=$PWD start_at mpi a:red-a --require-traffic=4M mpirun.openmpi --allow-run-as-root \
        --host 198.51.100.101,198.51.100.102,198.51.100.104 --bind-to none --timeout "$PATIENCE_S" \
        --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca mpi_yield_when_idle 1 \
        -x UCX_TLS=rc_verbs,ud_verbs "$PWD/mpi-ring" 64 1048576
    finish mpi
    grep -qx "all data is right at 3 ranks" mpi.log || fail "the exchange did not end"
    expect_equal "the frames that blue has received" "0 0" "$(frames_received_at b:blue-b) $(frames_received_at c:blue-c)"
    stop_daemons
}

run_test "$@"
