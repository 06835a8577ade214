#!/bin/bash
# Ceph's RDMA messenger. Its daemons have many threads, sleep in epoll, and share one receive queue.
# labels: programs
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/ceph-lib.sh"

# The first object is smaller than the messenger's 128 KiB buffers, the second is just larger, and the third
# takes several of rados' 4 MiB requests.
put_and_get() {
    local size

    ! is_sanitized || skip "Ceph is not built with the sanitizers"
    prepare_ceph
    start_daemon
    start_ceph rdma
    for size in 1 131073 30000001; do
        head -c "$size" /dev/urandom >"put-$size"
        run_rados "$size" put "object-$size" "put-$size"
    done
    for size in 1 131073 30000001; do
        run_rados "$size" get "object-$size" "got-$size"
        cmp "put-$size" "got-$size" || fail "the object of $size bytes came back changed"
    done
    stop_ceph
}

test_objects_come_back_unchanged() {
    put_and_get
}

test_objects_come_back_unchanged_in_a_container() {
    confine_as_container
    put_and_get
}

enter_ceph_network "$1" "$@"
run_test "$@"
