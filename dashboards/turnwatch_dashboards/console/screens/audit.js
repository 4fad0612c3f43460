// The audit trail: every command, who sent it, and whether it was refused.

import { Button, FilterSelect, Identifier, SearchBox, Tag } from "../components/controls.js";
import { PagedTable } from "../components/paged-table.js";
import { UndoButton } from "../components/undo.js";
import { getDialogParams } from "../dialog/loader.js";
import { ACTION_KINDS, describeAction, formatActionKind } from "../lib/actions.js";
import { useResource } from "../lib/api.js";
import { formatDateTime } from "../lib/format.js";
import { buildLink } from "../lib/router.js";
import { html } from "../lib/view.js";
import { canSupervise, isAdmin } from "../live/store.js";

const COLUMNS = ["Time", "Who", "Action", "Dialog", "Result", "Undo"];
const RESTORABLE_SECTIONS = ["policy", "notifications"];
const RESETS = { after: null };

export default {
  name: "audit",
  title: "Audit",
  icon: "audit",
  shortcut: "U",
  isAllowed: canSupervise,
  Component: AuditScreen,
};

function AuditScreen({ params: { q, kind, refused, after } }) {
  const resource = useResource("actions", { q, kind, refused, after });
  return html`
    <section id="audit" class="page">
      <div class="toolbar" role="search">
        <${SearchBox}
          placeholder="Search person, dialog, agent"
          debounceMs=${300}
          resets=${RESETS}
        />
        <${FilterSelect}
          name="kind"
          label="Action"
          emptyLabel="All actions"
          values=${ACTION_KINDS}
          format=${formatActionKind}
          resets=${RESETS}
        />
        <${FilterSelect}
          name="refused"
          label="Result"
          emptyLabel="All results"
          values=${["true", "false"]}
          format=${(value) => (value === "true" ? "Refused" : "Done")}
          resets=${RESETS}
        />
        <span class="spacer" />
        <${Button} onClick=${resource.reload}>Refresh<//>
      </div>
      <${PagedTable}
        label="Audit trail"
        columns=${COLUMNS}
        resource=${resource}
        after=${after}
        emptyText="No action matches"
      >
        ${
          resource.data?.actions.map(
            (action) => html`<${ActionRow} key=${action.action_id} action=${action} />`,
          ) ?? []
        }
      <//>
    </section>
  `;
}

/** A change of the settings is undone in its tab's history. */
function SectionLink({ action: { refusal, detail } }) {
  if (refusal || !isAdmin() || !RESTORABLE_SECTIONS.includes(detail.section)) return null;
  return html`<a href=${buildLink("settings", { tab: detail.section })}>Settings</a>`;
}

function ActionRow({ action }) {
  return html`
    <tr>
      <td class="quiet">${formatDateTime(action.at)}</td>
      <td><bdi>${action.actor}</bdi></td>
      <td>${describeAction(action)}</td>
      <td>
        ${
          action.dialog_id &&
          html`
            <a href=${buildLink("dialog", getDialogParams(action))}>
              <${Identifier} value=${action.dialog_id} />
            </a>
          `
        }
      </td>
      <td>
        ${
          action.refusal
            ? html`
                <${Tag} tone="danger">Refused<//>
                ${` ${action.refusal}`}
              `
            : html`<span class="quiet">Done</span>`
        }
      </td>
      <td>
        ${
          action.kind === "set_section"
            ? html`<${SectionLink} action=${action} />`
            : html`<${UndoButton} action=${action} />`
        }
      </td>
    </tr>
  `;
}
