# shellcheck shell=bash
# Software that others wrote, as Debian builds it. Every run must move RDMA traffic, since much of
# it would rather fall back to TCP, or skip its work, than fail.
HERE=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=../system/gate-lib.sh
source "$HERE/../system/gate-lib.sh"
# shellcheck source=../cm/lib.sh
source "$HERE/../cm/lib.sh"

PAIR_RUN_FLAGS=(--require-traffic)

run_stock() {
    "${STOCK[@]}" "${AS_USER[@]}" fairverbs run --require-traffic -- "$@"
}

# An ordinary user, with the 64 KiB of lockable memory that a container has by default.
confine() {
    become_ordinary_user
    ulimit -l 64
}

# The same, under a seccomp filter that refuses userfaultfd and io_uring, as Docker's does.
confine_as_container() {
    cp "$BUILD/tests/container-seccomp" .
    confine
    AS_USER+=("$WORK/container-seccomp")
}

# cannot_run REASON: CI has all that the tests need, so there it is a failure.
cannot_run() {
    [[ ${CI:-} != true ]] || fail "$1"
    skip "$1"
}

# build_mpi_program openmpi|mpich NAME: mpi_NAME.c becomes ./mpi-NAME. A plain `mpicc` could be either's.
build_mpi_program() {
    type -P "mpicc.$1" "mpirun.$1" >/dev/null || cannot_run "$1 is not installed"
    "mpicc.$1" -O2 -Wall -Wextra -o "mpi-$2" "$HERE/mpi_$2.c" >mpicc.out 2>&1 ||
        cannot_run "mpicc.$1 failed: $(grep -m 1 . mpicc.out)"
}
