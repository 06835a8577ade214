# shellcheck shell=bash
# Helpers for tests of how the libraries get in front of a libibverbs.
# shellcheck source=lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# These public functions of libibverbs take no device, and no object that fv0 can have. The drop-in leaves
# them to the program's own library.
readonly NOT_FOR_FV0='
ibv_copy_ah_attr_from_kern ibv_copy_path_rec_from_kern ibv_copy_path_rec_to_kern
ibv_copy_qp_attr_from_kern ibv_dofork_range ibv_dontfork_range ibv_event_type_str ibv_fork_init
ibv_get_sysfs_path ibv_node_type_str ibv_port_state_str ibv_rate_to_mbps
ibv_rate_to_mult ibv_read_sysfs_file ibv_wc_status_str ibv_wr_opcode_str mbps_to_ibv_rate mult_to_ibv_rate
ibv_dealloc_dmah ibv_dm_export_dmabuf_fd ibv_destroy_comp_cntr ibv_inc_comp_cntr ibv_inc_err_comp_cntr
ibv_read_comp_cntr ibv_read_err_comp_cntr ibv_set_comp_cntr ibv_set_err_comp_cntr
'

system_libibverbs() {
    ldd "$(type -P ibv_devinfo)" | awk '$1 == "libibverbs.so.1" { print $3 }'
}

# Prints a library's versioned symbols, and its version nodes.
exports() {
    nm --dynamic --defined-only --with-symbol-versions "$1" | awk '{ print $3 }' | sort
}

# expect_overrides LIBIBVERBS: the drop-in must have each of that library's verbs, in the same version.
expect_overrides() {
    exports "$1" | grep '@@IBVERBS_1' | grep -vwFf <(xargs -n 1 <<<"$NOT_FOR_FV0") >needed
    grep -q '^ibv_open_device@@' needed || fail "the exports of $1 were not understood"
    expect_equal "what is missing" "" \
        "$(exports "$BUILD/lib/fairverbs/libfairverbs-verbs.so" | comm -13 - needed | xargs)"
}
