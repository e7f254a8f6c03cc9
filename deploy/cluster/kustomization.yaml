# A standing cluster for notebooks, which grows with the work and shrinks to nothing.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: daskcaus
resources:
  - ../base
  - autoscaler.yaml
