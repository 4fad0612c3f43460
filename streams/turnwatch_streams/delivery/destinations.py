"""The platforms that the settings ask to hand off through."""

from turnwatch_core.settings import Connectors
from turnwatch_streams.delivery.chatwoot import ChatwootDestination
from turnwatch_streams.delivery.rasa import RasaDestination
from turnwatch_streams.delivery.worker import Destination


def build_platform_destinations(settings: Connectors) -> list[Destination]:
    rasa = settings.rasa
    servers = {rasa.get_bot_id(): rasa, **rasa.assistants}
    destinations: list[Destination] = [
        RasaDestination(bot_id, server) for bot_id, server in servers.items() if server.url
    ]
    if settings.chatwoot and settings.chatwoot.url:
        destinations.append(ChatwootDestination(settings.chatwoot))
    return destinations
