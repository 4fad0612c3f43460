// Who did what in one episode: its handoffs and the supervisors' actions, the newest first.

import { describeAction } from "../lib/actions.js";
import { formatTime } from "../lib/format.js";
import { html } from "../lib/view.js";
import { TRIGGERS } from "../live/status.js";

export function Timeline({ actions, handoffs, assignments = [], isExpanded }) {
  const events = [
    ...handoffs.flatMap(listHandoffEvents),
    ...assignments.map(toAssignmentEvent),
    ...actions.map(toActionEvent).reverse(),
  ]
    .filter(({ at }) => at)
    .sort((a, b) => a.at - b.at)
    .reverse();
  if (!events.length) return null;
  const [latest, ...earlier] = events.map(
    ({ at, actor, text }) => html`
      <time>${formatTime(at)}</time>
      <span>
        <b>${actor}</b>
        : ${text}
      </span>
    `,
  );
  return html`
    <details class="timeline" open=${isExpanded || undefined}>
      <summary aria-label="Who did what">${latest}</summary>
      <ol>
        ${earlier.map(
          (event) => html`<li>${event}</li>`,
        )}
      </ol>
    </details>
  `;
}

function toAssignmentEvent({ arrival, agent_id, escalated }) {
  const assignee = agent_id ?? (escalated ? "its queue" : "the bot");
  return { at: arrival, actor: "Platform", text: `Assigned to ${assignee}` };
}

function toActionEvent(action) {
  const refusal = action.refusal ? `, refused: ${action.refusal}` : "";
  return { at: action.at, actor: action.actor, text: describeAction(action) + refusal };
}

function listHandoffEvents(handoff) {
  const { trigger, status, note, agent_id, team, delivery } = handoff;
  const hasEnded = ["cancelled", "abandoned"].includes(status);
  const result = status === "shadow" ? " (shadow mode)" : hasEnded ? ` (${status}: ${note})` : "";
  const failure = delivery === "failed" ? ", not delivered" : "";
  return [
    { at: handoff.requested_at, actor: "Handoff", text: TRIGGERS[trigger] + result },
    {
      at: handoff.transferred_at,
      actor: "Handoff",
      text: `Sent to ${agent_id ?? team ?? "the queue"}${failure}`,
    },
    { at: handoff.picked_up_at, actor: agent_id ?? "An agent", text: "Picked up" },
  ];
}
