"""The state of a Markov chain, and the moves on it. Nothing here knows of Dask or pandas."""
