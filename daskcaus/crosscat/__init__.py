"""CrossCat: which columns of a table share a cause, and how each group of columns clusters the rows.

From the outside in: `estimator` validates; `column_types` and `encoding` turn a table into numbers;
`schedule` and `chains` steer; `sweep`, `view_moves`, `row_moves` and `column_moves` sample; `consensus`,
`diagnostics` and `queries` read the samples.
"""
