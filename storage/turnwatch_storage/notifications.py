"""How the latest notification to each recipient ended."""

from turnwatch_core.records import NotificationResult
from turnwatch_storage.database import Database


def list_results(database: Database) -> list[NotificationResult]:
    return database.select(NotificationResult, "SELECT * FROM notification_results FINAL")
