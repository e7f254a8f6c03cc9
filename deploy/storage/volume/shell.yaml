# A pod that only mounts the volume, for `kubectl cp` to copy files in and out.
apiVersion: v1
kind: Pod
metadata:
  name: shell
  namespace: daskcaus
spec:
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: { type: RuntimeDefault }
  containers:
    - name: shell
      image: busybox:1.37
      args: [sleep, "86400"]
      resources:
        requests: { cpu: 100m, memory: 128Mi }
        limits: { cpu: "1", memory: 128Mi }
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: { drop: [ALL] }
      volumeMounts:
        - { name: data, mountPath: /data }
  volumes:
    - { name: data, persistentVolumeClaim: { claimName: daskcaus-data } }
