apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: daskcaus
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: &pod-security
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: scheduler
          image: daskcaus
          args: [dask, scheduler, --host, 0.0.0.0]
          ports:
            - { name: tcp-comm, containerPort: 8786 }
            - { name: http-dashboard, containerPort: 8787 }
          resources:
            requests: { cpu: "1", memory: 4Gi }
            limits: { cpu: "1", memory: 4Gi }
          readinessProbe: &readiness
            httpGet: { port: http-dashboard, path: /health }
            periodSeconds: 2
            timeoutSeconds: 30
          # Lenient, since a busy process may be slow to answer and a restart loses its work.
          livenessProbe: &liveness
            httpGet: { port: http-dashboard, path: /health }
            periodSeconds: 30
            timeoutSeconds: 30
            failureThreshold: 10
          securityContext: &container-security
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: scratch, emptyDir: {} }
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: daskcaus
        dask.org/component: scheduler
      ports:
        - { name: tcp-comm, port: 8786, targetPort: tcp-comm }
        - { name: http-dashboard, port: 8787, targetPort: http-dashboard }
  worker:
    replicas: 2
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: *pod-security
      containers:
        - name: worker
          image: daskcaus
          args:
            - dask
            - worker
            - --name=$(DASK_WORKER_NAME)
            - --host=$(POD_IP)
            - --nthreads=$(CPU_LIMIT)
            - --memory-limit=$(MEMORY_LIMIT)
            - --dashboard-address=:8788
          # The worker takes its limits from the container's, so the two can't drift apart.
          env:
            - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            - { name: CPU_LIMIT, valueFrom: { resourceFieldRef: { resource: limits.cpu } } }
            - { name: MEMORY_LIMIT, valueFrom: { resourceFieldRef: { resource: limits.memory } } }
          envFrom:
            - secretRef: { name: daskcaus-s3, optional: true }
          ports:
            - { name: http-dashboard, containerPort: 8788 }
          resources:
            requests: { cpu: "1", memory: 4Gi }
            limits: { cpu: "1", memory: 4Gi }
          readinessProbe: *readiness
          livenessProbe: *liveness
          securityContext: *container-security
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: scratch, emptyDir: {} }
