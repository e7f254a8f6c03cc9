# Whoever reaches a Dask scheduler or worker can run code on it. Port forwarding, which dc.connect uses,
# is governed by RBAC and not by this policy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dask-is-private
spec:
  podSelector:
    matchExpressions:
      - { key: dask.org/cluster-name, operator: Exists }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - { key: dask.org/cluster-name, operator: Exists }
        - podSelector:
            matchLabels:
              daskcaus/client: "true"
    # The operator asks the scheduler how many workers it wants, and which may be retired.
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: dask-operator
          podSelector:
            matchLabels:
              app.kubernetes.io/name: dask-kubernetes-operator
      ports:
        - port: 8786
        - port: 8787
