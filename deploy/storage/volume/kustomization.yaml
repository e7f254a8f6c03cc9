# Mounts the claim in claim.yaml at /data, on the workers and on the job's runner.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: DaskCluster }
    patch: |-
      - op: add
        path: /spec/worker/spec/volumes/-
        value: { name: data, persistentVolumeClaim: { claimName: daskcaus-data } }
      - op: add
        path: /spec/worker/spec/containers/0/volumeMounts/-
        value: { name: data, mountPath: /data }
