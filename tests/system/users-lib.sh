# shellcheck shell=bash
# Helpers for tests in which several users share one daemon. These tests need root.
# shellcheck source=policy-lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/policy-lib.sh"

# shellcheck disable=SC2034 # The tests use them.
readonly OWNER=61000 ALICE=61001 BOB=61002
DAEMON_PREFIX=()

# as UID COMMAND...
as() {
    setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"
}

# Like `as`, but replaces the shell. Use it with `start`, so that PID has the command's own id.
exec_as() {
    exec setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"
}

# start_shared_daemon [PRLIMIT_FLAG]... -- [DAEMON_FLAG]...: starts the daemon as OWNER, from a copy of the
# product that every user can run. DAEMON_PREFIX goes before the command line.
start_shared_daemon() {
    local limits=()

    [[ $(</proc/self/uid_map) =~ \ 4294967295$ && $EUID == 0 ]] || skip "it takes root to be several users"
    while [[ $1 != -- ]]; do
        limits+=("$1")
        shift
    done
    mkdir product
    cp -a "$BUILD"/{bin,lib} product
    cp "$BUILD"/tests/system-{rival,tenant} product/bin
    PATH=$PWD/product/bin:$PATH
    chmod 755 .
    install -d -m 755 -o "$OWNER" "$FAIRVERBS_DIR"
    start_ready daemon "${DAEMON_PREFIX[@]}" setpriv --reuid "$OWNER" --regid "$OWNER" --clear-groups \
        prlimit "${limits[@]}" fairverbsd "${@:2}"
}

# start_flood UID TENANT
start_flood() {
    start_ready "$2" exec_as "$1" fairverbs run --tenant "$2" -- system-tenant flood 1 65536
}

# expect_no_packets TENANT PREFIX...: a capture that runs behind that command prefix must get no packet of the
# tenant, although the tenant is busy.
expect_no_packets() {
    "${@:2}" fairverbs capture --tenant "$1" --duration 300ms --count 5 2>capture.log >/dev/null
    grep -q "wrote 0 packets" capture.log || fail "'$1' was captured"
    expect_progress "$1"
}

# expect_packets TENANT PREFIX...
expect_packets() {
    "${@:2}" fairverbs capture --tenant "$1" --duration "${PATIENCE_S}s" --count 5 2>capture.log >/dev/null
    grep -q "wrote 5 packets" capture.log || fail "'$1' was not captured"
}
