"""Scaling, k-means, and the bag-by-prototype table."""
