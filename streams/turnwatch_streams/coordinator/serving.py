"""Promoting a model, seeing that it serves, and taking a promotion back."""

from msgspec.structs import replace

from turnwatch_core.records import Alert, DialogStatus, StoredModel
from turnwatch_streams.coordinator.context import CoordinatorContext

_MAX_PROMOTIONS = 20
_LOAD_TIMEOUT_SECONDS = 120
_RESOLVE_AFTER_SECONDS = 600
_SUBJECT = "model"


def promote_model(context: CoordinatorContext, model: StoredModel) -> str | None:
    promoted = context.state.serving.promoted
    if promoted[-1:] == [model]:
        return f"{model.version} is already serving"
    _set_promotions(context, [*promoted, model][-_MAX_PROMOTIONS:])
    return None


def roll_back_model(context: CoordinatorContext, version: str) -> str | None:
    promoted = context.state.serving.promoted
    if not promoted or promoted[-1].version != version:
        return f"{version} is not the latest promotion"
    _set_promotions(context, promoted[:-1])
    return None


def check_model_version(context: CoordinatorContext, dialog: DialogStatus) -> None:
    """A worker that cannot load a promotion goes on with the model before, which looks healthy."""
    state = context.state
    if not state.serving.promoted or dialog.started_at < state.promoted_at + _LOAD_TIMEOUT_SECONDS:
        return
    expected_version = state.serving.promoted[-1].version
    if dialog.model_version not in (expected_version, None):
        state.model_mismatch_at = state.now
        if _SUBJECT not in state.alerts:
            alert = Alert(
                kind="model",
                title=f"The promoted model {expected_version} is not scoring every dialog",
                detail=f"A worker still uses {dialog.model_version}, and its log says why. "
                "Fix that, or run `turnwatch rollback`.",
                since=dialog.started_at,
                examples=[dialog.dialog_id],
            )
            context.fire(_SUBJECT, alert)
    elif state.now - state.model_mismatch_at > _RESOLVE_AFTER_SECONDS:
        context.resolve(_SUBJECT)


def _set_promotions(context: CoordinatorContext, promoted: list[StoredModel]) -> None:
    context.resolve(_SUBJECT)
    context.state.promoted_at = context.state.now
    context.state.serving = replace(context.state.serving, promoted=promoted)
    context.publish(context.state.serving)
