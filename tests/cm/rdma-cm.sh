#!/bin/bash
# rdma_cm under the stock librdmacm. Each daemon has a port space of its own, so ports may be fixed.
source "$(dirname "$0")/../system/lib.sh"
source "$(dirname "$0")/lib.sh"

test_addresses() {
    start_cm_daemon
    "${RUN[@]}" cm-addresses fv0
}

test_connections() {
    start_cm_daemon
    "${RUN[@]}" cm-connections fv0
}

test_connections_behind_the_gate() { # labels: quick
    start_cm_daemon --isolation preempt
    "${RUN[@]}" cm-connections fv0 1 'parameters_*'
}

test_nothing_connects_over_a_port_that_is_down() { # labels: idle
    start_cm_daemon
    fairverbs run -- cm-port-down fv0
}

test_malformed_commands() {
    start_cm_daemon
    fairverbs run -- cm-malformed fv0
}

test_device_is_the_first_or_the_chosen_one() { # labels: quick
    start_daemon --device soft0 --device soft1
    [[ -e /dev/infiniband/rdma_cm ]] || "${RUN[@]}" cm-addresses soft0 1 'every_*'
    FAIRVERBS_CM_DEVICE=soft1 "${RUN[@]}" cm-addresses soft1 1 'every_*'
    ! FAIRVERBS_CM_DEVICE=soft2 "${STOCK[@]}" fairverbs run -- rping -s 2>rping.log ||
        fail "an unknown device was taken"
    grep -q "FAIRVERBS_CM_DEVICE is 'soft2'" rping.log || fail "it did not say why"
}

test_waiting_program_outlives_the_daemon() { # labels: quick
    start_cm_daemon
    start server "${STOCK[@]}" fairverbs run -- rping -s -P -a 127.0.0.1
    eventually has_been_served rping -c -C 1 -a 127.0.0.1
    kill_outright daemon
    finish server any
    grep -q "rdma_get_cm_event: Input/output error" server.log || fail "it was not told"
}

test_rping_as_an_ordinary_user() { # labels: quick
    become_ordinary_user
    start_cm_daemon
    serve_and_call rping -s -V -C 20 -S 4000 -- -c -V -C 20 -S 4000 -a 127.0.0.1
}

test_ucmatose() { # labels: quick
    start_cm_daemon
    serve_and_call ucmatose -c 8 -m -- -c 8 -m -t 32 -a 18 -s 127.0.0.1
}

test_udaddy() { # labels: quick
    start_cm_daemon
    serve_and_call udaddy -- -s 127.0.0.1
}

test_perftest() {
    start_cm_daemon
    serve_and_call ib_write_bw -R -F -n 100 -- -R -F -n 100 127.0.0.1
    serve_and_call ib_send_lat -R -F -n 100 -- -R -F -n 100 127.0.0.1
    serve_and_call ib_send_lat -R -F -n 100 -c UD -- -R -F -n 100 -c UD 127.0.0.1
}

test_libfabric() { # labels: programs
    local port type test

    start_cm_daemon
    for type in msg rdm; do
        test=(fi_pingpong -p verbs -e "$type" -c -I 20 -S 4096)
        while port=$((10000 + SRANDOM % 20000)) && is_port_used "$port"; do :; done
        start server "${STOCK[@]}" "${RUN[@]}" "${test[@]}" -B "$port"
        eventually is_listening server "$port"
        start client "${STOCK[@]}" "${RUN[@]}" "${test[@]}" -P "$port" 127.0.0.1
        finish client
        finish server
    done
}

# fio allows no RNR retry, so the server's queue is deep enough to post every receive at the start.
test_fio_with_checked_data() { # labels: programs
    local job=(--thread --name=job --ioengine=rdma --port=7000 --bs=16k --size=1m
        --verify=crc32c --verify_state_save=0)

    start_cm_daemon
    serve_and_call fio "${job[@]}" --rw=read --iodepth=64 -- \
        "${job[@]}" --rw=write --iodepth=4 --do_verify=0 --hostname=127.0.0.1 --verb=send
    grep -q 'READ:.*io=1024KiB' server.log || fail "the server did not read it all"
}

run_test "$@"
