# All that dc.connect("kubernetes") needs. Schedulers, workers and jobs get no API token at all.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: daskcaus-launcher
rules:
  - apiGroups: [kubernetes.dask.org]
    resources: [daskclusters]
    verbs: [get, create, delete]
  - apiGroups: [kubernetes.dask.org]
    resources: [daskworkergroups]
    verbs: [patch]
  - apiGroups: [kubernetes.dask.org]
    resources: [daskautoscalers]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: daskcaus-launcher
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: daskcaus-launcher
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: daskcaus-launcher
subjects: # Add your users or groups here.
  - kind: ServiceAccount
    name: daskcaus-launcher
