# shellcheck shell=bash
# Helpers for a guest of beside-server whose applications are cgroups. They enable swap, so they must never
# run outside a guest.
# shellcheck source=guest-lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/guest-lib.sh"

readonly CGROUPS=/sys/fs/cgroup

# swap_to_server SECRET_FILE [FLAG]...: sets NBD to the device's folder in sysfs.
swap_to_server() {
    local device

    start_for_swap --server 192.0.2.1:9400 --size 200M --secret-file "$@"
    device=$(fairverbs swap attach --socket "$SOCKET")
    # shellcheck disable=SC2034 # The scripts read it.
    NBD=/sys/block/${device##*/}
}

stop_swapping() {
    kill_all_but export
    fairverbs swap detach --socket "$SOCKET"
    stop export
}

# apply_applications NAMES CGROUPS WEIGHTS CRITICAL: each argument is a line of ProcConfig.txt.
apply_applications() {
    printf '%s\n' ProcInfo AppsNum "$(wc -w <<<"$1")" ProcName "$1" ProcCgroups "$2" ProcWeights "$3" \
        ProcLatencyCritical "$4" >ProcConfig.txt
    fairverbs swap apply --socket "$SOCKET" >apply.log
}

# start_in_cgroup NAME CGROUP COMMAND...: starts a process that is pinned to no core.
start_in_cgroup() {
    # shellcheck disable=SC2016 # The inner shell expands them.
    start "$1" sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$CGROUPS/$2" "${@:3}"
}

# has_swapped CGROUP BYTES
has_swapped() {
    (($(<"$CGROUPS/$1/memory.swap.current") > $2))
}
