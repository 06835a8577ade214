#!/bin/bash
# An export loses no page when its process, its supervisor or its daemon is killed.
source "$(dirname "$0")/../system/lib.sh"
source "$(dirname "$0")/lib.sh"

readonly ONE=(--server 127.0.0.1:9400 --size 4M)
readonly EXPORT=(fairverbs run -- fairverbs swap export --not-for-swap --socket export)

# has_restarted COUNT
has_restarted() {
    fairverbs swap status --socket "$SOCKET" --json 2>/dev/null |
        jq -e ".restarts == $1 and all(.servers[]; .up)" >/dev/null
}

fill() {
    make_data data 4
    nbdcopy data "$(uri)"
}

start_and_fill() {
    start_daemon
    start_server server 9400 "$@"
    start_export export "${ONE[@]}"
    fill
}

# kill_both NAME: kills the supervisor, and waits for the death of the process that serves.
kill_both() {
    local pid

    pid=$(serving_pid)
    kill_outright "$1"
    shortly has_ended "$pid"
}

has_state() {
    awk -v id="$1" '$2 == id { found = 1 } END { exit !found }' /proc/sysvipc/shm
}

test_the_supervisor_restarts_a_killed_export_with_its_pages_and_settings() { # labels: quick
    local id

    start_and_fill
    printf '%s\n' ProcInfo AppsNum 1 ProcName shop ProcWeights 3 >ProcConfig.txt
    fairverbs swap apply --socket export >/dev/null
    rm ProcConfig.txt
    printf '%s\n' SchedulerInfo SchedulerPollTimes 16 >SchedulerConfig.txt
    fairverbs swap apply --socket export >/dev/null
    kill -KILL "$(serving_pid)"
    eventually has_restarted 1
    expect_data data
    expect_swap 'application("shop").weight == 3 and .scheduler.poll_times == 16 and .servers[0].granted_bytes == 4194304'
    id=$(swap_status .state_id)
    stop export
    [[ ! -L export.fvstate ]] || fail "the link is left"
    ! has_state "$id" || fail "the state is left"
}

# labels: long

test_the_same_command_resumes_and_no_other_gets_the_chunks() {
    start_and_fill --size 4M
    kill_both export
    expect_refusal 1 'another --size.*--start-empty' "${STOCK[@]}" "${EXPORT[@]}" --server 127.0.0.1:9400 --size 8M
    expect_refusal 1 'another list of --server' "${STOCK[@]}" "${EXPORT[@]}" --server 127.0.0.1:9401 --size 4M
    start_export other "${ONE[@]}" --start-empty
    ! nbdcopy data "$(uri)" 2>copy.log || fail "another export got the space"
    stop other
    start_export export "${ONE[@]}"
    expect_data data
    fill
    expect_data data
    stop export
}

# The write has invalidated the server's copy, so the journal has the page's only contents.
test_an_interrupted_write_outlasts_a_long_absence_of_the_server() { # labels: long idle
    start_and_fill
    head -c 4K /dev/urandom >page
    fairverbs fault port-down --tenant export >/dev/null
    start writer nbdcopy page "$(uri)"
    signal STOP server
    eventually swap_shows '.servers[0].up | not'
    kill_both export
    eventually status_shows '[tenant("export")] == []'
    start_export export "${ONE[@]}" --patience 100ms
    sleep 1 # Ten times the patience.
    signal CONT server
    eventually has_restarted 1
    nbdcopy "$(uri)" found || fail "the page is lost"
    cmp -s found data || cmp found <(cat page <(tail -c +4097 data))
    stop export
}

# systemd's watchdog takes reports only from the process that WATCHDOG_PID names, if it is set.
test_a_supervised_process_may_report_to_the_watchdog() {
    start_daemon
    start_server server 9400
    WATCHDOG_PID=1 WATCHDOG_USEC=30000000 start_export export "${ONE[@]}"
    expect_equal "its variables" WATCHDOG_USEC=30000000 "$(tr '\0' '\n' <"/proc/$(serving_pid)/environ" | grep ^WATCHDOG_)"
    stop export
}

test_a_successor_that_starts_empty_frees_the_chunks() {
    start_and_fill --size 4M
    kill_both export
    start_export export --server 127.0.0.1:9400 --size 2M --start-empty
    nbdcopy "$(uri)" - | cmp - <(head -c 2M /dev/zero)
    make_data data 2
    nbdcopy data "$(uri)"
    expect_data data
    stop export
}

test_a_successor_starts_while_a_server_is_down() {
    start_daemon
    start_server first 9401
    start_server second 9402
    start_export export --server 127.0.0.1:9401 --server 127.0.0.1:9402 --replicas 2 --size 4M
    fill
    kill_both export
    kill_outright first
    start_export export --server 127.0.0.1:9401 --server 127.0.0.1:9402 --replicas 2 --size 4M
    expect_data data
    start_server first 9401
    eventually swap_shows '.servers[0].up and .rebuilt_bytes == 4194304 and .degraded_bytes == 0'
    stop second
    expect_data data
    stop export
}

