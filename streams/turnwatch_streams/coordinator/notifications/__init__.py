"""Which notifications are due. `delivery/notifications` sends them."""
