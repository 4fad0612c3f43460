// The handoff policy: a form for the default and for each exception, beside its history.

import { Button, Field, Placeholder, Tag } from "../../../components/controls.js";
import { Modal, openModal } from "../../../components/modal.js";
import { useResource } from "../../../lib/api.js";
import { pluralize, toPercent } from "../../../lib/format.js";
import { buildLink } from "../../../lib/router.js";
import { html, Observable, useState, useValue } from "../../../lib/view.js";
import { canSupervise, isAdmin, live } from "../../../live/store.js";
import { RevisionHistory } from "../revisions.js";
import {
  describeChanges,
  describeDifferences,
  FIELDS,
  formatScope,
  listExceptions,
  SCOPE_KINDS,
  setValue,
} from "./fields.js";
import { PolicyField } from "./form.js";
import { listWarnings, ReviewModal } from "./review.js";

const REFRESH_MS = 5000;

// Unsaved edits, as `[path, value]`. They apply on top of the version in force, so that they keep
// what a colleague saves meanwhile. They outlast a visit to another screen.
const edits = new Observable([]);

addEventListener("beforeunload", (event) => edits.value.length && event.preventDefault());

export default {
  name: "policy",
  title: "Policy",
  Component: PolicyTab,
};

export const buildPolicyLink = ([kind, name]) => buildLink("settings", { tab: "policy", kind, name });

function PolicyTab({ params: { kind, name } }) {
  const { data, error, reload } = useResource("settings/policy", {}, { refreshMs: REFRESH_MS });
  const models = useResource("models").data;
  const [resetCount, setResetCount] = useState(0);
  useValue(edits);
  if (!data) {
    if (!error) return html`<p class="placeholder">Loading</p>`;
    return html`<${Placeholder} title="The policy could not be loaded"><p>${error.message}</p><//>`;
  }
  const scope = Object.hasOwn(SCOPE_KINDS, kind) && name ? [kind, name] : [];
  const draft = edits.value.reduce((policy, edit) => setValue(policy, ...edit), data.value);
  const changeCount = describeDifferences(data.value, draft).length;
  const addEdits = (...added) => {
    const isReplaced = ([path]) => added.some(([other]) => String(other) === String(path));
    edits.setValue([...edits.value.filter((edit) => !isReplaced(edit)), ...added]);
  };
  const discardEdits = () => {
    edits.setValue([]);
    setResetCount(resetCount + 1);
  };
  const review = (event) => {
    event.preventDefault();
    if (!changeCount) return;
    openModal(html`
      <${ReviewModal}
        current=${data}
        draft=${draft}
        onSave=${() => (edits.setValue([]), reload())}
        onConflict=${reload}
      />
    `);
  };
  const removeException = () => {
    addEdits(...FIELDS.map((field) => [[...scope, field.name], undefined]));
    location.hash = buildPolicyLink([]);
  };
  return html`
    <div id="policy">
      <${ScopeList} policy=${draft} current=${scope} />
      <form onSubmit=${review}>
        <header>
          <h2><bdi>${formatScope(scope)}</bdi></h2>
          <p class="quiet">${describeScope(scope)}</p>
        </header>
        <fieldset key=${[scope, data.version, resetCount].join()} disabled=${!canSupervise()}>
          ${FIELDS.map(
            (field) => html`
              <${PolicyField}
                field=${field}
                scope=${scope}
                policy=${draft}
                note=${field.name === "risk_threshold" && models && describeThresholds(models)}
                onEdit=${addEdits}
              />
            `,
          )}
        </fieldset>
        ${
          canSupervise() &&
          html`
            <footer class="buttons">
              ${scope.length > 0 && html`<${Button} onClick=${removeException}>Remove exception<//>`}
              <span class="spacer" />
              ${
                changeCount > 0 &&
                html`
                  <${Tag} tone="caution">${pluralize(changeCount, "unsaved change")}<//>
                  <${Button} onClick=${discardEdits}>Discard<//>
                `
              }
              <button class="primary" disabled=${!changeCount}>
                ${isAdmin() ? "Backtest and save" : "Backtest"}
              </button>
            </footer>
          `
        }
      </form>
      <${RevisionHistory}
        section="policy"
        refreshKey=${data.version}
        onRestore=${reload}
        describeChanges=${describeChanges}
        listWarnings=${(restored) => listWarnings(data.value, restored)}
      />
    </div>
  `;
}

function describeThresholds({ model_threshold, thresholds }) {
  const mappings = thresholds.map(
    ({ configured, effective }) =>
      ` Since its promotion, exactly ${toPercent(configured)} counts as ${toPercent(effective)}.`,
  );
  return `The model's own is ${toPercent(model_threshold)}.${mappings.join("")}`;
}

function describeScope([kind]) {
  if (!kind) return "This applies wherever no exception says otherwise.";
  const precedence = kind === "queues" ? " A queue's exception overrides a bot's." : "";
  return `Tick what differs here. The rest is inherited.${precedence}`;
}

function ScopeList({ policy, current }) {
  const scopes = new Map([[], ...listExceptions(policy), current].map((one) => [String(one), one]));
  return html`
    <nav aria-label="Exceptions">
      ${[...scopes].map(
        ([key, scope]) => html`
          <a key=${key} href=${buildPolicyLink(scope)} aria-current=${key === String(current)}>
            <bdi>${formatScope(scope)}</bdi>
          </a>
        `,
      )}
      ${
        canSupervise() &&
        html`
          <${Button} class="link" icon="plus" onClick=${() => openModal(html`<${ScopeModal} />`)}>
            Add an exception
          <//>
        `
      }
    </nav>
  `;
}

function ScopeModal() {
  const [kind, setKind] = useState("bots");
  const storedBotIds = useResource("dialog-filters").data?.bot_id ?? [];
  const openDialogs = [...live.dialogs.values()];
  const names =
    kind === "bots"
      ? [...storedBotIds, ...openDialogs.map(({ bot_id }) => bot_id)]
      : openDialogs.map(({ queue }) => queue);
  const openScope = (fields) => (location.hash = buildPolicyLink([kind, fields.get("name").trim()]));
  return html`
    <${Modal} title="Add an exception" confirmLabel="Continue" onConfirm=${openScope}>
      <label class="field">
        For
        <select value=${kind} onChange=${({ target }) => setKind(target.value)}>
          <option value="bots">One bot</option>
          <option value="queues">One queue</option>
        </select>
      </label>
      <${Field}
        label="Name"
        name="name"
        hint=${`Exactly as the events' ${kind === "bots" ? "bot_id" : "queue"} spells it`}
        list="scope-names"
        maxlength="256"
        required
      />
      <datalist id="scope-names">
        ${[...new Set(names)].filter(Boolean).map((name) => html`<option value=${name} />`)}
      </datalist>
    <//>
  `;
}
