apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: daskcaus
spec:
  cluster: daskcaus
  minimum: 0
  maximum: 20
