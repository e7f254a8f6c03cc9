# A batch job with a cluster of its own, which the operator removes when the job ends.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: daskcaus
resources:
  - ../base
  - job.yaml
patches:
  # The base's cluster serves only as a template here.
  - target: { kind: DaskCluster }
    patch: |-
      - op: add
        path: /metadata/annotations
        value: { config.kubernetes.io/local-config: "true" }
replacements:
  - source: { kind: DaskCluster, fieldPath: spec }
    targets:
      - select: { kind: DaskJob }
        fieldPaths: [spec.cluster.spec]
  - source: { kind: DaskJob, fieldPath: metadata.name }
    targets:
      - select: { kind: DaskJob }
        fieldPaths: ["spec.cluster.spec.scheduler.service.selector.[dask.org/cluster-name]"]
  - source: { kind: DaskCluster, fieldPath: spec.worker.spec.securityContext }
    targets:
      - select: { kind: DaskJob }
        fieldPaths: [spec.job.spec.securityContext]
        options: { create: true }
  - source: { kind: DaskCluster, fieldPath: spec.worker.spec.volumes }
    targets:
      - select: { kind: DaskJob }
        fieldPaths: [spec.job.spec.volumes]
        options: { create: true }
  - source: { kind: DaskCluster, fieldPath: spec.worker.spec.containers.0.image }
    targets:
      - select: { kind: DaskJob }
        fieldPaths: [spec.job.spec.containers.0.image]
        options: { create: true }
  - source: { kind: DaskCluster, fieldPath: spec.worker.spec.containers.0.securityContext }
    targets:
      - select: { kind: DaskJob }
        fieldPaths: [spec.job.spec.containers.0.securityContext]
        options: { create: true }
  - source: { kind: DaskCluster, fieldPath: spec.worker.spec.containers.0.volumeMounts }
    targets:
      - select: { kind: DaskJob }
        fieldPaths: [spec.job.spec.containers.0.volumeMounts]
        options: { create: true }
  - source: { kind: DaskCluster, fieldPath: spec.worker.spec.containers.0.envFrom }
    targets:
      - select: { kind: DaskJob }
        fieldPaths: [spec.job.spec.containers.0.envFrom]
        options: { create: true }
