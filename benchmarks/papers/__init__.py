"""The experiments of the three papers that Turnwatch's models come from."""
