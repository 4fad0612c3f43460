// The models: which one serves, how each has done, promotion and rollback.

import { Button, Identifier, Placeholder, Tag } from "../../components/controls.js";
import { confirmAction, Modal, openModal } from "../../components/modal.js";
import { sendCommand } from "../../components/toasts.js";
import { useResource } from "../../lib/api.js";
import { formatCount, formatDateTime, pluralize, toPercent } from "../../lib/format.js";
import { html } from "../../lib/view.js";
import { isAdmin } from "../../live/store.js";
import { useAnalysis } from "./analysis.js";

const REFRESH_MS = 3000;
const QUALITY_REFRESH_MS = 60_000;
const COLUMNS = [
  "Model",
  "Dialogs",
  "At risk",
  "Failures caught",
  "False alarms",
  "AUC",
  "Right calls",
  "Actions",
];

export default { name: "models", title: "Models", Component: ModelsTab };

const getModelPath = (version) => `models/${encodeURIComponent(version)}`;
const formatPercent = (fraction) => `${Number((fraction * 100).toFixed(1))}%`;

function ModelsTab() {
  const { data, error } = useResource("models", {}, { refreshMs: REFRESH_MS });
  const quality = useResource("model-quality", {}, { refreshMs: QUALITY_REFRESH_MS });
  if (!data) {
    if (!error) return html`<p class="placeholder">Loading</p>`;
    return html`<${Placeholder} title="The models could not be loaded"><p>${error.message}</p><//>`;
  }
  const { serving, configured, models, latest_scored_by, thresholds } = data;
  const versions = new Set([serving, ...models.map(({ version }) => version).reverse(), configured]);
  return html`
    <div id="models">
      <table aria-label="Models">
        <thead>
          <tr>
            ${COLUMNS.map((name) => html`<th scope="col">${name}</th>`)}
          </tr>
        </thead>
        <tbody>
          ${[...versions].map(
            (version) => html`
              <${ModelRow}
                key=${version}
                version=${version}
                overview=${data}
                quality=${quality.data?.models.find((one) => one.version === version)}
              />
            `,
          )}
        </tbody>
      </table>
      <div class="notes quiet">
        ${quality.error && html`<p class="problem">No figures: ${quality.error.message}</p>`}
        ${
          latest_scored_by &&
          latest_scored_by !== serving &&
          html`<p>The latest turn was still scored by <bdi>${latest_scored_by}</bdi>.</p>`
        }
        ${thresholds.map(
          ({ configured, effective }) => html`
            <p>
              ${`With the serving model, the policy's threshold ${toPercent(configured)} counts as ${toPercent(effective)}, which hands off as many dialogs as before.`}
            </p>
          `,
        )}
        <p>
          The figures cover the dialogs that each model scored in the last 30 days, so two models
          were measured on different dialogs. Failures caught, false alarms and AUC need labelled
          dialogs that ran in shadow mode or in the holdout. An AUC of 0.5 is chance, and 1 is
          perfect. Right calls are supervisors' verdicts on handoffs.
        </p>
        <p>
          ${"To add a model, run "}<code>turnwatch retrain --no-promote</code>. It trains on your
          labelled dialogs, and stores the result here if it is better than the serving model.
        </p>
      </div>
    </div>
  `;
}

function ModelRow({ version, overview: { serving, configured, promoted, models }, quality }) {
  const entry = models.find((one) => one.version === version);
  const renderShare = (count, total) => html`
    <td>
      ${
        total
          ? html`
              ${formatPercent(count / total)}
              <small class="quiet">${formatCount(count)} of ${formatCount(total)}</small>
            `
          : "–"
      }
    </td>
  `;
  const rollBack = () => {
    const prompt = {
      title: `Roll back ${version}?`,
      text: `${promoted.at(-2) ?? configured} serves again, with the thresholds that it had. Open dialogs carry on.`,
      confirmLabel: "Roll back",
    };
    confirmAction(prompt, () =>
      sendCommand("POST", `${getModelPath(version)}/rollback`, {
        success: "Rolled back",
        failure: "Not rolled back",
      }),
    );
  };
  const promote = () => openModal(html`<${PromotionModal} version=${version} />`);
  const isServing = version === serving;
  return html`
    <tr>
      <td>
        <strong><${Identifier} value=${version} /></strong>
        ${isServing && html`<${Tag} tone="good">Serving<//>`}
        <small class="quiet">
          ${entry ? `${entry.stored_by}, ${formatDateTime(entry.stored_at)}` : "Configured at start"}
        </small>
      </td>
      <td>${quality ? formatCount(quality.dialogs) : "–"}</td>
      ${renderShare(quality?.at_risk, quality?.dialogs)}
      ${renderShare(quality?.caught, quality?.failing)}
      ${renderShare(quality?.false_alarms, quality?.good)}
      <td>${quality?.auc?.toFixed(2) ?? "–"}</td>
      ${renderShare(quality?.right_calls, quality?.verdicts)}
      <td>
        ${isAdmin() && entry && !isServing && html`<${Button} onClick=${promote}>Promote<//>`}
        ${
          isAdmin() &&
          version === promoted.at(-1) &&
          html`<${Button} onClick=${rollBack}>Roll back<//>`
        }
      </td>
    </tr>
  `;
}

function PromotionModal({ version }) {
  const path = getModelPath(version);
  const { data, error } = useAnalysis(`${path}/forecast`);
  const promote = () => {
    const thresholds = data.changes
      .filter(({ configured, candidate }) => ![null, candidate.threshold].includes(configured))
      .map(({ configured, candidate }) => ({ configured, effective: candidate.threshold }));
    return sendCommand("POST", `${path}/promote`, {
      body: { thresholds },
      success: "Promoted. It serves as soon as it has loaded",
      failure: "Not promoted",
    });
  };
  const describeChange = ({ configured, dialogs, serving, candidate }) => {
    const subject =
      configured === null
        ? "At each model's own threshold"
        : `The policy's threshold ${toPercent(configured)} will count as ${toPercent(candidate.threshold)}. There`;
    return `${subject}, ${formatPercent(candidate.share)} of ${pluralize(dialogs, "recent dialog")} would be at risk, against ${formatPercent(serving.share)} now.`;
  };
  return html`
    <${Modal}
      title=${`Promote ${version}?`}
      confirmLabel="Promote"
      isDisabled=${!data}
      onConfirm=${promote}
    >
      ${error && html`<p class="problem" role="alert">No forecast: ${error.message}</p>`}
      ${!data && !error && html`<p role="status">Scoring recent dialogs with both models</p>`}
      ${data?.changes.map((change) => html`<p>${describeChange(change)}</p>`)}
      ${
        data?.changes.length === 0 &&
        html`<p>Too few dialogs have ended to forecast how the number of handoffs will change.</p>`
      }
      <p>Open dialogs carry on, and you can roll back at any time.</p>
    <//>
  `;
}
