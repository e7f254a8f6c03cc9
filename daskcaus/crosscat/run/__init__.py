"""Running chains as Dask tasks, and deciding when they have run long enough."""
