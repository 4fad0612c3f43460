"""Evaluation of a model on labelled dialogs."""
