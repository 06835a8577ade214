#!/bin/bash
# Exports and servers refuse peers that lack the secret, and a server can neither read nor change an export's
# pages.
source "$(dirname "$0")/../system/lib.sh"
source "$(dirname "$0")/lib.sh"

readonly SYSTEM_SECRET=/etc/fairverbs.secret
readonly EXPORT=(fairverbs swap export --not-for-swap --size 2M)

# Sets AS_OTHER_USER to a command prefix for a second user, and OURS and THEIRS to the two users' default
# secrets. Without root, the second user differs only in the configuration folder.
start_daemon_for_two_users() {
    become_ordinary_user
    chmod 755 .
    install -d -m 755 "$FAIRVERBS_DIR"
    AS_OTHER_USER=("${AS_USER[@]}" env "XDG_CONFIG_HOME=$PWD/other")
    AS_USER=()
    ! "${AS_OTHER_USER[@]}" test -r "$SYSTEM_SECRET" || skip "this user has the system's secret"
    OURS=$XDG_CONFIG_HOME/fairverbs/secret THEIRS=$PWD/other/fairverbs/secret
    [[ ! -r $SYSTEM_SECRET ]] || OURS=$SYSTEM_SECRET
    start_daemon
}

has_reached_the_other_server() {
    swap_shows '.servers[0].up' || grep -q 'not ours' export.log
}

test_another_users_server_on_the_same_port_gets_no_page() {
    start_daemon_for_two_users
    start_server first 9401
    start_server second 9402
    start_export export --server 127.0.0.1:9401 --server 127.0.0.1:9402 --replicas 2 --size 2M
    make_data data 2
    nbdcopy data "$(uri)"
    stop first
    eventually swap_shows '.servers[0].up | not'

    start_ready other "${AS_OTHER_USER[@]}" fairverbs run -- fairverbs swap serve --listen :9401 --size 8M
    eventually has_reached_the_other_server
    nbdcopy data "$(uri)"
    expect_swap '(.servers[0].up | not) and .rebuilt_bytes == 0 and .degraded_bytes == 2097152'
    ! grep -q 'memfd:fairverbs ' "/proc/${PID[other]}/maps" || fail "the other user has granted memory"
    grep -qF "copy $OURS over" export.log || fail "the export's log names no file"
    grep -qF "copy $THEIRS over" other.log || fail "the server's log names no file"
    expect_output "9401 is down: its secret is not ours.* copy $OURS over" fairverbs swap status --socket export

    stop other
    start_server first 9401
    eventually swap_shows '.servers[0].up and .servers[0].problem == null and .degraded_bytes == 0'
    stop second
    expect_data data
    expect_equal "lines about the other user" 1 "$(grep -c 'not ours' export.log)"
    stop export
}

test_another_users_export_is_refused_until_it_has_the_secret() { # labels: quick
    start_daemon_for_two_users
    start_server server 9400
    expect_refusal 1 "secret is not ours.* copy $THEIRS over" \
        "${STOCK[@]}" "${AS_OTHER_USER[@]}" "${EXPORT[@]}" --socket nbd --server 127.0.0.1:9400
    grep -q "refused an export at 127.0.0.1: .* copy $OURS over" server.log || fail "the log names no file"
    ! grep -q 'memfd:fairverbs ' "/proc/${PID[server]}/maps" || fail "the other user has got memory"
    cp "$OURS" "$THEIRS"
    start_ready export "${STOCK[@]}" "${AS_OTHER_USER[@]}" "${EXPORT[@]}" --socket nbd --server 127.0.0.1:9400
}

test_a_server_that_accepts_without_a_proof_is_left() { # labels: quick
    start_daemon
    start_ready impostor fairverbs run -- swap-impostor 9400
    expect_refusal 1 'secret is not ours' "${STOCK[@]}" "${EXPORT[@]}" --socket nbd --server 127.0.0.1:9400
    finish impostor
}

test_a_secret_file_takes_the_place_of_the_site_secret() {
    local export=("${STOCK[@]}" "${EXPORT[@]}" --socket nbd --server)

    start_daemon
    printf 'sesame\n' >secret
    printf 'sesame\r\n' >same
    printf 'barley\n' >wrong
    start_server own 9400 --secret-file secret
    start_server usual 9401
    expect_refusal 1 'secret is not ours' "${export[@]}" 127.0.0.1:9400
    expect_refusal 1 'copy wrong over' "${export[@]}" 127.0.0.1:9400 --secret-file wrong
    expect_refusal 1 'copy secret over' "${export[@]}" 127.0.0.1:9401 --secret-file secret
    expect_refusal 1 'cannot read the secret absent' "${export[@]}" 127.0.0.1:9400 --secret-file absent
    expect_refusal 1 'cannot read the secret absent' fairverbs swap serve --listen :9402 --size 1M --secret-file absent
    expect_refusal 2 'give a value' fairverbs swap serve --listen :9402 --size 1M --secret-file ''
    start_export export --server 127.0.0.1:9400 --size 1M --secret-file same
}

count_distinct_pages() {
    cat "$@" | od -An -v -tx8 -w4096 | sort -u | wc -l
}

test_a_server_sees_no_plaintext_and_no_two_pages_alike() { # labels: programs
    local server

    start_daemon
    start_server first 9401
    start_server second 9402
    start_export export --server 127.0.0.1:9401 --server 127.0.0.1:9402 --replicas 2 --size 1M
    printf 'a private text.\n%.0s' {1..65536} >data
    nbdcopy data "$(uri)"
    tamper_with first save once
    nbdcopy data "$(uri)"
    tamper_with first save twice
    ! grep -qa private once twice || fail "the server has plaintext"
    expect_equal "distinct pages" 512 "$(count_distinct_pages once twice)"

    # Partial writes and rebuilt copies must be encrypted too.
    nbd_fio "" --rw=write:3072 --bs=1k --buffer_pattern='"private!"' >fio.log
    nbdcopy "$(uri)" data
    stop second
    start_server second 9402
    eventually swap_shows '.rebuilt_bytes >= 1048576 and .degraded_bytes == 0'
    for server in first second; do
        tamper_with $server save chunks
        ! grep -qa private chunks || fail "the $server server has plaintext"
    done
    stop first
    expect_data data
    grep -qE '^Max core file size +0 +0 ' "/proc/$(serving_pid)/limits" || fail "a core file could store the key"
    stop export
}

test_a_changed_moved_or_replayed_page_is_an_error() {
    local action

    start_daemon
    start_server server 9400
    start_export export --server 127.0.0.1:9400 --size 1M
    make_data data 1
    nbdcopy data "$(uri)"
    tamper_with server save older
    make_data data 1
    nbdcopy data "$(uri)"
    tamper_with server save latest
    for action in forge rotate restore; do
        tamper_with server $action older
        expect_no_data
        tamper_with server restore latest
        expect_data data
    done
    stop export
}

test_a_replica_takes_the_place_of_a_replayed_page() {
    start_daemon
    start_server first 9401
    start_server second 9402
    start_export export --server 127.0.0.1:9401 --server 127.0.0.1:9402 --replicas 2 --size 1M
    make_data data 1
    nbdcopy data "$(uri)"
    tamper_with first save older
    make_data data 1
    nbdcopy data "$(uri)"
    tamper_with first restore older
    expect_data data
    eventually swap_shows '.bad_checksums > 0 and .rebuilt_bytes == .bad_checksums * 4096 and .degraded_bytes == 0'
    stop export
}

run_test "$@"
