# fairverbs on each node of a cluster. Replace the image's name with yours. docs/reference/kubernetes.md
# gives the reason for each privilege.
apiVersion: v1
kind: Namespace
metadata:
  name: fairverbs
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: fairverbs, namespace: fairverbs}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fairverbs}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fairverbs}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fairverbs}
subjects:
  - {kind: ServiceAccount, name: fairverbs, namespace: fairverbs}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: fairverbs, namespace: fairverbs}
data:
  unit: 1Gbit
  fairverbs.conf: |
    [daemon]
    # A node without RDMA hardware gets fv0. A link rate gives every node an fv0 of that speed.
    # link-rate = 10Gbit
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: fairverbs, namespace: fairverbs}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: fairverbs}
  template:
    metadata:
      labels: {app.kubernetes.io/name: fairverbs}
      annotations: {kubectl.kubernetes.io/default-container: daemon}
    spec:
      serviceAccountName: fairverbs
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists, effect: NoSchedule}]
      hostPID: true
      hostNetwork: true
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # Running programs keep the files that they have mapped, because each file is replaced.
        - name: libraries
          image: localhost/fairverbs:0.2.0
          command: [cp, --recursive, --remove-destination, /usr/lib/fairverbs/., /libraries]
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: libraries, mountPath: /libraries}
      containers:
        # The capabilities serve only to enter the host's cgroup namespace. The daemon starts without them.
        - name: daemon
          image: localhost/fairverbs:0.2.0
          command: [nsenter, --target=1, --cgroup, setpriv, --bounding-set=-all, --no-new-privs, fairverbsd]
          args:
            - --config=/etc/fairverbs/fairverbs.conf
            - --state=/run/fairverbs/state.json
            - --metrics=$(NODE_IP):9880
          env:
            - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          ports:
            - {name: metrics, containerPort: 9880}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext:
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [SYS_ADMIN, SYS_PTRACE, SETPCAP]}
            appArmorProfile: {type: Unconfined}
          volumeMounts:
            - {name: folder, mountPath: /run/fairverbs}
            - {name: configuration, mountPath: /etc/fairverbs, readOnly: true}
        - name: agent
          image: localhost/fairverbs:0.2.0
          command: [fairverbs-kubernetes]
          args: [--node=$(NODE), --unit=$(UNIT), --libraries=/var/lib/fairverbs-libraries, --sysfs=/host/sys]
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: UNIT, valueFrom: {configMapKeyRef: {name: fairverbs, key: unit}}}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext: *unprivileged
          volumeMounts:
            - {name: folder, mountPath: /run/fairverbs}
            - {name: plugins, mountPath: /var/lib/kubelet/plugins_registry}
            - {name: allocations, mountPath: /var/lib/kubelet/device-plugins, readOnly: true}
            - {name: sysfs, mountPath: /host/sys, readOnly: true, recursiveReadOnly: IfPossible}
            - {name: credentials, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      volumes:
        - {name: folder, hostPath: {path: /run/fairverbs, type: DirectoryOrCreate}}
        - {name: libraries, hostPath: {path: /var/lib/fairverbs-libraries, type: DirectoryOrCreate}}
        - {name: plugins, hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}}
        - {name: allocations, hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}}
        - {name: sysfs, hostPath: {path: /sys, type: Directory}}
        - {name: configuration, configMap: {name: fairverbs}}
        - name: credentials
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
