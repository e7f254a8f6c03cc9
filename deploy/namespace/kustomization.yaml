# Applied once. It is kept apart from the cluster and the job, so that deleting those deletes no data.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: daskcaus
resources:
  - namespace.yaml
  - launcher.yaml
  - network-policy.yaml
