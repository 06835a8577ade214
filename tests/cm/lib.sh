# shellcheck shell=bash
# Runs a server and its client over rdma_cm. Source this after system/lib.sh.
readonly RUN=(fairverbs run --require-traffic --)
# The messages that the stock programs print when no server listens.
readonly REFUSED='REJECTED, error:? 8|UNREACHABLE, error: 1|CM event bl blka 8|is RDMA_CM_EVENT_REJ'
# Command prefixes that put the client and the server on other hosts.
AT_CLIENT=() AT_SERVER=()

start_cm_daemon() {
    start_daemon "$@"
    export FAIRVERBS_CM_DEVICE=fv0 # The host may have real devices.
}

# has_been_served COMMAND...: runs a client, and returns false if the server does not listen yet. Connecting
# is the only way to find that out.
has_been_served() {
    local status=0

    timeout -s KILL "$PATIENCE_S" "${AT_CLIENT[@]}" "${STOCK[@]}" "${AS_USER[@]}" "${RUN[@]}" \
        "$@" >client.log 2>&1 </dev/null || status=$?
    ((status != 0)) || return 0
    grep -qE "$REFUSED" client.log || fail "$1 ended with status $status"
    expect_running server
    false
}

# serve_and_call SERVER_COMMAND... -- CLIENT_FLAG...: runs one program as the server and as its client.
serve_and_call() {
    local server=()

    while [[ $1 != -- ]]; do
        server+=("$1")
        shift
    done
    start server "${AT_SERVER[@]}" "${STOCK[@]}" "${AS_USER[@]}" "${RUN[@]}" "${server[@]}"
    eventually has_been_served "${server[0]}" "${@:2}"
    finish server
}
