# Interchangeable daemons behind one address, for calls that bring their operands and store nothing.
apiVersion: v1
kind: Service
metadata:
  name: scatterd
spec:
  selector:
    app.kubernetes.io/name: scatterd
    app.kubernetes.io/component: stateless
  ports:
    - {name: http, port: 8470, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scatterd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: scatterd
      app.kubernetes.io/component: stateless
  template:
    metadata:
      labels:
        app.kubernetes.io/name: scatterd
        app.kubernetes.io/component: stateless
    spec:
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
              app.kubernetes.io/component: stateless
      volumes:
        - name: token
          secret:
            secretName: scatterd-token
            defaultMode: 0440
            items: [{key: token, path: token}]
        - {name: spill, emptyDir: {}} # for downloads that memory has no room for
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
          env:
            - {name: SCATTERD_DATA_DIR, value: ""} # no log and no snapshots
          lifecycle:
            # Keeps serving until the Service has stopped sending calls here.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          volumeMounts:
            - {name: token, mountPath: /etc/scatterd, readOnly: true}
            - {name: spill, mountPath: /data}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: scatterd
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: scatterd}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
