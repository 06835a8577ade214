#!/bin/bash
# Which software devices a daemon has: several, each with a name and limits of its own, or none.
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/inspect-lib.sh"

readonly SMALL=small,max-pd=8,max-mr=9,max-cq=10,max-qp=11,max-cqe=2000,max-qp-wr=1500,max-sge=6

# expect_described DEVICE PATTERN...
expect_described() {
    local line

    "${STOCK[@]}" fairverbs run -- ibv_devinfo -v -d "$1" >devinfo.log
    for line in "${@:2}"; do
        grep -qE "$line" devinfo.log || fail "ibv_devinfo shows no '$line' for $1"
    done
}

test_each_device_has_its_own_settings() { # labels: quick
    start_daemon --device fv0 --device "$SMALL,MTU=1024,vendor-id=0x02C9,part-id=4119" \
        --device slow,link-rate=10Gbit,isolation=window --link-rate 40Gbit
    expect_described fv0 'max_qp:\s+65535$' 'active_mtu:\s+4096'
    expect_described small 'max_qp:\s+11$' 'max_cqe:\s+2000$' 'active_mtu:\s+1024' \
        'vendor_id:\s+0x02c9$' 'vendor_part_id:\s+4119$'
    expect_equal ports "fv0 engine 40 small engine 40 slow window 10" \
        "$(status '.ports[] | .device, .isolation, .link_rate_bps / 1e9' | xargs)"
    fairverbs run -- system-limited small
}

test_a_key_overrides_a_profile_and_a_device_overrides_the_daemon() { # labels: quick
    printf '[daemon]\r\nLink-Delay = 2MS\r\n\r\n[device own]\r\nqp-message-rate = 5 k/s\r\nPROFILE = ConnectX6/1000\r\n' >model.conf
    start_daemon --config model.conf --device usual --device cached,qp-cache=8 --profile connectx6/100
    diff - <(status '.ports | sort_by(.device)[] | [.device, .link_rate_bps, .link_messages_per_s,
        .qp_messages_per_s, .link_delay_ns, .cached_qps] | map(tostring) | join(" ")') <<EXPECTED
cached 1000000000 1116000 124000 2000000 8
own 100000000 111600 5000 1500000 null
usual 1000000000 1116000 124000 2000000 null
EXPECTED
    expect_output 'link rate 1.00 Gb/s, message rate 1.12 M/s, QP message rate 124 k/s, delay 2.00 ms, QP cache 8' \
        fairverbs status
}

test_a_bad_model_gets_one_line() { # labels: quick
    local profile

    for profile in connectx5 connectx60 connectx6/ connectx6/0 connectx6/100001 connectx6/1/2 ''; do
        expect_refusal 2 "connectx6/N" fairverbsd --profile "$profile"
    done
    expect_refusal 2 "connectx6/N" fairverbs bench isolation --profile fast
    expect_refusal 2 "such as 1.5us" fairverbsd --link-delay 100
    expect_refusal 2 "requests a second" fairverbsd --device a,qp-message-rate=0
    expect_refusal 2 "number of QPs" fairverbsd --qp-cache 0
    expect_refusal 2 "profile is for a software device" fairverbsd --device none --profile connectx6
}

# A busy machine can only make a request slower.
test_a_modelled_port_delays_requests_while_its_engine_sleeps() {
    local engine

    start_daemon --link-delay 1ms --link-rate 1Gbit
    fairverbs run -- fairverbs bench load --events --duration 200ms --request write:16 --depth 1 --json >load.json
    jq -e '[.. | .messages_per_s? | numbers] | length > 0 and max <= 500' load.json >/dev/null ||
        fail "requests were faster than the round trip: $(cat load.json)"

    # Pieces leave every 20 us, so an engine that spins between them would not sleep at all.
    start_load bulk -- --request write:1M --depth 64
    engine=$(dirname "$(grep -lx fv-engine "/proc/${PID[daemon]}"/task/*/comm)")
    eventually sleeps_often "$engine"
}

