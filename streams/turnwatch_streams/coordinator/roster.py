"""The human agents: their load, their expertise, and which one suits a dialog."""

from collections.abc import Iterable, Mapping

from msgspec.structs import asdict

from turnwatch_core.messages import SetAgent, Summary
from turnwatch_core.records import Agent, Handoff
from turnwatch_streams.coordinator.context import CoordinatorContext, get_or_create_recent
from turnwatch_streams.coordinator.state import ExpertiseCredit

# A declared skill counts as this many solved dialogs, and a share needs as many to be trusted.
_PRIOR_DIALOGS = 5
_MAX_AGENTS = 20_000  # whose solved dialogs are counted, on the roster or not


def set_agent(context: CoordinatorContext, command: SetAgent, load: int) -> None:
    agents, agent_id = context.state.agents, command.profile.agent_id
    fields = asdict(command.profile)
    if agent_id in agents:
        fields |= {name: getattr(agents[agent_id], name) for name in command.unchanged}
    agents[agent_id] = Agent(**fields, load=load)
    _publish_agent(context, agent_id)


def remove_agent(context: CoordinatorContext, agent_id: str) -> str | None:
    agent = context.state.agents.pop(agent_id, None)
    if agent is None:
        return "no such agent"
    agent.removed = True
    context.publish(agent)
    return None


def set_load(context: CoordinatorContext, agent_id: str, load: int) -> None:
    if agent := context.state.agents.get(agent_id):
        agent.load = load
        context.publish(agent)


def credit_agent(
    context: CoordinatorContext, summary: Summary, assigned: str | None = None
) -> None:
    """Count a dialog toward its agent's expertise, unless it failed. Labels outrank guesses."""
    dialog, labels = summary.status, summary.labels
    earlier = context.get_credit(dialog.dialog_id, dialog.episode)
    assigned = assigned or (earlier.agent_id if earlier else None)
    agent_id = labels.agent_id or dialog.agent_id or assigned
    category = labels.category or dialog.category
    new = ExpertiseCredit(agent_id, category, not labels.failed) if agent_id and category else None
    if new != earlier:
        _add_solved_count(context, earlier, -1)
        _add_solved_count(context, new, +1)
    context.mark_closed(dialog.dialog_id, dialog.episode, new)


def _add_solved_count(
    context: CoordinatorContext, credit: ExpertiseCredit | None, delta: int
) -> None:
    if credit and credit.counted:
        solved = get_or_create_recent(context.state.solved, credit.agent_id, {}, _MAX_AGENTS)
        solved[credit.category] = max(0, solved.get(credit.category, 0) + delta)
        _publish_agent(context, credit.agent_id)


def _publish_agent(context: CoordinatorContext, agent_id: str) -> None:
    if agent := context.state.agents.get(agent_id):
        agent.expertise = compute_expertise(context.state.solved.get(agent_id, {}), agent.skills)
        context.publish(agent)


def compute_expertise(solved: Mapping[str, int], skills: Iterable[str]) -> dict[str, float]:
    """One row of the matrix. Shares, not counts, or the busiest agent would win every topic."""
    counts = dict(solved)
    for skill in set(skills):
        counts[skill] = counts.get(skill, 0) + _PRIOR_DIALOGS
    total = sum(counts.values()) + _PRIOR_DIALOGS
    return {category: count / total for category, count in counts.items() if count}


def is_free(agent: Agent) -> bool:
    return agent.present and agent.load < agent.capacity


def is_present(agents: Mapping[str, Agent], agent_id: str) -> bool:
    return agent_id in agents and agents[agent_id].present


def has_agent_on_duty(agents: Iterable[Agent], handoff: Handoff) -> bool:
    """Whether anyone could take the handoff, once they are free."""
    return any(
        agent.present
        and agent.capacity > 0
        and agent.agent_id != handoff.from_agent_id
        and _speaks_language(agent, handoff.language)
        for agent in agents
    )


def select_agent(agents: Iterable[Agent], handoff: Handoff) -> Agent | None:
    others = (agent for agent in agents if agent.agent_id != handoff.from_agent_id)
    return select_best_agent(others, handoff.categories, handoff.language)


def select_best_agent(
    agents: Iterable[Agent], categories: Mapping[str, float], language: str | None
) -> Agent | None:
    """The best suited of the free agents who speak the language; on a tie, the least busy."""

    def get_rank(agent: Agent) -> tuple[float, float, str]:
        fit = sum(share * agent.expertise.get(name, 0.0) for name, share in categories.items())
        return fit, -agent.load / agent.capacity, agent.agent_id

    candidates = (agent for agent in agents if is_free(agent) and _speaks_language(agent, language))
    return max(candidates, key=get_rank, default=None)


def _speaks_language(agent: Agent, language: str | None) -> bool:
    if not language or not agent.languages:
        return True
    return _get_primary_language(language) in map(_get_primary_language, agent.languages)


def _get_primary_language(tag: str) -> str:
    return tag.replace("_", "-").partition("-")[0].lower()
