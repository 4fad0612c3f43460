"""Fitting a live model to whichever labels some dialogs have."""
