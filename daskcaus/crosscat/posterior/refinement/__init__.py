"""Predictions that go beyond the paper's model. All of it is learned from cells that are left out in turn.

`features` completes rows with the model's expectations, `regression` follows smooth relations in them,
`pooling` weighs distributions, `calibration` corrects them, and `predictor` joins these for one column.
"""
