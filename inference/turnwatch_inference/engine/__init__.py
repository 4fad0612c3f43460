"""Incremental serving: cached state for each dialog, one step for each new turn."""
