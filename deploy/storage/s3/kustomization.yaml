# Holds the pods back until the Secret daskcaus-s3 exists. Its keys become their environment:
# AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and, for storage other than Amazon's, AWS_ENDPOINT_URL.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: DaskCluster }
    patch: |-
      - op: replace
        path: /spec/worker/spec/containers/0/envFrom/0/secretRef/optional
        value: false
