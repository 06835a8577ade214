#!/bin/bash
# The drop-in's exported symbols and dependencies, and the verbs that it does not support.
source "$(dirname "$0")/lib.sh"

# These public functions of libibverbs take no device and no object, so the drop-in leaves them to the
# system's library.
readonly DEVICE_FREE='
ibv_copy_ah_attr_from_kern ibv_copy_path_rec_from_kern ibv_copy_path_rec_to_kern
ibv_copy_qp_attr_from_kern ibv_dofork_range ibv_dontfork_range ibv_event_type_str ibv_fork_init
ibv_get_sysfs_path ibv_node_type_str ibv_port_state_str ibv_rate_to_mbps
ibv_rate_to_mult ibv_read_sysfs_file ibv_wc_status_str mbps_to_ibv_rate mult_to_ibv_rate
'

find_libraries() {
    OURS=$BUILD/lib/fairverbs/libibverbs.so.1
    SYSTEMS=$(ldd "$(type -P ibv_devinfo)" | awk '$1 == "libibverbs.so.1" { print $3 }')
}

# Prints a library's versioned symbols, and its version nodes.
exports() {
    nm --dynamic --defined-only --with-symbol-versions "$1" | awk '{ print $3 }' | sort
}

test_every_verb_on_a_device_is_overridden() { # labels: quick
    find_libraries
    exports "$SYSTEMS" | grep -E '@@IBVERBS_1|^IBVERBS_' |
        grep -vwFf <(xargs -n 1 <<<"$DEVICE_FREE") >needed
    grep -q '^ibv_open_device@@' needed || fail "the system's exports were not understood"
    expect_equal "what is missing" "" "$(exports "$OURS" | comm -13 - needed | xargs)"
}

test_no_stray_symbol_is_exported() { # labels: quick
    find_libraries
    exports "$OURS" >ours
    {
        exports "$SYSTEMS"
        printf '%s\n' IBVERBS_1.16 ibv_query_port_speed@@IBVERBS_1.16 mlx5dv_{create_qp,devx_obj_create,init_obj}
    } | sort -u >systems
    expect_equal "what the system's library lacks" "" "$(comm -23 ours systems | xargs)"
}

test_only_libc_and_libibverbs_are_linked() { # labels: quick
    local name path links_system=false

    find_libraries
    for name in $(readelf --dynamic "$OURS" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'); do
        case $name in
        libc.so.* | ld-linux*) ;;
        libasan.so.* | libubsan.so.*) is_sanitized || fail "it links $name" ;;
        *)
            path=$(ldd "$OURS" | sed -n "s/^\s*$name => \(.*\) (.*/\1/p")
            [[ $path -ef $SYSTEMS ]] || fail "it links $name"
            links_system=true
            ;;
        esac
    done
    $links_system || fail "the system's libibverbs is not behind it"
}

# module_for NODE: builds module.so against a mock libibverbs that has ibv_query_port_speed in that version
# node.
module_for() {
    echo "$1 { ibv_query_port_speed; };" >versions.map
    echo 'void ibv_query_port_speed(void) {}' |
        cc -shared -xc - -Wl,-soname,libibverbs.so.1,--version-script=versions.map -o newer.so
    echo 'void ibv_query_port_speed(void); void use(void) { ibv_query_port_speed(); }' |
        cc -shared -fPIC -xc - -xnone ./newer.so -o module.so
}

test_module_for_a_newer_libibverbs_loads_or_is_explained() {
    local load=("${STOCK[@]}" fairverbs run -- python3 -c '
import contextlib, ctypes
with contextlib.suppress(OSError):
    ctypes.CDLL("./module.so")
    print("loaded")')

    start_daemon
    module_for IBVERBS_1.16
    expect_equal "what it says" loaded "$("${load[@]}" 2>&1)"
    module_for IBVERBS_1.99
    expect_refusal 0 "needs a newer libibverbs.*IBVERBS_1.99.*module.so" "${load[@]}"
}

test_verbs_that_are_not_built_say_so() { # labels: quick
    start_daemon
    fairverbs run -- system-unsupported fv0
}

test_wait_and_enable_are_executed() { # labels: quick
    start_daemon
    fairverbs run -- system-cross-channel fv0
}

run_test "$@"
