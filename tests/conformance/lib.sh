# shellcheck shell=bash
# Helpers for tests of third-party software, as Debian builds it. Every run uses --require-traffic, because
# much of this software falls back to TCP or skips its work when RDMA fails.
HERE=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=../system/gate-lib.sh
source "$HERE/../system/gate-lib.sh"
# shellcheck source=../cm/lib.sh
source "$HERE/../cm/lib.sh"

PAIR_RUN_FLAGS=(--require-traffic)

run_stock() {
    "${STOCK[@]}" "${AS_USER[@]}" fairverbs run --require-traffic -- "$@"
}

# Makes AS_USER an ordinary user, with the 64 KiB of lockable memory that a container has by default.
confine() {
    become_ordinary_user
    ulimit -l 64
}

# Like `confine`, and adds a seccomp filter that refuses userfaultfd and io_uring, as Docker's does.
confine_as_container() {
    cp "$BUILD/tests/container-seccomp" .
    confine
    AS_USER+=("$WORK/container-seccomp")
}

# cannot_run REASON: skips the test. With CI=true it fails the test, because CI must have everything that the
# tests need.
cannot_run() {
    [[ ${CI:-} != true ]] || fail "$1"
    skip "$1"
}

# build_mpi_program openmpi|mpich NAME: builds mpi_NAME.c into ./mpi-NAME. Plain `mpicc` could belong to
# either MPI.
build_mpi_program() {
    type -P "mpicc.$1" "mpirun.$1" >/dev/null || cannot_run "$1 is not installed"
    "mpicc.$1" -O2 -Wall -Wextra -o "mpi-$2" "$HERE/mpi_$2.c" >mpicc.out 2>&1 ||
        cannot_run "mpicc.$1 failed: $(grep -m 1 . mpicc.out)"
}

readonly UCX_VERBS=rc_verbs,ud_verbs

# run_open_mpi fv0|ucx-tcp|btl-tcp LEAST_TRAFFIC COMMAND...: runs two ranks over that transport, with
# mpirun's default binding. Their output is in mpi.log.
run_open_mpi() {
    local run=() flags=(--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self)

    case $1 in
    fv0) run=("UCX_TLS=$UCX_VERBS" UCX_NET_DEVICES=fv0:1 fairverbs run "--require-traffic=$2" --) ;;
    ucx-tcp) run=(UCX_TLS=tcp UCX_NET_DEVICES=lo) ;;
    btl-tcp) flags=(--mca pml ob1 --mca btl 'tcp,self' --mca btl_tcp_if_include lo) ;;
    esac
    start mpi "${AS_USER[@]}" env "HOME=$PWD" "TMPDIR=$PWD" "${run[@]}" mpirun.openmpi -n 2 \
        --allow-run-as-root --host localhost:2 --timeout "$PATIENCE_S" --mca oob_tcp_if_include lo \
        "${flags[@]}" "${@:3}"
    finish mpi
}
