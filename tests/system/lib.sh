# shellcheck shell=bash
# The library of every shell test. run_test gives a test a temporary working folder and its own FAIRVERBS_DIR,
# and kills the test's background processes when the test ends.
#
# A test names each background process that it starts. The process's output goes to NAME.log, and its id to
# PID[NAME]. Tests wait for conditions with `eventually`, and never for a fixed time.
#
# These arrays go before or into a command line, and are empty by default:
#   STOCK: loads the sanitizer's runtime into a program that was built without it.
#   AS_USER: runs the command as an ordinary user, after become_ordinary_user.
#   PAIR_RUN_FLAGS, SERVER_FLAGS, CLIENT_FLAGS: extra flags for start_pair.
set -euo pipefail

# The longest wait for a condition. It is generous, because the machine may be busy or emulated.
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

# expect_equal WHAT EXPECTED ACTUAL
expect_equal() {
    [[ $2 == "$3" ]] || fail "$1: expected '$2', got '$3'"
}

# within SECONDS COMMAND...: repeats the command until it succeeds, and fails the test after that time.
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

# Like `eventually`, for a cheap condition that usually comes true within milliseconds.
shortly() {
    local pause_s

    for pause_s in 0.003 0.006 0.012 0.025; do
        ! "$@" || return 0
        sleep "$pause_s"
    done
    eventually "$@"
}

# expect_refusal STATUS PATTERN COMMAND...: the command must exit with that status, print one line that
# matches the pattern on stderr, and print nothing on stdout.
expect_refusal() {
    local status=0

    timeout "$PATIENCE_S" "${@:3}" >stdout 2>stderr || status=$?
    [[ $status == "$1" && ! -s stdout && $(wc -l <stderr) == 1 && $(<stderr) =~ $2 ]] ||
        fail "${*:3}: expected status $1 and one line with '$2', got $status: $(cat stdout stderr)"
}

# start NAME COMMAND...: runs the command in the background.
start() {
    : >"$1.log"
    "${@:2}" >>"$1.log" 2>&1 </dev/null &
    PID[$1]=$!
}

# signal SIGNAL NAME
signal() {
    kill -s "$1" "${PID[$2]}"
}

# has_ended PID: a zombie counts as ended.
has_ended() {
    ! grep -qs '^State:\s*[^Z[:space:]]' "/proc/$1/status"
}

# finish NAME [STATUS|any]: waits for the process to exit with that status, by default 0.
finish() {
    local status=0

    shortly has_ended "${PID[$1]}"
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

# expect_running NAME: call this in a condition, so that a crash fails the test at once and not after
# PATIENCE_S.
expect_running() {
    ! has_ended "${PID[$1]}" || fail "$1 has ended"
}

is_ready() {
    grep -qs 'ready$' "$1.log" || { expect_running "$1" && false; }
}

# start_ready NAME COMMAND...: like `start`, and waits until the process prints a line that ends in "ready".
start_ready() {
    start "$@"
    shortly is_ready "$1"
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

# status FILTER: applies a jq filter to `fairverbs status --json`. The filter can use `tenants` and
# `tenant(NAME)`, whose objects have the tenant's counters as direct members.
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

# is_port_used PORT [STATE]: STATE is a TCP state, in the hexadecimal form of /proc/net/tcp.
is_port_used() {
    grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ ${2-}" /proc/net/tcp{,6}
}

# Prints an unused TCP port below the kernel's ephemeral range.
free_port() {
    local port

    while port=$((10000 + SRANDOM % 20000)) && is_port_used "$port"; do :; done
    echo "$port"
}

# is_listening NAME PORT
is_listening() {
    is_port_used "$2" 0A || { expect_running "$1" && false; }
}

# start_pair NAME COMMAND...: starts the server and the client of a stock program such as perftest. The
# processes, and their tenants, are named NAME-server and NAME.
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

# start_load NAME [RUN_FLAG]... -- [LOAD_FLAG]...: starts a tenant that keeps the port busy. It waits for
# completion events, so it uses little CPU.
start_load() {
    local name=$1 flags=()

    while shift && [[ $1 != -- ]]; do
        flags+=("$1")
    done
    start "$name" "${AS_USER[@]}" fairverbs run --tenant "$name" "${flags[@]}" -- \
        fairverbs bench load --duration 240s --events --depth 2048 "${@:2}"
    eventually has_made_requests "$name" 1
}

# has_carried BYTES TENANT...: whether the tenants have requested that many bytes in all. Sets
# CARRIED[TENANT].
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

# expect_share PERCENT[+] TENANT OTHER...: the first tenant must get that share of the next 30 MB of all the
# named tenants, within three points. With a plus, any larger share passes too.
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

# expect_output PATTERN COMMAND...: the command must succeed and print a matching line. Its output stays in
# the files `stdout` and `stderr`.
expect_output() {
    "${@:2}" >stdout 2>stderr || fail "${*:2} ended with $?: $(cat stderr)"
    grep -qE -- "$1" stdout || fail "${*:2} did not print '$1': $(cat stdout)"
}

# Puts a copy of the product on PATH, under a path that contains a space. If the test runs as root, AS_USER
# then runs commands as the user nobody.
become_ordinary_user() {
    mkdir "moved tree"
    cp -a "$BUILD/bin" "$BUILD/lib" "moved tree"
    PATH="$PWD/moved tree/bin:$PATH"
    if ((EUID == 0)); then
        chown -hR nobody .
        AS_USER=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
    fi
}

# allowed_calls @GROUP: the system calls in one of systemd's groups.
allowed_calls() {
    local each

    for each in $(systemd-analyze syscall-filter "$1" | awk 'NR > 1 && $1 != "#" { print $1 }'); do
        if [[ $each == @* ]]; then allowed_calls "$each"; else echo "$each"; fi
    done
}

# kill_all_but NAME: kills every other background process of this test.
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

# run_test BUILD FUNCTION [ARGUMENT]...: the last line of every test script.
run_test() {
    BUILD=$(realpath "$1")
    PATH=$BUILD/bin:$BUILD/tests:$BUILD/unpacked/bin:$PATH
    export PYTHONPATH=$BUILD/unpacked/root/usr/lib/python3/dist-packages
    unset "${!FAIRVERBS_@}" "${!PERF_@}" TB_TARGET_RATE
    # On a host with real devices, a daemon creates fv0 only on request.
    [[ ! $(compgen -G '/sys/class/infiniband/*') || ${DEVICE:-fv0} != fv0 ]] || export FAIRVERBS_CM_DEVICE=fv0
    declare -gA PID=()
    AS_USER=() SERVER_FLAGS=() CLIENT_FLAGS=() STOCK=()

    SANITIZER=$(ldd "$BUILD/bin/fairverbs" | awk '/lib[at]san/ { print $3 }')
    if is_sanitized; then
        STOCK=(env "LD_PRELOAD=$SANITIZER" ASAN_OPTIONS=detect_leaks=0)
    fi

    # $TMPDIR would not do, because other users may be unable to enter it.
    WORK=$(mktemp -d "${WORK_PARENT:-/tmp}/fairverbs-test.XXXXXX")
    trap 'clean_up "$BASH_COMMAND"' EXIT
    trap 'exit 1' INT TERM
    cd "$WORK"
    export FAIRVERBS_DIR=$WORK/daemon XDG_CONFIG_HOME=$WORK/config LC_ALL=C
    "${@:2}"

    # The daemon's exit status shows whether the sanitizers found anything in it.
    kill_all_but daemon
    [[ ! -v PID[daemon] ]] || stop daemon
}
