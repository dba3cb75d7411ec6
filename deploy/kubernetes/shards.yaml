# Daemons that keep tensors. Shard N is http://scatterd-shard-N.scatterd-shards.scatterd:8470.
apiVersion: v1
kind: Service
metadata:
  name: scatterd-shards
spec:
  clusterIP: None
  # A shard that is loading its snapshot then answers 503, rather than have no address.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: scatterd
    app.kubernetes.io/component: shard
  ports:
    - {name: http, port: 8470, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: scatterd-shard
spec:
  serviceName: scatterd-shards
  # A table stays on the shards that it was made on. Copy it before you lower this.
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: scatterd
      app.kubernetes.io/component: shard
  template:
    metadata:
      labels:
        app.kubernetes.io/name: scatterd
        app.kubernetes.io/component: shard
    spec:
      automountServiceAccountToken: false
      # Kubernetes would otherwise set SCATTERD_* variables of its own, named after the Services.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 300 # the daemon's grace period, and then the snapshot
      securityContext:
        runAsNonRoot: true
        runAsUser: 8470
        runAsGroup: 8470
        fsGroup: 8470
        # Otherwise each start would open the daemon's private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: shard
      volumes:
        - name: token
          secret:
            secretName: scatterd-token
            defaultMode: 0440
            items: [{key: token, path: token}]
      containers:
        - name: scatterd
          image: scatterd
          args: [--token-file=/etc/scatterd/token]
          ports:
            - {name: http, containerPort: 8470}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          # The daemon takes its worker count and its memory budget from these limits.
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {cpu: "4", memory: 16Gi}
          volumeMounts:
            - {name: token, mountPath: /etc/scatterd, readOnly: true}
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          # Four times the data for two checkpoints and the log, and once more for an export under
          # writes. Each write waits for a flush, so choose a storage class of SSDs.
          requests: {storage: 64Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scatterd-shard
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: scatterd
      app.kubernetes.io/component: shard
