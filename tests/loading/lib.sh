# shellcheck shell=bash
# Helpers for tests of how the libraries get in front of a libibverbs. Source this after system/lib.sh.
SCRIPTS=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../scripts")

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

# compile OUTPUT [FLAG]...: compiles the C on stdin. A name that ends in .so makes a library.
compile() {
    local kind=()

    [[ $1 != *.so ]] || kind=(-shared -fPIC)
    cc -D_GNU_SOURCE -O1 "${kind[@]}" -o "$1" -xc - -xnone "${@:2}"
}

# rename_into FOLDER FILE...: copies the files, and libibverbs and libmlx5 under other names, as auditwheel
# does for a Python wheel.
rename_into() {
    local system file

    system=$(system_libibverbs)
    mkdir "$1"
    cp "${@:2}" "$1"
    for file in libibverbs libmlx5; do
        cp "${system%/*}/$file.so.1" "$1/$file-0a1b2c3d.so.1"
        patchelf --set-soname "$file-0a1b2c3d.so.1" "$1/$file-0a1b2c3d.so.1"
    done
    for file in "$1"/*; do
        patchelf --replace-needed lib{ibverbs,ibverbs-0a1b2c3d}.so.1 --replace-needed lib{mlx5,mlx5-0a1b2c3d}.so.1 "$file"
        patchelf --set-rpath "$PWD/$1" "$file"
    done
}

# expect_newer_verbs DEVICE [LAUNCHER]...
expect_newer_verbs() {
    fairverbs account set tight --max-registered 4M 2>/dev/null
    fairverbs run --account tight -- "${@:2}" loading-newer-verbs "$1" "${TEST_GID_INDEX:-1}" &>newer.log ||
        fail "the newer verbs failed"
}

# use_conda NAME PACKAGE...: sets CONDA to the folder of an environment with those packages of conda-forge.
use_conda() {
    local said

    ! is_sanitized || skip "conda-forge's programs are not sanitized"
    CONDA=$BUILD/conda/$1
    said=$("$SCRIPTS/unpack-conda-packages" "$CONDA" "${@:2}" 2>&1) || skip "${said##*$'\n'}"
}

use_newest_conda() {
    use_conda newest rdma-core=65 mpich libfabric ucx
}

use_oldest_conda() {
    use_conda oldest rdma-core=28 libnl sysroot_linux-64=2.17
}

need_images() {
    ! is_sanitized || skip "an image has no sanitizer's runtime"
    unshare --map-root-user --mount true 2>/dev/null || [[ ${CI:-} == true ]] || skip "this user may not make namespaces"
}

# in_image CDI_FILE|- COMMAND...: runs the command in the folder `image`.
in_image() {
    timeout "$PATIENCE_S" "$SCRIPTS/../tests/loading/in-image" "$PWD/image" "$@"
}
