"""For development and tests. Not part of the distribution."""
