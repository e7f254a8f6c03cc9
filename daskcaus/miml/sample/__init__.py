"""Which bags and instances a fit learns from."""
