"""Reading the versions of the settings' sections."""

from turnwatch_core.records import SectionRevision
from turnwatch_storage.database import Database


def list_current_sections(database: Database) -> list[SectionRevision]:
    sql = "SELECT * FROM settings_sections ORDER BY revision DESC LIMIT 1 BY section"
    return database.select(SectionRevision, sql)


def list_versions(
    database: Database, section: str, max_version: int, limit: int
) -> list[SectionRevision]:
    """The newest first."""
    sql = """
        SELECT * FROM settings_sections FINAL
        WHERE section = %(section)s AND version <= %(max_version)s
        ORDER BY version DESC LIMIT %(limit)s
    """
    return database.select(
        SectionRevision, sql, section=section, max_version=max_version, limit=limit
    )
