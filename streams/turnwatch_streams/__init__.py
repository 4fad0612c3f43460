"""The dialog step, the coordinator, and the two runtimes that drive them."""
