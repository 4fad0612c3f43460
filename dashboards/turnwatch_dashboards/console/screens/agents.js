// The roster: who can take a handoff, how many at once, in which languages and on which topics.

import { AgentLoad, getFreeCapacity } from "../components/agent-load.js";
import { Button, Field, Identifier, Placeholder, SearchBox, Tag } from "../components/controls.js";
import { splitTerms } from "../components/highlight.js";
import { confirmAction, Modal, openModal } from "../components/modal.js";
import { sendCommand } from "../components/toasts.js";
import { callApi } from "../lib/api.js";
import { formatCount, pluralize } from "../lib/format.js";
import { html, useMemo, useState } from "../lib/view.js";
import { isListComplete, isStale } from "../live/health.js";
import { canSuperviseAllBots, live, useLiveState } from "../live/store.js";
import { AgentSidebar } from "./agent-sidebar.js";

const COLUMNS = ["Agent", "Status", "Load", "Topics", "Languages"];
const NEW_AGENT = { capacity: 1, skills: [], languages: [] };

export default {
  name: "agents",
  title: "Agents",
  icon: "agents",
  shortcut: "A",
  Component: ({ params }) => html`
    <div class="with-sidebar">
      <${AgentsScreen} params=${params} />
      <${AgentSidebar} />
    </div>
  `,
};

const getAgentPath = (agentId) => `agents/${encodeURIComponent(agentId)}`;
const splitList = (text) =>
  text
    .split(/[,;，、،]/)
    .map((item) => item.trim())
    .filter(Boolean);

function AgentsScreen({ params }) {
  const { agents } = useLiveState().team;
  const rows = useMemo(() => {
    const terms = splitTerms(params.q);
    const matches = ({ agent_id, skills, languages }) =>
      terms.every((term) =>
        [agent_id, ...skills, ...languages].join(" ").toLowerCase().includes(term),
      );
    return agents.filter(matches).map(
      (agent) => html`<${AgentRow} key=${agent.agent_id} agent=${agent} />`,
    );
  }, [agents, params.q]);
  const presentCount = agents.filter((agent) => agent.present).length;
  const freeCapacity = agents.reduce((sum, agent) => sum + getFreeCapacity(agent), 0);
  const summary = `${formatCount(presentCount)} of ${formatCount(agents.length)} on duty, with room for ${pluralize(freeCapacity, "dialog")}`;
  return html`
    <section id="agents" class="page" data-stale=${isStale()}>
      <div class="toolbar">
        <${SearchBox} placeholder="Search agent, topic, language" />
        ${agents.length > 0 && html`<span class="quiet">${summary}</span>`}
        <span class="spacer" />
        ${
          canSuperviseAllBots() &&
          html`
            <${Button}
              class="primary"
              icon="plus"
              shortcut="N"
              onClick=${() =>
                openModal(html`<${AgentEditor} agent=${NEW_AGENT} />`)}
            >
              Add an agent
            <//>
          `
        }
      </div>
      <div class="table-scroller">
        <table aria-label="Agents">
          <thead>
            <tr>
              ${COLUMNS.map(
                (name) => html`<th scope="col">${name}</th>`,
              )}
              ${canSuperviseAllBots() && html`<th scope="col">Actions</th>`}
            </tr>
          </thead>
          <tbody>${rows}</tbody>
        </table>
        ${agents.length > 0 && !rows.length && html`<${Placeholder} title="No agent matches" />`}
        ${
          !agents.length &&
          isListComplete() &&
          html`
            <${Placeholder} title="The roster is empty">
              <p>
                Handoffs go to your platform's queue, which picks the agent. Add agents to have
                Turnwatch pick by topic, language and load.
              </p>
            <//>
          `
        }
      </div>
    </section>
  `;
}

function AgentRow({ agent }) {
  const { agent_id, present, skills, languages } = agent;
  const path = getAgentPath(agent_id);
  const togglePresence = () =>
    sendCommand("PUT", path, { body: { present: !present }, failure: "Not changed" });
  const remove = () => {
    const lastText =
      live.team.agents.length === 1
        ? " With an empty roster, your platform's queue picks the agent."
        : "";
    const text = `Handoffs that wait for this agent go to another.${lastText}`;
    confirmAction({ title: `Remove ${agent_id}?`, text, confirmLabel: "Remove" }, () =>
      sendCommand("DELETE", path, { failure: "Not removed" }),
    );
  };
  const renderTags = (names) =>
    names.length
      ? names.map(
          (name) => html`<${Tag}>${name}<//>`,
        )
      : html`<span class="quiet">Any</span>`;
  return html`
    <tr>
      <td>
        <strong><${Identifier} value=${agent_id} /></strong>
      </td>
      <td><${Tag} tone=${present ? "good" : "plain"}>${present ? "On duty" : "Away"}<//></td>
      <td><${AgentLoad} agent=${{ ...agent, present: true }} /></td>
      <td>${renderTags(skills)}</td>
      <td>${renderTags(languages)}</td>
      ${
        canSuperviseAllBots() &&
        html`
          <td>
            <div class="buttons">
              <${Button} onClick=${togglePresence}>${present ? "Set away" : "Set on duty"}<//>
              <${Button}
                onClick=${() =>
                  openModal(html`<${AgentEditor} agent=${agent} />`)}
              >
                Edit
              <//>
              <${Button} onClick=${remove}>Remove<//>
            </div>
          </td>
        `
      }
    </tr>
  `;
}

function AgentEditor({ agent }) {
  const [problem, setProblem] = useState(null);
  const save = async (fields) => {
    const agentId = agent.agent_id ?? fields.get("agent_id").trim();
    const body = {
      capacity: Number(fields.get("capacity")),
      skills: splitList(fields.get("skills")),
      languages: splitList(fields.get("languages")),
    };
    // Only what was edited, or it would overwrite what a colleague has changed meanwhile.
    for (const name of Object.keys(body)) {
      if (String(body[name]) === String(agent[name])) delete body[name];
    }
    try {
      const isTaken =
        !agent.agent_id && live.team.agents.some(({ agent_id }) => agent_id === agentId);
      if (isTaken) throw new Error(`${agentId} is already on the roster`);
      return await callApi("PUT", getAgentPath(agentId), { body });
    } catch (error) {
      setProblem(`Not saved: ${error.message}`);
      return false;
    }
  };
  return html`
    <${Modal}
      title=${agent.agent_id ? `Edit ${agent.agent_id}` : "Add an agent"}
      confirmLabel="Save"
      onConfirm=${save}
    >
      ${
        !agent.agent_id &&
        html`
          <${Field}
            label="Agent id"
            name="agent_id"
            hint="As your platform spells it"
            maxlength="256"
            required
          />
        `
      }
      <${Field}
        label="Capacity"
        name="capacity"
        hint="Dialogs at once"
        type="number"
        min="0"
        max="1000"
        defaultValue=${agent.capacity}
        required
      />
      <${Field}
        label="Topics"
        name="skills"
        hint="Preferred for these, such as: billing, refund"
        defaultValue=${agent.skills.join(", ")}
      />
      <${Field}
        label="Languages"
        name="languages"
        hint="Codes, such as: en, es. Empty means any"
        defaultValue=${agent.languages.join(", ")}
      />
      ${problem && html`<p class="problem" role="alert">${problem}</p>`}
    <//>
  `;
}
