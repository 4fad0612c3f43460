// The agents and their load, along the bottom of the live screen.

import { AgentLoad, getFreeCapacity } from "../../components/agent-load.js";
import { Tag } from "../../components/controls.js";
import { formatCount, pluralize } from "../../lib/format.js";
import { html } from "../../lib/view.js";
import { isListComplete, isStale } from "../../live/health.js";
import { useLiveState } from "../../live/store.js";

const MAX_AGENTS = 60;

export function RosterBar() {
  const { agents } = useLiveState().team;
  const shownAgents = agents.toSorted((a, b) => b.present - a.present).slice(0, MAX_AGENTS);
  return html`
    <footer id="roster" aria-label="Agents" data-stale=${isStale()}>
      <h2>Agents</h2>
      ${isListComplete() && html`<${Summary} agents=${agents} />`}
      <ul tabindex="0">
        ${shownAgents.map(
          (agent) => html`
            <li
              key=${agent.agent_id}
              data-present=${agent.present}
              title=${[...agent.skills, ...agent.languages].join(", ")}
            >
              <bdi>${agent.agent_id}</bdi>
              <${AgentLoad} agent=${agent} />
            </li>
          `,
        )}
        ${
          agents.length > MAX_AGENTS &&
          html`<li>and ${formatCount(agents.length - MAX_AGENTS)} more</li>`
        }
      </ul>
    </footer>
  `;
}

function Summary({ agents }) {
  if (!agents.length)
    return html`<span class="quiet">No roster, so your platform's queue picks the agent</span>`;
  const freeCapacity = agents.reduce((sum, agent) => sum + getFreeCapacity(agent), 0);
  if (!freeCapacity)
    return html`<${Tag} tone="danger">Nobody is free<//>`;
  return html`<span class="quiet">Room for ${pluralize(freeCapacity, "dialog")}</span>`;
}
