"""MIMLcaus: the estimator, the stages of its fit, its results and their evaluation."""
