#!/bin/bash
# The node agent and its manifest, under the real kubelet, API server, scheduler and containerd.
# labels: programs unsanitized
source "$(dirname "$0")/../system/lib.sh"
source "$(dirname "$0")/../system/shares-lib.sh"
source "$(dirname "$0")/../loading/lib.sh"
source "$(dirname "$0")/lib.sh"

readonly MANIFEST=packaging/kubernetes/fairverbs.yaml

# Call this before confine_test, while the packages can still be fetched.
use_kubernetes() {
    use_conda kubernetes kubernetes-{client,node,server}=1.34
    PATH=$CONDA/bin:$PATH
}

# Starts a cluster that has the product's image, and copies the manifest.
prepare_cluster() {
    start_cluster
    "$SCRIPTS/make-image-root" "$BUILD" product
    import_image product localhost/fairverbs:0.2.0
    install -D "$SCRIPTS/../$MANIFEST" "$MANIFEST"
    FAIRVERBS_DIR=/run/fairverbs
}

# A port of 8 units, which is slow enough for the CPU to fill.
slow_the_port() {
    sed -i 's/# link-rate = .*/link-rate = 200Mbit/; s/unit: 1Gbit/unit: 25Mbit/' "$MANIFEST"
}

# type_in NUMBER: runs that block of commands of the guide.
type_in() {
    awk -v wanted="$1" '/^```/ { inside = $0 == "```sh" && ++count == wanted; next } inside' \
        "$SCRIPTS/../docs/guides/kubernetes.md" >typed
    [[ -s typed ]] || fail "the guide has no block $1"
    image=localhost/fairverbs:0.2.0 timeout "$PATIENCE_S" bash -e typed
}

# prints PATTERN COMMAND...
prints() {
    [[ $("${@:2}" 2>&1) =~ $1 ]]
}

offers() {
    prints "^$1\$" kubectl get node node -o 'jsonpath={.status.allocatable.fairverbs/bandwidth}'
}

# run_pod NAME UNITS [FILTER]: starts a pod that loads the port. A jq filter edits the pod, whose container is `c`.
run_pod() {
    jq -n --arg name "$1" --arg units "$2" 'def c: .spec.containers[0];
        {apiVersion: "v1", kind: "Pod", metadata: {$name}, spec: {terminationGracePeriodSeconds: 1, containers: [
            {name: "main", image: "localhost/fairverbs:0.2.0", resources: {limits: {"fairverbs/bandwidth": $units}},
             command: ("fairverbs bench load --duration=300s --events --depth=2048" | split(" "))}]}} | '"${3:-.}" |
        kubectl apply -f - >/dev/null
}

# pod_shows NAME PATTERN
pod_shows() {
    prints "$2" kubectl describe pod "$1"
}

# has_terms account|tenant NAME FILTER VALUE
has_terms() {
    [[ $(fairverbs "$1" list --json 2>/dev/null | jq -c ".$1s[] | select(.name == \"$2\") | $3") == "$4" ]]
}

is_busy() {
    fairverbs status &>/dev/null && status_shows "tenant(\"$1\").rate_bps > 0"
}

# container_id NAMESPACE NAME: prints the id of that container of the namespace's first pod.
container_id() {
    kubectl -n "$1" get pods -o json | jq -r --arg name "$2" \
        '.items[0].status.containerStatuses[] | select(.name == $name).containerID | ltrimstr("containerd://")'
}

# signal_container SIGNAL ID: the kubelet restarts a container that ends.
signal_container() {
    ctr -n k8s.io tasks kill --signal "$1" "$2"
}

