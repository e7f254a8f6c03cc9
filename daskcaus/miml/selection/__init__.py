"""Each label's candidate causes: Algorithm 1, its tests, and pruning."""
