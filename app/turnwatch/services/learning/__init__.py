"""The retraining loop: model versions, late labels, exports and backtests."""