has_registered() {
    [[ $(cat /var/log/pods/fairverbs_*/agent/*.log | grep -c 'the kubelet has registered') -ge $1 ]]
}

test_guide_divides_the_port_by_units() { # labels: serial
    use_kubernetes
    confine_test
    prepare_cluster
    slow_the_port
    type_in 2
    eventually offers 8
    type_in 3
    eventually is_busy train
    eventually is_busy backup
    expect_shares 30000000 train=75 backup=25
    expect_output '^ *train +research +[a-z]+ +3 ' type_in 4
    has_terms account research '[.weight, .min_rate_bps]' '[3,75000000]' || fail "$(fairverbs account list)"
    expect_output '^fairverbs_tenant_request_bytes_total.*account="research",tenant="train"} [1-9]' \
        curl --silent "http://$API_ADDRESS:9880/metrics"
    expect_equal "the daemon's capabilities" 0000000000000000 \
        "$(awk '/^Cap/ { print $2 }' "/proc/$(status .daemon_pid)/status" | sort -u)"

    type_in 5
    eventually status_shows 'tenant("backup").rate_bps > 180e6'
    eventually prints "ended: tenant 'train' of account 'research': request_bytes=[1-9]" type_in 6
    ! grep -q research /run/fairverbs/state.json || fail "the namespace's terms outlast its pods"

    run_pod capped 2 '.metadata.annotations = {"fairverbs/max-rate": "60Mbit", "fairverbs/class": "Bulk"} |
        c.env = [{name: "FAIRVERBS_TENANT", value: "other"}, {name: "FAIRVERBS_WEIGHT", value: "900"}]'
    run_pod malformed 1 '.metadata.annotations["fairverbs/max-rate"] = "fast"'
    run_pod unknown 1 '.metadata.annotations["fairverbs/weight"] = "9"'
    run_pod greedy 9
    eventually has_terms tenant capped '[.weight, .max_rate_bps, .pinned_class]' '[2,60000000,"bulk"]'
    eventually pod_shows malformed "fairverbs: annotation fairverbs/max-rate 'fast': give a rate"
    eventually pod_shows unknown "fairverbs: annotation fairverbs/weight is unknown"
    eventually pod_shows greedy "Insufficient fairverbs/bandwidth"
    has_terms account default .weight 2 || fail "refused pods count: $(fairverbs account list)"
    kubectl annotate --overwrite pod malformed fairverbs/max-rate=10Mbit
    eventually has_terms tenant malformed .max_rate_bps 10000000
    type_in 7
}

test_agent_survives_restarts() { # labels: extended serial
    local container

    use_kubernetes
    confine_test
    prepare_cluster
    slow_the_port
    type_in 2
    run_pod first 3
    eventually is_busy first

    stop kubelet
    start_kubelet
    eventually has_registered 2
    run_pod second 1
    eventually has_terms account default .weight 4

    # The new agent has only the files to tell it of the two pods.
    signal_container KILL "$(container_id fairverbs agent)"
    kubectl delete pod second
    eventually has_terms account default .weight 3
    eventually has_registered 3

    # Without its state, the new daemon has only the agent to tell it of the namespace.
    rm /run/fairverbs/state.json
    signal_container KILL "$(container_id fairverbs daemon)"
    eventually pod_shows first 'Restart Count: +[1-9]'
    eventually has_terms account default '[.weight, .min_rate_bps]' '[3,75000000]'
    eventually is_busy first

    signal_container STOP "$(container_id fairverbs daemon)"
    run_pod third 1
    eventually pod_shows third 'fairverbs: .*daemon'
    signal_container CONT "$(container_id fairverbs daemon)"
    eventually is_busy third
    expect_shares 30000000 first=75 third=25
    offers 8 || fail "the node's units have changed"

    kubectl delete pod first
    container=$(container_id default main)
    kill_outright apiserver
    signal_container KILL "$container"
    eventually compgen -G '/var/log/pods/default_third_*/main/1.log'
    eventually is_busy third
}

# Makes the node look as if it had a NIC. The device files are other names for /dev/null.
add_device_files() {
    mount -t tmpfs tmpfs /sys/class
    mkdir -p /sys/class/{net,misc/rdma_cm,infiniband_verbs/uverbs9} /run/dev/infiniband
    mknod -m 666 /run/dev/infiniband/rdma_cm c 1 3
    mknod -m 666 /run/dev/infiniband/uverbs9 c 1 3
    cp -axn /dev/. /run/dev
    mount --rbind /dev/pts /run/dev/pts
    mount --make-private /dev
    mount --rbind /run/dev /dev
}

test_stock_programs_connect_between_pods() {
    local long address stock

    use_kubernetes
    confine_test
    [[ ! -e /dev/infiniband ]] || skip "this host has RDMA devices"
    add_device_files
    prepare_cluster
    make_root stock rping
    import_image stock localhost/stock:test
    type_in 2
    eventually offers '[1-9][0-9]*'

    # The pods meet the "restricted" standard, and their image has nothing of ours.
    kubectl label namespace default pod-security.kubernetes.io/enforce=restricted
    stock='c.image = "localhost/stock:test" | .spec.restartPolicy = "Never" | c.securityContext = {runAsUser: 1000,
        runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: ["ALL"]}, seccompProfile: {type: "RuntimeDefault"}}'
    run_pod server 1 "$stock"' | c.command = ["rping", "-s", "-P", "-a", "0.0.0.0"]'
    eventually has_terms tenant server .account '"default"'
    has_terms account default .min_rate_bps 1000000000 || fail "a unit is not 1 Gb/s: $(fairverbs account list)"
    eventually pod_shows server 'Status: +Running'
    kubectl exec server -- cat /dev/infiniband/{rdma_cm,uverbs9} || fail "the pod cannot open the device files"
    address=$(kubectl get pod server -o 'jsonpath={.status.podIP}')

    stop kubelet
    start_kubelet
    eventually has_registered 2

    # Only an init container of the client holds units, and the client's name is too long for a tenant.
    long=client-$(printf '%070d' 0)
    run_pod "$long" 1 "$stock"' | c.command = ["rping", "-c", "-v", "-V", "-C", "5", "-a", "'"$address"'"] |
        .spec.initContainers = [c | .name = "ping"] | c.resources = {} | c.command = ["ls", "/etc"]'
    eventually pod_shows "$long" 'Status: +Succeeded'
    expect_output 'rdma-ping-4' kubectl logs "$long" -c ping
    ! prints preload kubectl logs "$long" -c main || fail "a container without units is enrolled"
    eventually prints "ended: tenant 'client-0{47}~[0-9a-f]{8}' of account 'default': request_bytes=[1-9]" type_in 6
}

run_test "$@"
