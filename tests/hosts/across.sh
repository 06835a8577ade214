# shellcheck shell=bash
# Runs programs that use tests/verbs/fixture with their near and far sides on different hosts.
# shellcheck source=../hosts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# run_across NEAR FAR COMMAND...: the command must succeed. Its output goes to program.log.
run_across() {
    on "$1" env "TEST_FAR_DIR=$HOSTS/$2" fairverbs run -- "${@:3}" >program.log 2>&1 ||
        fail "${*:3} ended with status $?: $(grep -B 6 -m 1 FAILED program.log)"
}

# link_counter HOST NAME
link_counter() {
    status_on "$1" ".ports[0].link.counters.$2"
}

# has_link_counted HOST NAME COUNT: whether the link's counter has reached COUNT.
has_link_counted() {
    (($(link_counter "$1" "$2") >= $3))
}

# expect_crossing NEAR FAR COMMAND...: like run_across, and the far host must receive packets meanwhile.
expect_crossing() {
    local before

    before=$(link_counter "$2" received_packets)
    run_across "$@"
    has_link_counted "$2" received_packets $((before + 1)) || fail "${*:3} sent $2 no packet"
}

# start_stream NEAR FAR: starts the process `stream`, which sends and checks traffic until it is killed.
start_stream() {
    start_ready stream on "$1" env "TEST_FAR_DIR=$HOSTS/$2" fairverbs run --tenant stream -- \
        system-stream fv0 100000
}

has_rounds() {
    expect_running stream
    (($(wc -l <stream.log) >= $1))
}

expect_stream_progress() {
    eventually has_rounds $(($(wc -l <stream.log) + 3))
}
