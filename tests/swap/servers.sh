#!/bin/bash
# Memory servers: their quotas and chunks, and what an export does when a server dies.
source "$(dirname "$0")/../system/lib.sh"
source "$(dirname "$0")/lib.sh"

readonly THREE=(127.0.0.1:9401 127.0.0.1:9402 127.0.0.1:9403)

start_three() {
    local i

    start_daemon
    for i in 1 2 3; do
        start_server "server$i" "940$i"
    done
}

test_a_client_reaches_only_its_own_chunks() {
    start_daemon
    start_server server 9400 --quota 2M
    fairverbs run -- swap-stranger 9400
    (($(grep -c 'not ours' server.log) <= 1 + SECONDS / 5)) || fail "wrong proofs have filled the log"
    stop server
}

test_chunks_come_on_demand_within_a_quota_and_trim_frees_them() { # labels: programs
    start_daemon
    start_server server 9400 --size 6M --quota 4M
    make_data data 4
    start_export first --server 127.0.0.1:9400 --size 8M
    grep -q 'warning: the servers allow 4 MiB' first.log || fail "no warning"
    expect_swap '.servers[0].granted_bytes == 0'
    nbdcopy data "$(uri)"
    ! nbd_fio "" --rw=write --offset=4M >fio.log 2>&1 || fail "the quota did not hold"
    grep -q 'No space' fio.log || fail "that is the wrong error"

    start_export second --server 127.0.0.1:9400 --size 4M
    ! nbdcopy data "$(uri)" 2>copy.log || fail "the server gave more than it has"
    SOCKET=$PWD/first
    nbd_fio "" --rw=trim --bs=1M --size=3M >fio.log
    eventually swap_shows '.servers[0].granted_bytes == 1048576 and .stored_bytes == 1048576'
    nbdcopy "$(uri)" - | cmp - <(head -c 3M /dev/zero && tail -c 1M data && head -c 4M /dev/zero)
    SOCKET=$PWD/second
    eventually nbdcopy data "$(uri)"
    expect_data data
    stop first
    stop second
    stop server
}

test_chunks_outlast_a_disconnection_but_not_their_grace() {
    local pid

    start_daemon
    start_server server 9400 --grace 3s
    start_export export --server 127.0.0.1:9400 --size 4M
    make_data data 4
    nbdcopy data "$(uri)"
    fairverbs fault break --tenant export
    expect_data data
    expect_swap '.servers[0] | .up and .disconnections == 1'

    pid=$(serving_pid)
    kill -STOP "$pid"
    eventually grep -q 'silent for too long; its 4 MiB are freed' server.log
    kill -CONT "$pid"
    expect_no_data
    expect_swap '.lost_bytes == 4194304'
    nbdcopy data "$(uri)"
    expect_data data
    stop export
}

test_a_page_with_no_server_left_is_an_error() { # labels: quick
    start_daemon
    start_server server 9400
    start_export export --server 127.0.0.1:9400 --size 2M --patience 200ms
    make_data data 2
    nbdcopy data "$(uri)"
    kill_outright server
    expect_no_data
    ! nbdcopy data "$(uri)" 2>copy.log || fail "it was written to nowhere"
    expect_swap '.unreachable_bytes == 2097152 and .failed_requests > 0'
    stop export
}

test_a_spoilt_copy_is_never_returned() {
    start_three
    start_export export --server "${THREE[0]}" --server "${THREE[1]}" --replicas 2 --size 2M
    make_data data 2
    nbdcopy data "$(uri)"
    tamper_with server1 flip
    expect_data data
    eventually swap_shows '.bad_checksums > 0 and .rebuilt_bytes == .bad_checksums * 4096 and .degraded_bytes == 0'
    tamper_with server2 flip
    tamper_with server1 flip
    ! nbdcopy "$(uri)" null: 2>copy.log || fail "a wrong page was returned"
    stop export
}

test_fio_loses_nothing_as_servers_die_and_return() { # labels: programs
    start_three
    start_export export "${THREE[@]/#/--server=}" --replicas 2 --size 24M
    make_data data 24
    nbdcopy data "$(uri)"
    start fio fio --thread --name=job --ioengine=nbd --uri="$(uri)" --rw=randwrite --bsrange=4k-64k --iodepth=16 \
        --offset=16M --verify=crc32c --verify_backlog=200 --verify_fatal=1 --time_based --runtime=240
    eventually swap_shows 'application("").demand_bytes > 1e6'

    # Server 3 takes over the copies of server 1. Server 1 then returns, and takes over the copies of server
    # 2.
    kill_outright server1
    eventually swap_shows '(.servers[0].up | not) and .rebuilt_bytes > 0 and .degraded_bytes == 0'
    kill_outright server2
    eventually swap_shows '.degraded_bytes > 2e7'
    start_server server1 9401
    eventually swap_shows '.servers[0].up and .degraded_bytes == 0'
    kill_outright server3
    cmp <(head -c 16M data) <(nbdcopy "$(uri)" - | { head -c 16M && cat >/dev/null; })
    expect_running fio
    expect_swap '.lost_bytes + .unreachable_bytes + .failed_requests + .bad_checksums == 0'
    ! grep -i 'verify\|error' fio.log || fail "fio objects"
}

test_spare_copies_are_given_back_when_a_server_returns() {
    start_three
    start_export export "${THREE[@]/#/--server=}" --replicas 2 --size 6M
    make_data data 6
    nbdcopy data "$(uri)"
    signal STOP server1
    fairverbs fault break --tenant server1
    eventually swap_shows '[.servers[].granted_bytes / 1048576] | .[0] > 0 and .[1:] == [6, 6]'
    eventually swap_shows '.degraded_bytes == 0'
    make_data data 6
    nbdcopy data "$(uri)"
    signal CONT server1
    eventually swap_shows '[.servers[].granted_bytes / 1048576] == [0, 6, 6]'
    expect_data data
    stop export
}

test_any_bytes_match_a_model_through_breaks_and_a_death() {
    local i

    start_three
    start_ready local swap-model 1 1
    start_ready single fairverbs run --tenant single -- swap-model 2 1 "${THREE[@]:0:2}"
    start_ready double fairverbs run --tenant double -- swap-model 3 2 "${THREE[@]}"
    for i in 1 2 1 2; do
        expect_progress single
        expect_progress double
        fairverbs fault break --tenant "server$i"
    done
    stop local
    stop single
    stop double

    start_ready again fairverbs run --tenant again -- swap-model 4 2 "${THREE[@]}"
    expect_progress again
    kill_outright server2
    expect_progress again
    stop again
}

run_test "$@"