test_the_export_and_its_server_outlive_their_daemon() {
    local round

    start_and_fill
    for round in 1 2; do
        if ((round == 1)); then kill_outright daemon; else stop daemon; fi
        eventually grep -q 'waits for its device' server.log
        : >server.log
        start_daemon
        eventually has_restarted "$round"
        expect_data data
        fill
    done
    expect_swap '.lost_bytes + .bad_checksums + .failed_requests == 0'
    stop export
    stop server
}

test_both_can_be_stopped_while_the_daemon_is_down() {
    start_and_fill
    kill_outright daemon
    eventually grep -q 'waits for its device' server.log
    eventually grep -q 'starting it again' export.log
    stop server
    signal TERM export
    finish export 1
    grep -q 'the pages are kept' export.log || fail "the log does not say so"

    # The server's pages are gone, and the successor must not invent them.
    start_daemon
    start_server server 9400
    start_export export "${ONE[@]}"
    expect_no_data
    stop export
}

test_a_state_is_freed_once_its_link_is_deleted() {
    local id

    start_export export --backend dram --size 4M
    fill
    id=$(swap_status .state_id)
    kill_both export
    start_export export --backend dram --size 4M
    expect_data data
    kill_both export
    rm export.fvstate
    ln -s 2147483647 other.fvstate # As a reboot leaves it.
    start_export other --backend dram --size 1M
    ! has_state "$id" || fail "the state is left"
    stop other
}

test_a_state_of_another_format_is_refused() {
    start_export export --backend dram --size 4M
    kill_both export
    python3 - "$(readlink export.fvstate)" <<'PYTHON'
import ctypes, sys
shmat = ctypes.CDLL(None).shmat
shmat.restype = ctypes.c_void_p
ctypes.c_uint32.from_address(shmat(int(sys.argv[1]), None, 0) + 8).value = 99
PYTHON
    expect_refusal 1 'format 99.*--start-empty' "${STOCK[@]}" "${EXPORT[@]}" --backend dram --size 4M
    start_export export --backend dram --size 4M --start-empty
    stop export
}

# The client is the kernel after a timeout. It closes a connection whose write is still waiting, and sends newer
# data on another. Stopping the export keeps the old write in the socket until after the connection is closed.
test_a_write_that_the_kernel_has_withdrawn_does_not_land() {
    start_export export --backend dram --size 4M
    fill
    python3 - "$SOCKET" "$(serving_pid)" <<'PYTHON'
import os, signal, socket, struct, sys, time
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1])
client.recv(18, socket.MSG_WAITALL)
client.sendall(struct.pack(">I8sII", 3, b"IHAVEOPT", 1, 5) + b"@cpus")
client.recv(10, socket.MSG_WAITALL)
pid = int(sys.argv[2])
os.kill(pid, signal.SIGSTOP)
while any(") T " not in open(f"/proc/{pid}/task/{each}/stat").read() for each in os.listdir(f"/proc/{pid}/task")):
    time.sleep(0.01)
client.sendall(struct.pack(">IIQQI", 0x25609513, 1, 1, 0, 4096) + bytes(4096))
client.sendall(struct.pack(">IIQQI", 0x25609513, 4, 2, 8192, 4096))
client.shutdown(socket.SHUT_WR)
os.kill(pid, signal.SIGCONT)
client.recv(32, socket.MSG_WAITALL)
PYTHON
    expect_data data
}

# The kernel's connection can be replaced only once the export has let go of it.
test_a_read_that_the_kernel_has_withdrawn_stops_waiting_for_its_server() {
    start_daemon
    start_server server 9400
    start_export export "${ONE[@]}" --patience 3600s
    fill
    kill_outright server
    eventually swap_shows '.servers[0].up == false'
    timeout "$PATIENCE_S" python3 - "$SOCKET" <<'PYTHON' || fail "the read has held the connection"
import socket, struct, sys
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1])
client.recv(18, socket.MSG_WAITALL)
client.sendall(struct.pack(">I8sII", 3, b"IHAVEOPT", 1, 5) + b"@cpus")
client.recv(10, socket.MSG_WAITALL)
client.sendall(struct.pack(">IIQQI", 0x25609513, 0, 1, 0, 4096))
client.shutdown(socket.SHUT_WR)
while client.recv(4096):
    pass
PYTHON
    expect_swap '.failed_requests == 0'
}

test_seeded_kills_lose_nothing() {
    local i

    start_daemon
    for i in 1 2 3; do
        start_server "server$i" "940$i"
    done
    swap-crash 1 60 1
    fairverbs run -- swap-crash 2 60 1 127.0.0.1:9401
    fairverbs run -- swap-crash 3 60 2 127.0.0.1:940{1,2,3}
}

# On a slow port, a killed process's WRITEs are still on their way when its successor starts.
test_seeded_kills_lose_nothing_on_a_slow_port_with_breaks() { # labels: extended
    local i

    start_daemon --link-rate 100Mbit
    for i in 1 2 3; do
        start_server "server$i" "940$i"
    done
    start crash fairverbs run -- swap-crash 4 300 2 127.0.0.1:940{1,2,3}
    RANDOM=4
    until has_ended "${PID[crash]}"; do
        fairverbs fault break --tenant "server$((RANDOM % 3 + 1))" >/dev/null 2>&1 || true
        sleep 0.3
    done
    finish crash
    cat crash.log
}

run_test "$@"
