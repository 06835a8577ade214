# shellcheck shell=bash
# What the system tests share. A test works in a temporary folder with a FAIRVERBS_DIR of its own,
# and all that it started ends with it. It waits for conditions, with much patience.
set -euo pipefail

readonly PATIENCE_S=60
PAIR_RUN_FLAGS=()

fail() {
    echo "FAILED: $*" >&2
    ((BASHPID == $$)) || kill $$ # A subshell's exit would not end the test.
    exit 1
}

skip() {
    echo "$*"
    exit 77
}

expect_equal() {
    [[ $2 == "$3" ]] || fail "$1: expected '$2', got '$3'"
}

# within SECONDS COMMAND...: waits until the command succeeds.
within() {
    local deadline=$((SECONDS + $1))

    until "${@:2}"; do
        ((SECONDS < deadline)) || fail "waited $1 s for: ${*:2}"
        sleep 0.05
    done
}

eventually() {
    within "$PATIENCE_S" "$@"
}

# expect_refusal STATUS PATTERN COMMAND...: the command prints one line, on stderr, and exits so.
expect_refusal() {
    local status=0

    timeout "$PATIENCE_S" "${@:3}" >stdout 2>stderr || status=$?
    [[ $status == "$1" && ! -s stdout && $(wc -l <stderr) == 1 && $(<stderr) =~ $2 ]] ||
        fail "${*:3}: expected status $1 and one line with '$2', got $status: $(cat stdout stderr)"
}

# start NAME COMMAND...: runs it in the background, with its output in NAME.log and its id in PID.
start() {
    : >"$1.log"
    "${@:2}" >>"$1.log" 2>&1 </dev/null &
    PID[$1]=$!
}

signal() {
    kill -s "$1" "${PID[$2]}"
}

has_ended() {
    ! grep -qs '^State:\s*[^Z[:space:]]' "/proc/$1/status"
}

# finish NAME [STATUS]: waits for it to end with that status, by default 0.
finish() {
    local status=0

    eventually has_ended "${PID[$1]}"
    wait "${PID[$1]}" || status=$?
    unset "PID[$1]"
    [[ ${2:-0} == any ]] || expect_equal "exit status of $1" "${2:-0}" "$status"
}

stop() {
    signal TERM "$1"
    finish "$1"
}

kill_outright() {
    signal KILL "$1"
    finish "$1" 137
}

# For a condition that a process which has ended would never meet.
expect_running() {
    ! has_ended "${PID[$1]}" || fail "$1 has ended"
}

is_ready() {
    grep -qs 'ready$' "$1.log" || { expect_running "$1" && false; }
}

start_ready() {
    start "$@"
    eventually is_ready "$1"
}

# start_daemon [FLAG]...
# shellcheck disable=SC2120 # The flags are optional.
start_daemon() {
    start_ready daemon "${AS_USER[@]}" fairverbsd "$@"
}

# start_tenant NAME [RUN_FLAG]... -- ROLE...: see tenant.c for the roles.
start_tenant() {
    local name=$1 flags=()

    while shift && [[ $1 != -- ]]; do
        flags+=("$1")
    done
    start_ready "$name" fairverbs run --tenant "$name" "${flags[@]}" -- system-tenant "${@:2}"
}

# Applies a jq filter to the status. Each of `tenants` and `tenant(NAME)` has its counters inline.
status() {
    "${AS_USER[@]}" fairverbs status --json >status.json || fail "fairverbs status failed"
    jq -r 'def tenants: [.ports[].tenants[] | . + .counters];
           def tenant($name): tenants[] | select(.name == $name);'"$1" status.json
}

status_shows() {
    [[ $(status "$1") == true ]]
}

# Waits until the tenant has made a hundred more requests.
expect_progress() {
    eventually has_made_requests "$1" "$(($(status "tenant(\"$1\").requests") + 100))"
}

has_made_requests() {
    expect_running "$1"
    status_shows "tenant(\"$1\").requests >= $2"
}

has_own_network() {
    [[ $(readlink "/proc/$1/ns/net") != "$(readlink /proc/self/ns/net)" ]]
}

is_port_used() {
    grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ ${2-}" /proc/net/tcp{,6}
}

# Below the range from which the kernel picks.
free_port() {
    local port

    while port=$((10000 + SRANDOM % 20000)) && is_port_used "$port"; do :; done
    echo "$port"
}

is_listening() {
    is_port_used "$2" 0A || { expect_running "$1" && false; }
}

# start_pair NAME COMMAND...: both ends of a stock program, as NAME-server and NAME, each a tenant.
start_pair() {
    local name=$1 port

    port=$(free_port)
    start "$name-server" "${STOCK[@]}" "${AS_USER[@]}" fairverbs run --tenant "$name-server" \
        "${PAIR_RUN_FLAGS[@]}" -- "${@:2}" -p "$port" "${SERVER_FLAGS[@]}"
    eventually is_listening "$name-server" "$port"
    start "$name" "${STOCK[@]}" "${AS_USER[@]}" fairverbs run --tenant "$name" \
        "${PAIR_RUN_FLAGS[@]}" -- "${@:2}" -p "$port" "${CLIENT_FLAGS[@]}" 127.0.0.1
}