# sleeps_often THREAD_FOLDER: whether the thread blocks over 1000 times in half a second.
sleeps_often() {
    local before after

    before=$(awk '/^voluntary_ctxt_switches/ { print $2 }' "$1/status")
    sleep 0.5
    after=$(awk '/^voluntary_ctxt_switches/ { print $2 }' "$1/status")
    ((after - before > 1000))
}

test_gate_works_on_the_smallest_device() { # labels: quick
    local mode

    for mode in window preempt; do
        start_daemon --isolation "$mode" \
            --device fv0,max-pd=8,max-cq=8,max-qp=8,max-cqe=1024,max-qp-wr=1024,mtu=256
        fairverbs run -- system-tenant checked 3
        stop daemon
    done
}

test_hardware_command_line_runs_as_typed() {
    start_daemon --device mlx5_0 --device mlx5_1,mtu=1024
    run_pair ib_write_bw -d mlx5_1 -i 1 -x 3 -F -n 100 --report_gbits
    grep -qE '^ *Mtu *: 1024' pair.log || fail "perftest did not find the MTU"
    grep -qE '^ *65536 +100 ' pair.log || fail "perftest gave no result"
}

test_bad_device_gets_one_line() { # labels: quick
    expect_refusal 2 "the keys are isolation, address, profile, link-rate, .*part-id" fairverbsd --device a,max-qps=9
    expect_refusal 2 "the keys are" fairverbsd --device a,
    expect_refusal 2 "max-qp a whole number from 8 to 65535" fairverbsd --device a,max-qp=65536
    expect_refusal 2 "max-qp a whole number" fairverbsd --device a,max-qp
    expect_refusal 2 "256, 512" fairverbsd --device a,mtu=1500
    expect_refusal 2 "such as 40Gbit" fairverbsd --device a,link-rate=fast
    expect_refusal 2 "give a name" fairverbsd --device ,mtu=256
    expect_refusal 2 "each device once" fairverbsd --device a,mtu=256 --device a
    expect_refusal 2 "none goes with no other" fairverbsd --device none --device a
    expect_refusal 2 "'none' is no device" fairverbsd --device none,mtu=256
    expect_refusal 2 "address is for a software device" fairverbsd --device none --address 127.0.0.1
    printf '[device none]\ntrust = dscp\n' >none.conf
    expect_refusal 2 "a traffic class is for a software device" fairverbsd --config none.conf
}

