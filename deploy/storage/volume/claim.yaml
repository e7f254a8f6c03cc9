# Pods on several nodes share it, so its storage class must offer ReadWriteMany (NFS, CephFS, EFS, ...).
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: daskcaus-data
  namespace: daskcaus
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
