"""From turns to numbers, by the same code in training and serving."""
