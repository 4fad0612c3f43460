// The choice of an agent. It follows the roster and the dialog until it is confirmed.

import { AgentLoad, getFreeCapacity } from "../components/agent-load.js";
import { Field } from "../components/controls.js";
import { Icon } from "../components/icon.js";
import { Modal } from "../components/modal.js";
import { html, useState } from "../lib/view.js";
import { isWaiting } from "../live/status.js";
import { getSuggestedAgent, isCurrentUser, live, useLiveState } from "../live/store.js";

export function HandOffModal({ loader, dialog, onConfirm }) {
  const { agents } = useLiveState().team;
  const row = loader.row ?? loader.detail ?? dialog;
  const [initialIds] = useState(() => rankAgents(row));
  const [choice, setChoice] = useState({}); // the request's body
  const agentsById = new Map(agents.map((agent) => [agent.agent_id, agent]));
  // No option moves or disappears, so the selection cannot shift to another agent.
  const agentIds = [...new Set([...initialIds, ...rankAgents(row)])];
  const obstacle = findObstacle(row, dialog.episode, choice.agent_id, agentsById);
  const isTeam = "team" in choice;
  const renderOption = (value, name, note, agent) => html`
    <label key=${value.agent_id ?? name}>
      <input
        type="radio"
        name="target"
        checked=${choice.agent_id === value.agent_id && isTeam === "team" in value}
        onChange=${() => setChoice(value)}
      />
      <bdi>${name}</bdi>
      <span class="quiet">${note}</span>
      ${agent && html`<${AgentLoad} agent=${agent} />`}
    </label>
  `;
  return html`
    <${Modal}
      title="Hand off"
      confirmLabel="Hand off"
      isDisabled=${!!obstacle}
      onConfirm=${() => onConfirm(choice)}
    >
      <p dir="auto">${dialog.dialog_id}</p>
      <div class="choices" role="radiogroup" aria-label="Agent">
        ${
          agents.length
            ? renderOption({}, "Best suited", describeBestAgent(row))
            : renderOption({}, "Your platform's queue")
        }
        ${agentIds.map((agent_id) => {
          const agent = agentsById.get(agent_id);
          return renderOption({ agent_id }, agent_id, agent?.skills.join(", ") ?? "removed", agent);
        })}
        ${renderOption({ team: "" }, "A team", "your platform picks one of its agents")}
      </div>
      ${
        isTeam &&
        html`
          <${Field}
            label="The team's id on your platform"
            required
            onInput=${(event) => setChoice({ team: event.target.value.trim() })}
          />
        `
      }
      ${[obstacle, ...listWarnings(row, agentsById.get(choice.agent_id))].map(
        (text) =>
          text &&
          html`
            <p class="warning" role="alert" data-tone=${text === obstacle ? "danger" : "caution"}>
              <${Icon} name="warning" />
              ${text}
            </p>
          `,
      )}
    <//>
  `;
}

/** The ids of those on duty: first the free ones, then by their expertise in the topic. */
function rankAgents({ category }) {
  const getExpertise = (agent) => Number(agent.expertise[category]) || 0;
  const isFree = (agent) => getFreeCapacity(agent) > 0;
  return live.team.agents
    .filter((agent) => agent.present)
    .sort((a, b) => isFree(b) - isFree(a) || getExpertise(b) - getExpertise(a))
    .map((agent) => agent.agent_id);
}

function describeBestAgent(row) {
  const agentId = getSuggestedAgent(row);
  return agentId === null ? "waits until someone is free" : agentId && `now ${agentId}`;
}

function findObstacle(row, episode, agentId, agentsById) {
  if (row.state === "closed" || row.episode !== episode) return "The dialog has ended.";
  if (!agentId) return null;
  if (!agentsById.has(agentId)) return `${agentId} has left the roster. Choose another agent.`;
  if (!agentsById.get(agentId).present) return `${agentId} has gone away. Choose another agent.`;
  const isOffered = isWaiting(row) && row.handoff.agent_id === agentId && !row.handoff.released_at;
  const isHolder = row.with_human && row.agent_id === agentId;
  return isOffered || isHolder ? `${agentId} already has this dialog.` : null;
}

function listWarnings({ claimed_by }, agent) {
  const isClaimedByOther = claimed_by && !isCurrentUser(claimed_by);
  const isBusy = agent?.present && !getFreeCapacity(agent);
  return [
    isClaimedByOther &&
      `${claimed_by} has claimed this dialog, and will be told if you hand it off.`,
    isBusy && `${agent.agent_id} is at capacity, so the customer will wait for them.`,
  ];
}
