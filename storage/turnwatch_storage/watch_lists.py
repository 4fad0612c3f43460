from turnwatch_core.records import WatchLists
from turnwatch_storage.database import Database


def get_watch_lists(database: Database) -> WatchLists:
    sql = "SELECT * FROM watch_lists ORDER BY revision DESC LIMIT 1"
    return next(iter(database.select(WatchLists, sql)), WatchLists())
