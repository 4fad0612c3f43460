"""Sends notifications through Apprise."""
