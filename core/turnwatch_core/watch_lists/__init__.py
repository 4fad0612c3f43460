"""Watch lists: signals that a team defines with a few example sentences."""
