apiVersion: v1
kind: Namespace
metadata:
  name: scatterd
  labels:
    pod-security.kubernetes.io/enforce: restricted
