// Beside the roster: the teams that take handoffs in its place, and its latest changes.

import { UndoButton } from "../components/undo.js";
import { describeAction } from "../lib/actions.js";
import { useResource } from "../lib/api.js";
import { formatDateTime } from "../lib/format.js";
import { buildLink } from "../lib/router.js";
import { html } from "../lib/view.js";
import { canSuperviseAllBots, useLiveState } from "../live/store.js";
import { formatScope, getValue, listExceptions } from "./settings/policy/fields.js";
import { buildPolicyLink } from "./settings/policy/index.js";

const MAX_CHANGES = 10;
const REFRESH_MS = 3000;

export function AgentSidebar() {
  const { heartbeat } = useLiveState();
  if (!heartbeat || heartbeat.bots) return null;
  return html`
    <aside class="revisions">
      <${Teams} />
      ${canSuperviseAllBots() && html`<${LatestChanges} />`}
    </aside>
  `;
}

function Teams() {
  const policy = useResource("settings/policy", {}, { refreshMs: REFRESH_MS }).data?.value;
  const rows = (policy ? [[], ...listExceptions(policy)] : [])
    .map((scope) => [scope, getValue(policy, [...scope, "team"])])
    .filter(([, team]) => team !== undefined);
  return html`
    <h2>Teams</h2>
    <p class="quiet">Where the policy names a team, your platform picks the agent.</p>
    <ol aria-label="Teams">
      ${rows.map(
        ([scope, team]) => html`
          <li>
            <header>
              <a href=${buildPolicyLink(scope)}><bdi>${formatScope(scope)}</bdi></a>
              <span class="spacer" />
              ${team ? html`<bdi>Team ${team}</bdi>` : "This roster"}
            </header>
          </li>
        `,
      )}
    </ol>
  `;
}

function LatestChanges() {
  const useActions = (kind) =>
    useResource("actions", { kind, refused: false, limit: MAX_CHANGES }, { refreshMs: REFRESH_MS });
  const actions = [useActions("set_agent"), useActions("remove_agent")]
    .flatMap(({ data }) => data?.actions ?? [])
    .sort((first, second) => second.at - first.at)
    .slice(0, MAX_CHANGES);
  if (!actions.length) return null;
  return html`
    <h2>Latest changes</h2>
    <ol aria-label="Latest changes">
      ${actions.map(
        (action) => html`
          <li key=${action.action_id}>
            <header>
              <p dir="auto">${describeAction(action)}</p>
              <span class="spacer" />
              <${UndoButton} action=${action} />
            </header>
            <p class="quiet"><bdi>${action.actor}</bdi>, ${formatDateTime(action.at)}</p>
          </li>
        `,
      )}
    </ol>
    <a href=${buildLink("audit", { kind: "set_agent" })}>Earlier changes</a>
  `;
}
