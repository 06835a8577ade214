# shellcheck shell=bash
# A Ceph cluster of one monitor and one OSD that keeps its objects in memory, with the pool `data`.
# It has no authentication, so it runs only in a network namespace that has nothing but loopback.
# Source this after lib.sh.
PATH=$PATH:/usr/sbin:/sbin

readonly CEPH_FSID=0fa1e0b5-0000-4000-8000-000000000001
# These tunables keep malloc from returning memory. In a virtual machine, a page fault can take longer than
# Ceph needs to fill the page, on any transport.
readonly KEEP_FREED_MEMORY=glibc.malloc.arena_max=1:glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=4294967295
declare -rA CEPH_PORTS=([rdma]=3300 [posix]=3301)

# enter_ceph_network BUILD SCRIPT_ARGUMENT...: downloads Ceph while the network is still reachable. Then it
# restarts the script, as the same user, in a network namespace that has only loopback.
enter_ceph_network() {
    local isolate=(unshare --net) drop=() said

    [[ ! -v IN_OWN_NETWORK ]] || return 0
    if ((EUID != 0)); then
        isolate+=(--map-current-user --keep-caps)
        drop=(setpriv --inh-caps=-all --ambient-caps=-all)
    fi
    "${isolate[@]}" ip link set lo up 2>/dev/null || cannot_run "this user may not make network namespaces"
    # The programs work only with the very same version of Ceph's libraries.
    said=$(version=$(dpkg-query -W -f '${Version}' librados2) &&
        "$HERE/../../scripts/unpack-packages" "$1/ceph" ceph-{base,common,mon,osd}="$version" 2>&1) ||
        cannot_run "cannot download Ceph: ${said##*$'\n'}"
    IN_OWN_NETWORK=1 exec "${isolate[@]}" sh -c 'ip link set lo up && exec "$@"' sh "${drop[@]}" "$0" "${@:2}"
}

# The programs are copied to the working folder, since an ordinary user may not reach the build's.
prepare_ceph() {
    [[ $(ip -oneline link | wc -l) == 1 ]] || fail "Ceph needs a network namespace of its own"
    mkdir -p ceph/bin
    cp "$BUILD"/ceph/root/usr/bin/{ceph-mon,ceph-osd,monmaptool,osdmaptool,rados} ceph/bin
    cp -r "$BUILD"/ceph/root/usr/lib/*/ceph/erasure-code ceph
    ldd ceph/bin/* >libraries.out
    if grep -q 'not found' libraries.out || ! /usr/bin/python3 -c 'import rados' 2>/dev/null; then
        cannot_run "Ceph lacks libraries; run scripts/install-packages test-all"
    fi
    PATH=$PWD/ceph/bin:$PATH
}

# use_ceph rdma|posix: selects the cluster on which the other functions act. Both clusters can run at once.
use_ceph() {
    CEPH_TRANSPORT=$1 CLUSTER=$PWD/cluster-$1 CEPH_MONITOR="[v2:127.0.0.1:${CEPH_PORTS[$1]}]"
    export CEPH_CONF=$CLUSTER/ceph.conf
}

# write_ceph_conf TRANSPORT
write_ceph_conf() {
    cat >"$CEPH_CONF" <<END
[global]
fsid = $CEPH_FSID
mon_host = $CEPH_MONITOR
ms_type = async+$1
ms_bind_msgr1 = false
ms_async_rdma_device_name = fv0
auth_cluster_required = none
auth_service_required = none
auth_client_required = none
keyring = /dev/null
run_dir = $CLUSTER
crash_dir = $CLUSTER
admin_socket =
log_file = $CLUSTER/\$type.log
mon_cluster_log_to_file = false
erasure_code_dir = $PWD/ceph/erasure-code
osd_pool_default_size = 1
osd_pool_default_pg_num = 8
osd_pool_default_pg_autoscale_mode = off
osd_crush_chooseleaf_type = 0

[mon]
mon_data = $CLUSTER/mon
mon_data_avail_crit = 0
paxos_propose_interval = 0.05

[osd]
osd_data = $CLUSTER/osd
osd_objectstore = memstore
memstore_device_bytes = 4G
osd_class_dir = $CLUSTER/classes
osd_class_update_on_start = false
osd_crush_update_on_start = false
public_addr = 127.0.0.1
cluster_addr = 127.0.0.1
END
}

# The monitor is given its first OSD map, so that no `ceph` command has to add the OSD.
make_ceph_stores() {
    "${AS_USER[@]}" monmaptool --create --fsid "$CEPH_FSID" --addv a "$CEPH_MONITOR" "$CLUSTER/monmap" &&
        "${AS_USER[@]}" osdmaptool --createsimple 1 "$CLUSTER/osdmap" &&
        "${AS_USER[@]}" ceph-mon --id a --mkfs --monmap "$CLUSTER/monmap" --osdmap "$CLUSTER/osdmap" &&
        "${AS_USER[@]}" ceph-osd --id 0 --mkfs --no-mon-config
}

# start_ceph rdma|posix: returns once the pool has stored an object. rdma needs a daemon.
start_ceph() {
    use_ceph "$1"
    "${AS_USER[@]}" mkdir -p "$CLUSTER"/{osd,classes}
    write_ceph_conf "$1"
    make_ceph_stores >mkfs.log 2>&1 || fail "cannot make Ceph's stores"
    start_ceph_daemon mon a
    eventually is_listening "mon-$1" "${CEPH_PORTS[$1]}"
    start_ceph_daemon osd 0
    run_ceph_client 1 /usr/bin/python3 -c 'import rados
with rados.Rados(conffile="") as cluster: cluster.create_pool("data")'
    run_rados 1 put first "$CEPH_CONF"
}

# start_ceph_daemon TYPE ID
start_ceph_daemon() {
    local run=()

    [[ $CEPH_TRANSPORT == posix ]] || run=(fairverbs run --)
    start "$1-$CEPH_TRANSPORT" "${AS_USER[@]}" env "GLIBC_TUNABLES=$KEEP_FREED_MEMORY" "${run[@]}" "ceph-$1" --id "$2" --foreground
}

# run_ceph_client LEAST_TRAFFIC COMMAND...: its output is in client.log.
run_ceph_client() {
    local run=()

    [[ $CEPH_TRANSPORT == posix ]] || run=(fairverbs run "--require-traffic=$1" --)
    start client "${AS_USER[@]}" "${run[@]}" "${@:2}"
    finish client
}

# run_rados LEAST_TRAFFIC ARGUMENT...
run_rados() {
    run_ceph_client "$1" rados --pool data "${@:2}"
}

# The daemons are killed, because on SIGTERM the OSD would first write all its objects to disk.
stop_ceph() {
    expect_running "mon-$CEPH_TRANSPORT"
    expect_running "osd-$CEPH_TRANSPORT"
    kill_all_but daemon
}
