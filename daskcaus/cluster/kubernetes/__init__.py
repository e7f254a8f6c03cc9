"""Clusters run by the Dask operator. Only `manifest` can be imported without the "kubernetes" extra."""
