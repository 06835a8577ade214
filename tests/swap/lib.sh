# shellcheck shell=bash
# Helpers for tests of remote swap. Source this after system/lib.sh.

SWAP_TESTS=$(dirname "$(realpath "${BASH_SOURCE[0]}")")

# start_server NAME PORT [FLAG]...
start_server() {
    start_ready "$1" fairverbs run --tenant "$1" -- fairverbs swap serve --listen ":$2" --size 256M "${@:3}"
}

# start_export NAME [FLAG]...: starts an export on the socket NAME, which the functions below then use.
start_export() {
    start_ready "$1" "${STOCK[@]}" fairverbs run --tenant "$1" -- \
        fairverbs swap export --not-for-swap --socket "$1" "${@:2}"
    SOCKET=$PWD/$1
}

# limit_link INTERFACE RATE: limits what the interface sends, with a queue that drops nothing.
limit_link() {
    tc qdisc replace dev "$1" root tbf rate "$2" burst 10kb limit 16mb
}

uri() {
    echo "nbd+unix:///${1-}?socket=$SOCKET"
}

# swap_status FILTER: applies a jq filter, which can use `application(NAME)`, to the export's status.
swap_status() {
    fairverbs swap status --socket "$SOCKET" --json >status.json || fail "there is no status"
    jq -r 'def application($name): .applications[] | select(.name == $name);'"$1" status.json
}

# PID[NAME] is an export's supervisor. This prints the id of the process that serves.
serving_pid() {
    swap_status .pid
}

swap_shows() {
    [[ $(swap_status "$1") == true ]]
}

expect_swap() {
    swap_shows "$1" || fail "it is not so that $1"
}

# make_data FILE MIB
make_data() {
    head -c "$2M" /dev/urandom >"$1"
}

# expect_data FILE [EXPORT]
expect_data() {
    nbdcopy "$(uri "${2-}")" - | cmp - "$1"
}

expect_no_data() {
    ! nbdcopy "$(uri)" null: 2>copy.log || fail "it was read"
    grep -q 'Input/output error' copy.log || fail "that is the wrong error"
}

# tamper_with SERVER ACTION [FILE]: reads or changes the memory of the test's own server. chunks.py lists the
# actions.
tamper_with() {
    : <"/proc/${PID[$1]}/mem" || skip "this user may not write to another process's memory"
    "$SWAP_TESTS/chunks.py" "${PID[$1]}" "${@:2}"
}

# nbd_fio EXPORT [FLAG]...
nbd_fio() {
    fio --name=job --ioengine=nbd --uri="$(uri "$1")" "${@:2}"
}
