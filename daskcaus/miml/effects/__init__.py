"""The effects of candidate causes, and the verdicts on them."""
