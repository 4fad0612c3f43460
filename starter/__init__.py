"""Builds the starter model. Run `python -m starter --help` from the repository's root."""
