"""AnnData objects and .h5ad files."""
