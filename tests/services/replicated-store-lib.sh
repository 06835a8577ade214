# shellcheck shell=bash
# Starts the example in examples/replicated_store on loopback, for its tests and its benchmark.
source "$(dirname "${BASH_SOURCE[0]}")/../system/lib.sh"

start_replica() {
    local command=("store-$TRANSPORT")

    [[ $TRANSPORT == tcp ]] || command=(fairverbs run --tenant "replica$1" -- "${command[@]}")
    start_ready "replica$1" "${command[@]}" "$CHAIN" serve "$1"
}

# start_store rpc|tcp: sets TRANSPORT, CHAIN, and STORE, the start of a client's command line. RPC needs a daemon.
start_store() {
    local ports=()

    TRANSPORT=$1 STORE=("store-$1")
    [[ $1 == tcp ]] || STORE=(fairverbs run -- "${STORE[@]}")
    while ((${#ports[@]} < 3)); do
        mapfile -t ports < <({ free_port && free_port && free_port; } | sort -u)
    done
    CHAIN=127.0.0.1:${ports[0]},127.0.0.1:${ports[1]},127.0.0.1:${ports[2]}
    start_replica 0
    start_replica 1
    start_replica 2
    store create
}

store() {
    "${STORE[@]}" "$CHAIN" "$@"
}
