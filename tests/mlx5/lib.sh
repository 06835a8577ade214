# shellcheck shell=bash
# The rig in which Debian's libibverbs and libmlx5 run on an emulated card. card.h describes the card.
# shellcheck source=../system/gate-lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../system/gate-lib.sh"

DEVICE=mlx5_0
RIG=$(realpath "$(dirname "${BASH_SOURCE[0]}")")

# enter_rig SCRIPT_ARGUMENT...: restarts the script in a mount namespace, where the card can have files in
# /sys and /dev.
enter_rig() {
    local isolate=(unshare --mount)

    [[ ! -v IN_RIG ]] || return 0
    ((EUID == 0)) || isolate+=(--map-root-user)
    "${isolate[@]}" mount -t tmpfs none /dev 2>/dev/null || skip "this user may not make mount namespaces"
    [[ $(getconf PAGESIZE) == 4096 ]] || skip "the emulated card needs pages of 4 KiB"
    IN_RIG=1 exec "${isolate[@]}" "$0" "$@"
}

# write_files FOLDER NAME=TEXT...
write_files() {
    local entry file

    for entry in "${@:2}"; do
        file=$1/${entry%%=*}
        mkdir -p "${file%/*}"
        echo "${entry#*=}" >"$file"
    done
}

# Hides every other device class but the network's, and every device file that no test needs.
make_device_files() {
    local name function=$PWD/0000:03:00.0

    mkdir -p class/{net,infiniband} dev/{infiniband,shm} "$function/infiniband/$DEVICE"
    ln -s "$function/infiniband/$DEVICE" class/infiniband/
    ln -s "$function" "class/infiniband/$DEVICE/device"
    write_files "$function" vendor=0x15b3 device=0x101b modalias=pci:v000015B3d0000101Bsv000015B3sd00000001bc02sc07i00
    write_files "class/infiniband/$DEVICE" 'node_type=1: CA' node_guid=0002:c903:00fa:1a7e fw_ver=0.0.0
    write_files "class/infiniband/$DEVICE/ports/1" 'state=4: ACTIVE' 'phys_state=5: LinkUp' link_layer=InfiniBand \
        'rate=100 Gb/sec (4X EDR)' lid=0x1 pkeys/0=0xffff gids/0=fe80:0000:0000:0000:0002:c903:00fa:1a7e
    write_files class/infiniband_verbs abi_version=6 "uverbs0/ibdev=$DEVICE" uverbs0/abi_version=1 uverbs0/dev=1:7
    ln -s "../../infiniband/$DEVICE/device" class/infiniband_verbs/uverbs0/device
    mount --rbind /sys/class/net class/net
    mount --rbind class /sys/class

    for name in null zero random urandom; do
        touch "dev/$name" && mount --bind "/dev/$name" "dev/$name"
    done
    touch dev/infiniband/uverbs0 && mount --bind /dev/full dev/infiniband/uverbs0
    ln -s /proc/self/fd dev/fd
    mount --rbind dev /dev
}

# start_card [VENDOR_ID [silent-flush]]: every later command of the test finds the card.
# shellcheck disable=SC2120 # The arguments are optional.
start_card() {
    [[ -f /etc/libibverbs.d/mlx5.driver ]] || fail "ibverbs-providers is not installed"
    # These files stay in the namespace, so that the working folder has no mount when it is removed.
    mount -t tmpfs none /mnt
    (cd /mnt && make_device_files)
    export MLX5_CARD_SOCKET=$WORK/card TEST_GID_INDEX=0 MLX5_DEBUG_FILE=/dev/null
    export TEST_EXCEPTIONS=$RIG/exceptions.txt
    start_ready card mlx5-card "$MLX5_CARD_SOCKET" "${1:-0x02c9}" "${@:2}"
    export LD_PRELOAD=$BUILD/tests/mlx5-uverbs.so
    # That library comes before the sanitizer's runtime, and passes each call on to the runtime.
    export ASAN_OPTIONS=${ASAN_OPTIONS:+$ASAN_OPTIONS:}verify_asan_link_order=0
    ! is_sanitized || STOCK=(env "LD_PRELOAD=$SANITIZER:$LD_PRELOAD" ASAN_OPTIONS=detect_leaks=0)
}

# start_gated_card [START_CARD_ARGUMENT]...: also starts a daemon and a latency tenant.
# shellcheck disable=SC2120 # The arguments are optional.
start_gated_card() {
    start_card "$@"
    start_with_gate window
    start_neighbour
}

# expect_passes TEST COMMAND...: runs one test of $PROGRAM under the command. The output is in TEST.log.
expect_passes() {
    "${@:2}" "${PROGRAM:-mlx5-programs}" "$DEVICE" 0 "$1" &>"$1.log" || fail "$1 failed"
    grep -qF "OK ] $1" "$1.log" || fail "$1 did not run"
}
