#!/bin/bash
# iproute2's `rdma`, which reads NETLINK_RDMA, and ibstat, which reads sysfs.
source "$(dirname "$0")/users-lib.sh"

PATH=$PATH:/usr/sbin
PREFIX=() RUN_FLAGS=()

tool() {
    "${PREFIX[@]}" "${STOCK[@]}" fairverbs run "${RUN_FLAGS[@]}" -- "$@"
}

# listed KIND FILTER: applies a jq filter to the objects of fv0. Some versions of `rdma` nest the list.
listed() {
    tool rdma --json resource show "$1" |
        jq -r "[.. | objects | select(.ifname == \"fv0\")] | $2"
}

# hold NAME COUNT [PREFIX]...
hold() {
    start_ready "$1" "${@:3}" fairverbs run --tenant "$1" -- system-netlink hold "$2"
}

test_devices_and_links_are_shown() { # labels: quick
    local guid

    start_daemon --device fv0 --device fv1
    guid=$(tool cat /sys/class/infiniband/fv1/node_guid)
    expect_output "^[0-9]+: fv1: node_type ca .*node_guid $guid " tool rdma dev
    expect_output '^[0-9]+: fv0: ' tool rdma dev
    expect_output 'MEM_WINDOW_TYPE_2B' tool rdma --details dev show fv0
    expect_output '^link fv0/1 state ACTIVE physical_state LINK_UP netdev lo' tool rdma link
    expect_output '^link fv1/1 ' tool rdma link show fv1/1
    expect_output '^netns ' tool rdma system
    ! tool rdma dev set fv0 name other 2>refusal || fail "the device was renamed"
    grep -q "not supported" refusal || fail "the refusal says: $(<refusal)"
}

test_link_is_down_for_a_tenant_with_that_fault() { # labels: quick
    start_daemon
    hold victim 0
    fairverbs fault port-down --tenant victim
    expect_output '^link fv0/1 state ACTIVE ' tool rdma link
    RUN_FLAGS=(--tenant victim)
    expect_output '^link fv0/1 state DOWN physical_state DISABLED ' tool rdma link
}

test_counters_are_shown() {
    start_daemon --link-rate 200Mbit
    start_tenant busy -- flood 1 65536
    expect_progress busy
    expect_output '^link fv0/1 .*requests [1-9]' tool rdma statistic show link fv0/1
}

test_socket_calls_behave_as_on_the_kernels_socket() { # labels: quick
    start_daemon
    fairverbs run -- system-netlink fv0
}

test_objects_are_listed() { # labels: quick
    local near far key

    start_daemon --device fv0 --device fv1
    hold holder 1
    read -r _ near _ _ far _ key <holder.log
    expect_output ' fv0: pd 2 cq 2 qp 3 cm_id 0 mr 3 ctx 2 srq 1 $' tool rdma resource
    expect_output ' fv1: pd 0 cq 0 qp 0 cm_id 0 mr 0 ctx 0 srq 0 $' tool rdma resource
    expect_output "^link fv0/1 lqpn $near rqpn ${far%,} type RC state RTS .* pid ${PID[holder]} comm system-netlink" \
        tool rdma resource show qp link fv0/1 lqpn "$near"
    expect_equal "QP states" "RESET RTS RTS" "$(listed qp 'map(.state) | sort | join(" ")')"
    expect_output " rkey $key .* pid ${PID[holder]} " tool rdma resource show mr
    expect_equal regions 3 "$(listed mr length)"
    expect_equal "the PDs' contexts" "$(listed ctx 'map(.ctxn)')" "$(listed pd 'map(.ctxn)')"
    expect_equal "the QPs' PDs" "$(listed pd 'map(.pdn)')" "$(listed qp 'map(.pdn) | unique')"
    expect_equal "the CQs' users" "2 4" "$(listed cq 'map(.users) | join(" ")')"
    expect_equal SRQs BASIC "$(listed srq '.[].type')"
    kill_outright holder
    eventually status_shows 'tenants | length == 0'
    expect_equal QPs 0 "$(listed qp length)"
}

test_long_lists_have_each_object_once() {
    start_daemon
    hold first 700
    hold second 300
    expect_equal QPs "1004 1004" "$(listed qp '"\(length) \(map(.lqpn) | unique | length)"')"
    expect_equal regions "1004 1004" "$(listed mr '"\(length) \(map([.pdn, .mrn]) | unique | length)"')"
}

has_cm_ids() {
    [[ $(listed cm_id 'map(.state) | sort | join(" ")') == "$1" ]]
}

test_rdma_cm_ids_are_listed() {
    export FAIRVERBS_CM_DEVICE=fv0
    start_daemon --link-rate 1Mbit
    start server "${STOCK[@]}" fairverbs run -- rping -s -a 127.0.0.1 -p 7471
    eventually has_cm_ids LISTEN
    expect_output "state LISTEN ps TCP pid ${PID[server]} comm rping src-addr 127.0.0.1:7471 " \
        tool rdma resource show cm_id
    start client "${STOCK[@]}" fairverbs run -- rping -c -a 127.0.0.1 -p 7471 -C 100000
    eventually has_cm_ids "CONNECT CONNECT LISTEN"
    expect_output ' fv0: .* cm_id 3 ' tool rdma resource
    expect_equal "another account's ids" 0 "$(FAIRVERBS_ACCOUNT=other listed cm_id length)"
}

test_users_see_only_their_own_objects() {
    start_shared_daemon --
    cp "$BUILD/tests/system-netlink" product/bin
    hold alices 1 exec_as "$ALICE"
    hold bobs 2 exec_as "$BOB"
    expect_equal "QPs for an operator" 7 "$(listed qp length)"
    PREFIX=(as "$ALICE")
    expect_output ' fv0: pd 2 cq 2 qp 3 cm_id 0 mr 3 ctx 2 srq 1 $' tool rdma resource
    expect_equal owners "${PID[alices]}" "$(listed qp 'map(.pid) | unique[]')"
    expect_equal "regions, and those with a key" "3 0" \
        "$(listed mr '"\(length) \(map(select(.rkey)) | length)"')"

    # A container sees only itself, under its own pids, whatever uid it takes.
    PREFIX=(unshare --pid --fork --kill-child --mount-proc setpriv --reuid "$ALICE")
    tool bash -ec 'read -r _ < <(system-netlink hold 0) && rdma resource show ctx' >inside
    expect_equal "contexts in the container" 2 "$(grep -cE ' pid [0-9]{1,2} comm system-netlink' inside)"
    expect_equal "all contexts" 2 "$(wc -l <inside)"
}

test_ibstat_shows_a_complete_adapter() { # labels: quick
    start_daemon
    expect_output '^\s+CA type: fairverbs$' tool ibstat fv0
    ! grep -E '^\s+[A-Z][A-Za-z ]+: *$' stdout || fail "those values are missing"
    grep -q 'State: Active' stdout || fail "the port is not active"
}

run_test "$@"
