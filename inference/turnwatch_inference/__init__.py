"""Models: features, training, evaluation and incremental scoring."""
