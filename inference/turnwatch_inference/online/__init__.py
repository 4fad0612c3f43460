"""Online learning: each bot's risk, learnt from this deployment's own labels."""

from turnwatch_inference.online.learners import BotLearners

__all__ = ["BotLearners"]
