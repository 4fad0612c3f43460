// The step before a policy is saved: what changes, for whom now, and a backtest on recent dialogs.

import { Excerpt, Identifier } from "../../../components/controls.js";
import { Icon } from "../../../components/icon.js";
import { closeModal, Modal } from "../../../components/modal.js";
import { sendCommand } from "../../../components/toasts.js";
import { getDialogParams } from "../../../dialog/loader.js";
import { formatCount, formatDateTime, pluralize, toPercent } from "../../../lib/format.js";
import { buildLink } from "../../../lib/router.js";
import { html } from "../../../lib/view.js";
import { isUndelivered } from "../../../live/status.js";
import { isAdmin, live, useLiveState } from "../../../live/store.js";
import { useAnalysis } from "../analysis.js";
import { describeDifferences, listDifferences, resolveValue } from "./fields.js";

const RESULTS = { none: "no handoff", shadow: "shadow", sent: "handed off" };

export function ReviewModal({ current, draft, onSave, onConflict }) {
  useLiveState();
  const params = findSampleFilter(current.value, draft);
  const { data, error } = useAnalysis("policy/backtest", { params, body: draft });
  const save = async () => {
    const isSaved = await sendCommand("PUT", "policy", {
      params: { base_version: current.version },
      body: draft,
      success: "The new policy is in force",
      failure: "Not saved",
    });
    (isSaved ? onSave : onConflict)();
  };
  return html`
    <${Modal}
      title="Review the change"
      confirmLabel=${isAdmin() && "Save"}
      isDisabled=${!data && !error}
      onConfirm=${save}
    >
      <div class="wide-modal">
        <ul>
          ${describeDifferences(current.value, draft).map((line) => html`<li>${line}</li>`)}
        </ul>
        ${listWarnings(current.value, draft).map(
          (text) => html`
            <p class="warning" role="alert" data-tone="caution"><${Icon} name="warning" />${text}</p>
          `,
        )}
        ${error && html`<p class="problem" role="alert">No backtest: ${error.message}</p>`}
        ${!data && !error && html`<p role="status">Running the backtest on recent dialogs</p>`}
        ${data && html`<${Backtest} backtest=${data} filter=${params} />`}
        ${!isAdmin() && html`<p>Only an admin can save a policy.</p>`}
      </div>
    <//>
  `;
}

/** A change to one exception is tested on its own dialogs, which may be few of the latest. */
function findSampleFilter(before, after) {
  const scopes = listDifferences(before, after).map(({ scope }) => scope);
  const [kind, name] = new Set(scopes).size === 1 ? scopes[0] : [];
  return kind ? { [kind === "bots" ? "bot_id" : "queue"]: name } : {};
}

export function listWarnings(before, after) {
  const countSwitched = (mode, predicate) =>
    [...live.dialogs.values()].filter(
      (row) =>
        row.handoff &&
        row.handoff.trigger !== "supervisor" &&
        predicate(row) &&
        resolveValue(before, row, "mode") !== mode &&
        resolveValue(after, row, "mode") === mode,
    ).length;
  const isQueued = (row) => ["waiting", "held"].includes(row.handoff.status) || isUndelivered(row);
  const droppedCount = countSwitched("shadow", isQueued);
  const releasedCount = countSwitched("live", (row) => row.handoff.status === "shadow");
  const ignoresRequests = listDifferences(before, after).some(
    ({ field, values }) => field.name === "on_request" && values[1] === false,
  );
  return [
    droppedCount &&
      `${pluralize(droppedCount, "customer")} waiting for a person will stay with the bot. To pause handoffs and keep the queue, use the kill switch instead.`,
    releasedCount &&
      `Up to ${pluralize(releasedCount, "open dialog")} with a shadow handoff will be handed off at once.`,
    ignoresRequests && "Asking for a person will no longer start a handoff.",
  ].filter(Boolean);
}

function Backtest({ backtest, filter }) {
  const { dialogs, since, until, current, candidate, truncated, changed, examples } = backtest;
  const [name] = Object.values(filter);
  const source = name ? ` of ${name}` : "";
  if (!dialogs) return html`<p>No dialog${source} has ended yet, so there is nothing to test on.</p>`;
  const formatShare = (count) => `${formatCount(count)} (${toPercent(count / dialogs)}%)`;
  const { failing, good } = current.alarms;
  const rows = [
    ["Handed to an agent", ({ sent }) => formatShare(sent)],
    ["In the busiest hour", ({ busiest_hour }) => formatCount(busiest_hour)],
    ["Only recorded, in shadow mode", ({ shadow }) => formatShare(shadow)],
    failing && ["Failures caught", ({ alarms }) => `${alarms.caught} of ${failing}`],
    good && ["False alarms on good dialogs", ({ alarms }) => `${alarms.false_alarms} of ${good}`],
  ].filter(Boolean);
  return html`
    <p>
      ${`Backtest on the latest ${pluralize(dialogs, "ended dialog")}${source}, from ${formatDateTime(since)} to ${formatDateTime(until)}.`}
    </p>
    <table aria-label="Backtest">
      <thead>
        <tr>
          <td />
          <th scope="col">Policy in force</th>
          <th scope="col">With the change</th>
        </tr>
      </thead>
      <tbody>
        ${rows.map(([label, format]) => {
          const [before, after] = [current, candidate].map(format);
          return html`
            <tr>
              <td>${label}</td>
              <td>${before}</td>
              <td>${before === after ? after : html`<strong>${after}</strong>`}</td>
            </tr>
          `;
        })}
      </tbody>
    </table>
    ${
      !(failing + good) &&
      html`<p>Failures caught and false alarms need labelled dialogs that ran in shadow mode.</p>`
    }
    ${
      truncated > 0 &&
      html`
        <p>
          ${`${pluralize(truncated, "dialog")} left the bot at a live handoff. With the change they might have been handed off later, so the count above may be too low.`}
        </p>
      `
    }
    ${
      changed > 0 &&
      html`
        <details>
          <summary>${pluralize(changed, "dialog")} would have gone differently</summary>
          ${examples.map(
            (example) => html`
              <a class="example" href=${buildLink("dialog", getDialogParams(example))} onClick=${closeModal}>
                ${
                  example.text
                    ? html`<${Excerpt} text=${example.text} />`
                    : html`<${Identifier} value=${example.dialog_id} />`
                }
                <span class="quiet">${RESULTS[example.current]} → ${RESULTS[example.candidate]}</span>
              </a>
            `,
          )}
        </details>
      `
    }
  `;
}
