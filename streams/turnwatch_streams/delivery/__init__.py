"""Sending handoffs and alerts to webhooks and bot platforms."""
