# Copies of the shards, for look-ups. Those of shard N are http://scatterd-lookups-N.scatterd:8470.
# A shard needs a Service and a Deployment here. They share one pod, so they are in one list.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Service
    metadata: {name: scatterd-lookups-0}
    spec:
      selector: &shard-0
        app.kubernetes.io/name: scatterd
        app.kubernetes.io/component: follower
        scatterd/shard: "0"
      ports: &ports
        - {name: http, port: 8470, targetPort: http}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: scatterd-lookups-0}
    spec:
      replicas: 2
      selector: {matchLabels: *shard-0}
      template:
        metadata: {labels: *shard-0}
        spec: &pod
          automountServiceAccountToken: false
          # Kubernetes would otherwise set SCATTERD_* variables of its own, named after the Services.
          enableServiceLinks: false
          terminationGracePeriodSeconds: 40
          securityContext:
            runAsNonRoot: true
            runAsUser: 8470
            runAsGroup: 8470
            fsGroup: 8470
            seccompProfile: {type: RuntimeDefault}
          topologySpreadConstraints:
            - topologyKey: kubernetes.io/hostname
              maxSkew: 1
              whenUnsatisfiable: ScheduleAnyway
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: follower
          volumes:
            - name: token
              secret:
                secretName: scatterd-token
                defaultMode: 0440
                items: [{key: token, path: token}]
            - {name: data, emptyDir: {}} # a new pod copies afresh, as a restored shard needs
          containers:
            - name: scatterd
              image: scatterd
              env:
                - name: SHARD
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['scatterd/shard']"}
              args:
                - --token-file=/etc/scatterd/token
                - --follow=http://scatterd-shard-$(SHARD).scatterd-shards:8470
                - --follow-token-file=/etc/scatterd/token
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
              # The Service sends it nothing until its first copy is whole.
              readinessProbe:
                httpGet: {path: /readyz, port: http}
                periodSeconds: 2
                timeoutSeconds: 2
              lifecycle:
                # Keeps serving until the Service has stopped sending calls here.
                preStop:
                  exec: {command: [sleep, "5"]}
              # As much memory and disk as a shard has.
              resources:
                requests: {cpu: "2", memory: 16Gi, ephemeral-storage: 64Gi}
                limits: {cpu: "2", memory: 16Gi}
              volumeMounts:
                - {name: token, mountPath: /etc/scatterd, readOnly: true}
                - {name: data, mountPath: /data}

  - apiVersion: v1
    kind: Service
    metadata: {name: scatterd-lookups-1}
    spec:
      selector: &shard-1
        app.kubernetes.io/name: scatterd
        app.kubernetes.io/component: follower
        scatterd/shard: "1"
      ports: *ports
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: scatterd-lookups-1}
    spec:
      replicas: 2
      selector: {matchLabels: *shard-1}
      template:
        metadata: {labels: *shard-1}
        spec: *pod

  - apiVersion: v1
    kind: Service
    metadata: {name: scatterd-lookups-2}
    spec:
      selector: &shard-2
        app.kubernetes.io/name: scatterd
        app.kubernetes.io/component: follower
        scatterd/shard: "2"
      ports: *ports
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: scatterd-lookups-2}
    spec:
      replicas: 2
      selector: {matchLabels: *shard-2}
      template:
        metadata: {labels: *shard-2}
        spec: *pod
