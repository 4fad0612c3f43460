"""Building each kind of process from the settings, and running it."""
