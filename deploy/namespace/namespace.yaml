apiVersion: v1
kind: Namespace
metadata:
  name: daskcaus
  labels:
    pod-security.kubernetes.io/enforce: restricted