# Makes AS_USER run commands whose /sys/class and /dev are mocks in the folder `host`.
mock_host() {
    mkdir -p host/{class/infiniband,dev}
    touch host/dev/null
    unset FAIRVERBS_CM_DEVICE
    AS_USER=(unshare --map-root-user --mount sh -ec '
        mount --bind /dev/null host/dev/null
        mount --bind host/class /sys/class
        mount --no-mtab --rbind host/dev /dev
        exec "$@"' -)
    "${AS_USER[@]}" true || skip "there are no mount namespaces here"
}

add_real_device() {
    make_mlx5 host
    write_files host/dev infiniband/uverbs0=
}

run_on_host() {
    "${AS_USER[@]}" "${STOCK[@]}" fairverbs run -- "$@"
}

# expect_software NAMES: a program must find exactly these software devices, both in sysfs and by verbs.
expect_software() {
    expect_equal "devices in sysfs" "$1" "$(run_on_host ls /sys/class/infiniband | sed /mlx5_0/d | xargs)"
    expect_equal "verbs devices" "$1" "$(run_on_host ibv_devices | awk 'NR > 2 { print $1 }' | xargs)"
}

# expect_served NAMES [DAEMON_FLAG]...
expect_served() {
    start_daemon "${@:2}"
    expect_software "$1"
    stop daemon
}

test_real_device_displaces_fv0_unless_it_is_asked_for() {
    mock_host
    expect_served fv0
    add_real_device
    expect_served ""
    expect_served "" --isolation preempt --nic-rate 100Gbit
    expect_served soft0 --device soft0
    expect_served fv0 --link-rate 10Gbit
    expect_served fv0 --address "127.0.0.1:$(free_port)"
    echo '[device fv0]' >fv0.conf
    expect_served fv0 --config fv0.conf
}

stop_private_daemon() {
    kill "$(status .daemon_pid)"
    eventually test ! -e "$FAIRVERBS_DIR/socket"
}

test_private_daemon_has_fv0_if_it_is_named_or_nothing_else_can_be_opened() {
    mock_host
    add_real_device
    expect_software ""
    stop_private_daemon
    FAIRVERBS_CM_DEVICE=fv0 expect_software fv0
    stop_private_daemon
    "${AS_USER[@]}" fairverbs bench load -d fv0 --count 10 >load.log
    stop_private_daemon
    rm -r host/dev/infiniband
    expect_software fv0
    stop_private_daemon
}

test_real_device_that_comes_later_displaces_fv0_for_new_programs() {
    mock_host
    start_daemon
    start_tenant early -- checked
    add_real_device
    expect_software ""
    expect_progress early
    expect_equal "lines about it" 1 "$(grep -c 'a real device has appeared' daemon.log)"
    rm -r host/class/infiniband/mlx5_0
    expect_software ""
}

test_commands_work_beside_a_real_device_alone() { # labels: quick
    local port

    port=$(free_port)
    mock_host
    add_real_device
    start_daemon --metrics "127.0.0.1:$port"
    expect_output '^no ports' fairverbs status
    expect_equal ports '[]' "$(status '.ports | tojson')"
    expect_output '^mlx5_0/1 ' "${AS_USER[@]}" fairverbs top --count 1 --interval 100ms
    expect_output 'mlx5_0' "${AS_USER[@]}" fairverbs counters --count 1 --interval 100ms
    expect_output '^mlnx_qos -i made-up0' "${AS_USER[@]}" fairverbs qos --device mlx5_0 --trust dscp
    expect_output '^fairverbs_wire_sent_bytes_total\{device="mlx5_0"' \
        curl --silent --fail --noproxy '*' "http://127.0.0.1:$port/metrics"
    fairverbs account set a --min-rate 10Gbit
    expect_refusal 1 'sure of only 100' fairverbs account set b --min-rate 95Gbit
}

test_daemon_with_no_device_says_so() { # labels: quick
    local none='no software device; start it with --device fv0'

    mock_host
    start_daemon
    fairverbs qos --trust dscp >/dev/null
    stop daemon

    echo '[device none]' >none.conf
    start_daemon --config none.conf
    expect_software ""
    expect_refusal 1 "$none" "${AS_USER[@]}" fairverbs top --count 1
    expect_refusal 1 "$none" fairverbs capture --output none.pcap
    expect_refusal 1 'no software device; name a real one' fairverbs qos
    expect_refusal 125 "$none" fairverbs run --endpoint red -- true
    ! "${AS_USER[@]}" fairverbs doctor >doctor.log || fail "doctor found no problem"
    grep -q 'problem.*the daemon no software device' doctor.log || fail "doctor did not name it"
    ! run_on_host rping -s 2>rping.log || fail "rping found a device"
    printf '[account a]\nmin-rate = 1Gbit\n' >>none.conf
    signal HUP daemon
    eventually grep -q reloaded daemon.log
    printf '[account b]\nmin-rate = 1Gbit\n' >>none.conf
    signal HUP daemon
    eventually has_reloaded_twice
    fairverbs account set c --weight 2
    stop daemon

    start_daemon
    expect_output 'trust state: dscp' fairverbs qos
}

has_reloaded_twice() {
    (($(grep -c reloaded daemon.log) == 2))
}

run_test "$@"
