"""`TurnRoute` calls its dependencies itself, so it must know all that its routes declare."""

from unittest.mock import MagicMock

from fastapi.routing import iter_route_contexts

from turnwatch.api import create_app, events, route
from turnwatch.api.access import SENDER_REQUIREMENT
from turnwatch.api.parameters import reject_unknown_parameters
from turnwatch_core.settings import load_settings


def test_no_dependency_is_skipped():
    app = create_app(MagicMock(settings=load_settings()), lambda: False)
    paths = {each.path for module in (events, route) for each in module.router.routes}
    dependencies = {
        context.path: [dependency.call for dependency in context.dependant.dependencies]
        for context in iter_route_contexts(app.routes)
        if context.path in paths
    }
    expected = [reject_unknown_parameters, SENDER_REQUIREMENT]
    assert dependencies == {"/v1/events": expected, "/v1/route": expected}
