# shellcheck shell=bash
# Runs an etcd cluster at $ETCD_IP, in the test's own network namespace. Source this after hosts/lib.sh.
ETCD_IP=127.0.0.1 ETCD_SCHEME=http SERVING_FLAGS=() CONTROL_FLAGS=()

url_of() {
    echo "$ETCD_SCHEME://$ETCD_IP:$((23790 + $1))"
}

start_member() {
    start "member-$1" etcd --name "$1" --data-dir "member-$1" --initial-cluster "$PEERS" \
        --listen-peer-urls "http://127.0.0.1:2380$1" --initial-advertise-peer-urls "http://127.0.0.1:2380$1" \
        --listen-client-urls "$(url_of "$1")" --advertise-client-urls "$(url_of "$1")" \
        --heartbeat-interval 50 --election-timeout 500 --logger zap --log-level warn "${SERVING_FLAGS[@]}"
}

# control ARGUMENT...: runs etcdctl against the cluster.
control() {
    env -i ETCDCTL_API=3 "$(type -P etcdctl)" --endpoints "$MEMBERS" "${CONTROL_FLAGS[@]}" "$@"
}

is_etcd_up() {
    control put probe 1 >/dev/null 2>&1
}

# start_etcd COUNT: starts that many members, and sets MEMBERS to their URLs.
start_etcd() {
    local member

    ip link set lo up
    MEMBERS='' PEERS=''
    for member in $(seq "$1"); do
        MEMBERS+=${MEMBERS:+,}$(url_of "$member")
        PEERS+=${PEERS:+,}$member=http://127.0.0.1:2380$member
    done
    for member in $(seq "$1"); do
        start_member "$member"
    done
    eventually is_etcd_up
}
