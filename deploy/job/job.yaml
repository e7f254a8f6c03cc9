apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: daskcaus-job
spec:
  cluster:
    spec: {} # kustomization.yaml fills this in from ../base, as it does the runner's image and storage.
  job:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: runner
          env:
            - name: DATA # A folder on the volume, or s3://bucket/folder
              value: /data
          args:
            - sh
            - -ec
            - |
              cluster="--scheduler $DASK_SCHEDULER_ADDRESS --timeout 600"
              daskcaus ingest "$DATA/instances.csv" --labels "$DATA/labels.csv" -o "$DATA/bags.zarr"
              daskcaus fit "$DATA/bags.zarr" -o "$DATA/bags.model" $cluster
              daskcaus predict "$DATA/bags.model" "$DATA/bags.zarr" -o "$DATA/predictions.csv" $cluster
          resources:
            requests: { cpu: "1", memory: 4Gi }
            limits: { cpu: "1", memory: 4Gi }
