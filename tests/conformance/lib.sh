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
