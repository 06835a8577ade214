#!/bin/bash
# Every perftest program on each transport, with each of the flags that perftest accepts there.
# labels: programs
source "$(dirname "$0")/lib.sh"

readonly ITERATIONS=20

# accepted_flags PROGRAM TRANSPORT: prints one set of flags on each line.
accepted_flags() {
    echo
    [[ $1 == *atomic* ]] || echo -a
    [[ $1 == *_lat ]] || printf '%s\n' -b '-q 8'
    [[ $1 == *write* ]] || printf '%s\n' -e
    [[ $1 != *send* || $2 == XRC ]] || echo --use-srq
    [[ $2 == UC || $2 == XRC ]] || echo -R
}

# run_perftest ON|OFF PROGRAM [FLAG]...: the first argument is what perftest must report about its use of
# ibv_wr_*.
run_perftest() {
    local command=("$2" -F -n "$ITERATIONS" "${@:3}") log=pair.log

    echo "${command[*]}"
    if [[ ${*:3} == *-R* ]]; then
        log=client.log
        serve_and_call "${command[@]}" -- "${command[@]:1}" 127.0.0.1
    else
        run_pair "${command[@]}" -x 1
    fi
    grep -qE "^ *ibv_wr\* API *: $1" "$log" || fail "ibv_wr_* is not $1"
    grep -qE "^ *[0-9]+ +[0-9]+ +[0-9a-z.-]+ " "$log" || fail "there is no result"
}

# run_matrix ON|OFF TRANSPORT VERB...
run_matrix() {
    local verb program flags device=fv0

    ! is_sanitized || skip "the other conformance tests show the sanitizers the same verbs"
    # perftest uses ibv_wr_* and inline data only on adapters that it knows, such as this one.
    [[ $1 == OFF ]] || device+=,part-id=4119
    become_ordinary_user
    start_cm_daemon --device "$device"
    cp "$BUILD/tests/fast-clock.so" .
    STOCK=(env "LD_PRELOAD=$PWD/fast-clock.so")
    for verb in "${@:3}"; do
        for program in "ib_$verb"_{bw,lat}; do
            while read -ra flags; do
                run_perftest "$1" "$program" -c "$2" "${flags[@]}"
            done < <(accepted_flags "$program" "$2")
        done
    done
}

test_rc_by_post_send() {
    run_matrix OFF RC send write read atomic
}

test_rc_by_builders() {
    run_matrix ON RC send write read atomic
}

test_xrc_by_post_send() {
    run_matrix OFF XRC send write read atomic
}

test_xrc_by_builders() {
    run_matrix ON XRC send write read atomic
}

test_uc_by_post_send() {
    run_matrix OFF UC send write
}

test_uc_by_builders() {
    run_matrix ON UC send write
}

test_ud_by_post_send() {
    run_matrix OFF UD send
}

test_ud_by_builders() {
    run_matrix ON UD send
}

has_two_results() {
    (($(grep -cE '^ *65536 +[0-9]+ ' "$1.log") == 2))
}

test_two_devices_at_once() {
    local port device command=(./multi-devices --devices "fv0,fv1" --cmd "ib_write_bw -F -n $ITERATIONS")

    # The script's ports are fixed, and another test may be using them.
    port=$(free_port)
    sed "s/^BASE_TCP_PORT=.*/BASE_TCP_PORT=$port/" "$(type -P run_perftest_multi_devices)" >multi-devices
    chmod +x multi-devices
    start_daemon --device fv0 --device fv1
    start server "${STOCK[@]}" fairverbs run -- "${command[@]}"
    eventually is_listening server "$port"
    eventually is_listening server $((port + 1))
    start client "${STOCK[@]}" fairverbs run -- "${command[@]}" --remote 127.0.0.1
    # The script waits only for its last device.
    eventually has_two_results client
    eventually has_two_results server
    finish client
    finish server
    for device in fv0 fv1; do
        grep -qE "Device +: $device" client.log || fail "$device was not used"
    done
}

test_sixteen_thousand_qps_connect_by_rdma_cm() { # labels: extended serial
    start_cm_daemon
    run_perftest OFF ib_write_bw -R -q 16384 -s 64
}

run_test "$@"
