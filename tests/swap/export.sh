#!/bin/bash
# An export as NBD clients and the commands see it.
source "$(dirname "$0")/../system/lib.sh"
source "$(dirname "$0")/lib.sh"

test_libnbds_tools_and_fio_work_on_dram() { # labels: programs
    start_daemon
    start_export export --backend dram --size 8M --export shop=4M
    expect_equal permissions "700 700" "$(stat -c %a export export.fvswap | xargs)"
    nbdinfo --list --json "$(uri)" >list.json
    jq -e '.exports | map([."export-name", ."export-size"]) == [["", 8388608], ["shop", 4194304]] and
           all(.can_flush and .can_trim and .can_multi_conn)' list.json
    make_data shared 8
    make_data shop 4
    nbdcopy --flush --connections 4 shared "$(uri)"
    nbdcopy shop "$(uri shop)"
    expect_data shared
    nbd_fio "" --rw=randwrite --bsrange=512-128k --iodepth=8 --verify=crc32c >fio.log
    expect_data shop shop
    ! nbdinfo "$(uri absent)" 2>/dev/null || fail "there is no such export"
    expect_output '^shop +4 MiB +4 MiB' fairverbs swap status --socket export
    stop export
    [[ ! -e export && ! -e export.fvswap ]] || fail "the sockets are left"
}

# An NBD client that requests eight reads, and disconnects while the first reply fills the socket and the
# others wait.
hang_up_on_the_export() {
    python3 - "$SOCKET" <<'PYTHON'
import socket, struct, sys, time
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1])
client.recv(18, socket.MSG_WAITALL)
client.sendall(struct.pack(">I8sII", 3, b"IHAVEOPT", 1, 0))
client.recv(10, socket.MSG_WAITALL)
client.sendall(b"".join(struct.pack(">IIQQI", 0x25609513, 0, i, 0, 1 << 20) for i in range(8)))
assert client.recv(16)
time.sleep(0.2)
PYTHON
}

test_a_client_that_hangs_up_loses_no_page() { # labels: quick
    start_daemon
    start_server server 9400
    start_export export --server 127.0.0.1:9400 --size 2M
    make_data data 2
    nbdcopy data "$(uri)"
    hang_up_on_the_export
    hang_up_on_the_export
    expect_data data
    stop export
    [[ ! -e $SOCKET ]] || fail "the socket was left behind"
}

# nbdkit answers a read past the end by itself, so the plugin never runs in the threads that abort.
hang_up_after_invalid_requests() {
    python3 - "$SOCKET" <<'PYTHON'
import socket, struct, sys
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1])
client.recv(18, socket.MSG_WAITALL)
client.sendall(struct.pack(">I8sII", 3, b"IHAVEOPT", 1, 0))
client.recv(10, socket.MSG_WAITALL)
client.settimeout(0.3)
try:
    for handle in range(100000):
        client.sendall(struct.pack(">IIQQI", 0x25609513, 0, handle, 1 << 40, 4096))
except TimeoutError:
    pass
PYTHON
}

test_the_export_ends_after_a_client_hangs_up_on_invalid_requests() { # labels: quick
    start_export export --backend dram --size 2M
    hang_up_after_invalid_requests
    stop export
    [[ ! -e $SOCKET ]] || fail "the socket was left behind"
}

test_the_export_ends_when_its_last_client_leaves_after_another_has_hung_up() { # labels: quick
    start_export export --backend dram --size 2M
    hang_up_on_the_export
    start_ready client python3 -c '
import socket, struct, sys, time
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1])
client.recv(18, socket.MSG_WAITALL)
client.sendall(struct.pack(">I8sII", 3, b"IHAVEOPT", 1, 0))
client.recv(10, socket.MSG_WAITALL)
print("ready", flush=True)
time.sleep(120)' "$SOCKET"
    signal TERM export
    eventually grep -q 'takes no more clients' export.log
    expect_running export
    kill_outright client
    finish export
    [[ ! -e $SOCKET ]] || fail "the socket was left behind"
}

test_sequential_faults_are_prefetched() { # labels: programs
    start_daemon
    start_server server 9400
    start_export export --server 127.0.0.1:9400 --size 8M
    nbd_fio "" --rw=randwrite --bs=4k --verify=crc32c >fio.log
    expect_swap 'application("").prefetch_bytes < 400000'
    nbd_fio "" --rw=write --bs=4k --verify=crc32c >fio.log
    expect_swap 'application("").prefetch_hit_bytes > 7000000'
    stop export
    stop server
}

write_files() {
    mkdir -p files
    printf '%s\r\n' ProcInfo AppsNum 3 MaxNameLength 16 ProcName 'shop report own' 'ProcThreadsNum # each' '2 1 0' \
        ProcCoresAllocation '0 1' 5 ProcWeights "$1 1 7" ProcLatencyCritical '1 0 0' >files/ProcConfig.txt
    printf '%s\n' SchedulerInfo SchedulerCores '0 0 0 999' SchedulerThreshold 0 SchedulerAutoMaintainTime 45 \
        SchedulerPolicyBoundary '-1 12 28 56' SchedulerCheckDuration 25 SchedulerPollTimes "$2" >files/SchedulerConfig.txt
}