run_pair() {
    start_pair pair "$@"
    finish pair
    finish pair-server
}

# start_load NAME [RUN_FLAG]... -- [LOAD_FLAG]...: a tenant that keeps the port busy, and mostly sleeps.
start_load() {
    local name=$1 flags=()

    while shift && [[ $1 != -- ]]; do
        flags+=("$1")
    done
    start "$name" "${AS_USER[@]}" fairverbs run --tenant "$name" "${flags[@]}" -- \
        fairverbs bench load --duration 240s --events --depth 2048 "${@:2}"
    eventually has_made_requests "$name" 1
}

has_carried() {
    local name total=0

    status . >/dev/null
    for name in "${@:2}"; do
        expect_running "$name"
        CARRIED[$name]=$(jq ".ports[].tenants[] | select(.name == \"$name\").counters.request_bytes" status.json)
        ((total += CARRIED[$name])) || true
    done
    ((total >= $1))
}

# expect_share PERCENT[+] TENANT OTHER...: its part of their next 30 MB, give or take three points;
# or, with a plus, any larger one.
expect_share() {
    local own total percent

    declare -gA CARRIED=()
    has_carried 0 "${@:2}"
    own=${CARRIED[$2]} total=$(($(IFS=+ && echo "${CARRIED[*]}")))
    eventually has_carried $((total + 30000000)) "${@:2}"
    percent=$((100 * (CARRIED[$2] - own) / ($(IFS=+ && echo "${CARRIED[*]}") - total)))
    [[ $1 != *+ ]] || ((percent < ${1%+})) || percent=${1%+}
    ((percent >= ${1%+} - 3 && percent <= ${1%+} + 3)) || fail "$2 got $percent%, not $1%"
}

# expect_output PATTERN COMMAND...
expect_output() {
    "${@:2}" >stdout 2>stderr || fail "${*:2} ended with $?: $(cat stderr)"
    grep -qE -- "$1" stdout || fail "${*:2} did not print '$1': $(cat stdout)"
}

# From here on, the product is a copy under a path with a space, and if we are root, nobody runs it.
become_ordinary_user() {
    mkdir "moved tree"
    cp -a "$BUILD/bin" "$BUILD/lib" "moved tree"
    PATH="$PWD/moved tree/bin:$PATH"
    if ((EUID == 0)); then
        chown -hR nobody .
        AS_USER=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
    fi
}

kill_all_but() {
    local name

    for name in "${!PID[@]}"; do
        if [[ $name != "$1" ]]; then
            kill -KILL "${PID[$name]}" || true
            wait "${PID[$name]}" || true
            unset "PID[$name]"
        fi
    done 2>/dev/null
}

clean_up() {
    local status=$?

    kill_all_but ''
    if ((status != 0 && status != 77)); then
        echo "the last command was: $1" >&2
        find . -maxdepth 1 \( -name '*.log' -o -name status.json \) -exec tail -v -n 60 {} + >&2
    fi
    chmod -R u+rwX "$WORK"
    rm -rf "$WORK"
    exit "$status"
}

is_sanitized() {
    [[ -n $SANITIZER ]]
}

# run_test BUILD FUNCTION [ARGUMENT]...
run_test() {
    BUILD=$(realpath "$1")
    PATH=$BUILD/bin:$BUILD/tests:$BUILD/unpacked/bin:$PATH
    export PYTHONPATH=$BUILD/unpacked/root/usr/lib/python3/dist-packages
    unset "${!FAIRVERBS_@}" "${!PERF_@}" TB_TARGET_RATE
    # Beside real devices, a daemon has fv0 only if it is asked.
    [[ ! $(compgen -G '/sys/class/infiniband/*') || ${DEVICE:-fv0} != fv0 ]] || export FAIRVERBS_CM_DEVICE=fv0
    declare -gA PID=()
    AS_USER=() SERVER_FLAGS=() CLIENT_FLAGS=() STOCK=()

    # STOCK goes before a command line whose program was not built with the sanitizers.
    SANITIZER=$(ldd "$BUILD/bin/fairverbs" | awk '/lib[at]san/ { print $3 }')
    if is_sanitized; then
        STOCK=(env "LD_PRELOAD=$SANITIZER" ASAN_OPTIONS=detect_leaks=0)
    fi

    # Not $TMPDIR, which may be closed to other users.
    WORK=$(mktemp -d "${WORK_PARENT:-/tmp}/fairverbs-test.XXXXXX")
    trap 'clean_up "$BASH_COMMAND"' EXIT
    trap 'exit 1' INT TERM
    cd "$WORK"
    export FAIRVERBS_DIR=$WORK/daemon XDG_CONFIG_HOME=$WORK/config LC_ALL=C
    "${@:2}"

    # Leaving cleanly is how the daemon shows that the sanitizers found nothing.
    kill_all_but daemon
    [[ ! -v PID[daemon] ]] || stop daemon
}
