# shellcheck shell=bash
# Images made of local files, and a Kubernetes cluster of one node. Source this after system/lib.sh and
# loading/lib.sh. A test calls `confine_test` first, and then runs under the script `confine`.
HERE=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
SELF=$(realpath "$0")
readonly API_ADDRESS=10.96.0.1

# Runs the calling test again under `confine`, and ends with its status. Returns if that has happened.
confine_test() {
    if [[ ${CONFINED-} ]]; then
        PATH=$BUILD/unpacked/root/usr/bin:$BUILD/unpacked/root/usr/sbin:$PATH
        CNI_PLUGINS=$BUILD/unpacked/root/usr/lib/cni
        [[ -d $CNI_PLUGINS ]] || CNI_PLUGINS=/usr/lib/cni
        export HOME=$WORK
        unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
        return
    fi
    ! is_sanitized || skip "an image has no sanitizer's runtime"
    ((EUID == 0)) || skip "a container runtime needs root"
    [[ -d /sys/fs/cgroup/memory ]] || skip "the runtimes are confined only under cgroup v1"
    "$HERE/confine" "$SELF" "$BUILD" "${FUNCNAME[1]}"
    exit
}

# add_libraries ROOT FILE...: copies the libraries that the files need from this system.
add_libraries() {
    ldd "${@:2}" | awk '/^\t/ { for (i = 1; i <= NF; i++) if ($i ~ "^/(usr/)?lib") print $i }' | sort -u |
        xargs cp --dereference --parents --target-directory "$1"
}

# make_root ROOT [PROGRAM]...: makes a folder with BusyBox, and with these programs of this system.
make_root() {
    local program

    mkdir -p "$1"/{bin,etc,tmp,usr/bin}
    cp /bin/busybox "$1/bin"
    for program in sh sleep ls cat; do
        ln -s busybox "$1/bin/$program"
    done
    for program in "${@:2}"; do
        cp "$(type -P "$program")" "$1/usr/bin"
    done
    (($# > 1)) || return 0
    add_libraries "$1" "$1"/usr/bin/*
    install -D {,"$1"}"/lib/$(cc -dumpmachine)/libgcc_s.so.1" # glibc loads this library as a thread exits.
}

# import_image ROOT NAME: gives containerd the folder as an image, whose default command sleeps.
import_image() {
    mkdir "$1.image"
    tar -cf "$1.image/layer.tar" -C "$1" .
    jq -n --arg layer "sha256:$(sha256sum <"$1.image/layer.tar" | cut -d ' ' -f 1)" \
        --arg architecture "$(dpkg --print-architecture)" \
        '{$architecture, os: "linux", rootfs: {type: "layers", diff_ids: [$layer]},
          config: {Env: ["PATH=/usr/bin:/bin"], Cmd: ["sleep", "3600"]}}' >"$1.image/config.json"
    jq -n --arg name "$2" '[{Config: "config.json", RepoTags: [$name], Layers: ["layer.tar"]}]' \
        >"$1.image/manifest.json"
    tar -c -C "$1.image" manifest.json config.json layer.tar | ctr -n k8s.io images import - >/dev/null
    rm -r "$1.image"
}

start_containerd() {
    mkdir cni
    cat >cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "isGateway": true,
 "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
END
    cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:test"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "$CNI_PLUGINS", conf_dir = "$WORK/cni"}
END
    start containerd containerd --config containerd.toml
    eventually test -S /run/containerd/containerd.sock
    make_root pause
    import_image pause localhost/pause:test
}

# Every component is the administrator. Pods have service accounts, which RBAC restricts.
make_credentials() {
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=cluster -addext "subjectAltName=IP:$API_ADDRESS" \
        -keyout cluster.key -out cluster.crt 2>/dev/null
    echo 'secret,admin,admin,system:masters' >tokens.csv
    export KUBECONFIG=$WORK/kubeconfig
    cat >kubeconfig <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://$API_ADDRESS", certificate-authority: $WORK/cluster.crt}}]
users: [{name: admin, user: {token: secret}}]
contexts: [{name: test, context: {cluster: test, user: admin}}]
current-context: test
END
}

start_kubelet() {
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: 0
failSwapOn: false
volumePluginDir: /var/lib/kubelet/volume-plugins
resolvConf: ""
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
nodeStatusUpdateFrequency: 1s
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
END
    start kubelet kubelet --config kubelet.yaml --kubeconfig kubeconfig --node-ip "$API_ADDRESS"
}

# A test that fails prints pods.log, and the pods' own logs go with the namespace.
follow_pod_logs() {
    while sleep 2; do
        tail -n 8 /var/log/pods/*/*/*.log >pods.log 2>&1 || true
    done
}

is_api_ready() {
    expect_running apiserver
    kubectl get --raw /readyz &>/dev/null
}

# The API server listens on the address of its own service, so the cluster needs no kube-proxy.
start_cluster() {
    ip address add "$API_ADDRESS/32" dev lo
    make_credentials
    start etcd etcd --data-dir /var/lib/etcd
    start apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 \
        --advertise-address "$API_ADDRESS" --service-cluster-ip-range 10.96.0.0/24 --authorization-mode RBAC \
        --tls-cert-file cluster.crt --tls-private-key-file cluster.key --token-auth-file tokens.csv \
        --service-account-{key,signing-key}-file=cluster.key --service-account-issuer "https://$API_ADDRESS" \
        --kubelet-preferred-address-types InternalIP
    start_containerd
    eventually is_api_ready
    start controllers kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
        --root-ca-file cluster.crt --controllers daemonset,serviceaccount,root-ca-cert-publisher,nodelifecycle
    start scheduler kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
    start_kubelet
    start events kubectl get events --all-namespaces --watch
    start pods follow_pod_logs
}
