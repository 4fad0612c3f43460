"""The contract that every other package shares: events, records, settings and protocols."""