is_pinned_to_core_0() {
    grep -qsx 'Cpus_allowed_list:.0' "/proc/$(serving_pid)"/task/*/status
}

test_remoteswaps_files_apply_live_or_not_at_all() { # labels: programs
    start_daemon
    start_export export --backend dram --size 4M --export own=4M,latency-critical
    expect_swap '.scheduler | .mode == "on-demand" and .threshold_ns == 300000'
    write_files 3 16
    fairverbs swap apply files --socket export >apply.log 2>&1
    grep -q 'lacks core 999' apply.log || fail "no warning"
    expect_swap '[.applications[] | [.name, .weight, .latency_critical, .cores]] ==
        [["", 1, false, []], ["own", 7, false, []], ["shop", 3, true, [0, 1]], ["report", 1, false, [5]]]'
    expect_swap '.scheduler | .threads > 0 and .boundaries == [12, 28, 56] and .adaptive_boundaries and
        .check_ns == 25e6 and .maintain_ns == 45e9 and .poll_times == 16'
    ! taskset -c 0 true || eventually is_pinned_to_core_0

    nbd_fio @1 --rw=write --size=1M >fio.log
    nbd_fio @5 --rw=write --size=2M >fio.log
    nbd_fio @2 --rw=write --size=3M >fio.log
    nbd_fio own@1 --rw=write --size=4M >fio.log
    expect_swap '[.applications[].store_bytes / 1048576] == [3, 4, 1, 2]'

    write_files 5 none
    expect_refusal 1 "files/SchedulerConfig.txt:13: SchedulerPollTimes .* not 'none'" \
        fairverbs swap apply --socket export files
    expect_swap 'application("shop").weight == 3'
    rm files/SchedulerConfig.txt
    (cd files && fairverbs swap apply --socket "$SOCKET" >/dev/null)
    expect_swap 'application("shop").weight == 5 and .scheduler.poll_times == 16'
    stop export
}

test_the_scheduler_starts_on_demand_and_divides_a_full_link() { # labels: programs serial
    local name before

    start_daemon --link-rate 200Mbit
    start_server server 9400
    start_export export --server 127.0.0.1:9400 --export heavy=2M,weight=3 --export light=2M
    make_data data 2
    for name in heavy light; do
        nbdcopy data "$(uri $name)"
    done
    eventually swap_shows '.scheduler.threads == 0'
    for name in heavy light; do
        start $name fio --thread --name=job --ioengine=nbd --uri="$(uri $name)" --rw=randread --bs=64k --iodepth=16 \
            --time_based --runtime=120
    done
    eventually swap_shows '.scheduler.threads > 0 and all(.applications[]; .demand_bytes > 2e6)'
    before=$(jq -c '[.applications[].demand_bytes]' status.json)
    eventually swap_shows "[.applications[].demand_bytes] | add > ($before | add) + 4e7"
    expect_swap "[.applications[].demand_bytes] | (.[0] - ${before}[0]) / (.[1] - ${before}[1]) | . > 2.5 and . < 3.5"
    kill_outright heavy
    kill_outright light
    eventually swap_shows '.scheduler.threads == 0'
}

test_a_refusal_names_its_cause() {
    local export=("${STOCK[@]}" fairverbs swap export --socket nbd --size 1M)

    start_daemon
    expect_refusal 2 'a --server for each replica' "${export[@]}" --server 127.0.0.1:1 --replicas 2
    expect_refusal 2 'each server once' "${export[@]}" --server 127.0.0.1:1 --server localhost:1
    expect_refusal 2 'at most 2048G' "${export[@]}" --export big=2048G
    expect_refusal 2 'is a time' "${export[@]}" --backend dram --threshold 1Gbit
    expect_refusal 2 'both --listen and --size' fairverbs swap serve --size 1G
    expect_refusal 1 'no memory server listens' "${export[@]}" --not-for-swap --server 127.0.0.1:1
    expect_refusal 1 'cannot reach an export' fairverbs swap status --socket nbd
    expect_refusal 1 'neither ProcConfig.txt nor' fairverbs swap apply
    expect_refusal 1 'no NBD device' fairverbs swap detach /dev/null
    echo precious >nbd
    expect_refusal 1 'is in use' "${export[@]}" --backend dram
    rm nbd

    start_export nbd --backend dram --size 1M
    expect_refusal 1 'is in use' "${export[@]}" --backend dram
    expect_refusal 1 'started with --not-for-swap' fairverbs swap attach --socket nbd
    expect_refusal 1 'nothing is attached' fairverbs swap detach --socket nbd
    kill_outright nbd
    start_export nbd --backend dram --size 1M
}

test_a_user_who_cannot_lock_memory_is_refused() { # labels: quick
    become_ordinary_user
    # With the sanitizers' library preloaded, nbdkit hangs after any error that has an errno.
    is_sanitized || expect_refusal 1 'I/O flusher.*--not-for-swap' "${AS_USER[@]}" \
        fairverbs swap export --backend dram --socket nbd --size 1M
    expect_refusal 1 'for-swap: .*I/O flusher' "${AS_USER[@]}" fairverbsd --for-swap yes
}

test_the_benchmark_measures() { # labels: programs
    ! is_sanitized || skip "it starts nbdkit without the sanitizers' library"
    fairverbs bench swap --only latency-critical --repeat 1 --json >report.json 2>bench.log || (($? == 1))
    jq -e '.rows | length == 2 and all(.ratio > 0 and .verdict != "failed")' report.json
}

run_test "$@"
