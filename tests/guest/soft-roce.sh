# shellcheck shell=bash
# Creates a Soft-RoCE device in a guest. Source this after system/lib.sh.
# shellcheck disable=SC2034 # That library reads WORK_PARENT.
DEVICE=rxe0
WORK_PARENT=${TMPDIR:-/tmp} # The guest cannot write to /tmp.

# add_soft_roce LINK ADDRESS
add_soft_roce() {
    ip address add "$2/24" dev "$1"
    ip link set "$1" up
    rdma link add "$DEVICE" type rxe netdev "$1"
    # The kernel fills the GID table in the background. Index 1 is the IPv4 address.
    eventually grep -qs :ffff: "/sys/class/infiniband/$DEVICE/ports/1/gids/1"
}
