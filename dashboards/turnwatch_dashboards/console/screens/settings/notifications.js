// The notification targets, each with its latest result and a test button.

import { Button, Placeholder, Tag } from "../../components/controls.js";
import { confirmAction, openModal } from "../../components/modal.js";
import { sendCommand } from "../../components/toasts.js";
import { callApi, useResource } from "../../lib/api.js";
import { capitalize, formatDateTime } from "../../lib/format.js";
import { html, useRef, useState } from "../../lib/view.js";
import { isAdmin } from "../../live/store.js";
import { RevisionHistory } from "./revisions.js";
import { EVENT_LABELS, getTargetPath, KINDS, TargetForm } from "./target-form.js";

const REFRESH_MS = 3000;
const TEST_TIMEOUT_MS = 60_000;
const MESSAGE_NAMES = { firing: "Alert", resolved: "Resolution", digest: "Digest", test: "Test" };

export default {
  name: "notifications",
  title: "Notifications",
  isAllowed: isAdmin,
  Component: NotificationsTab,
};

function NotificationsTab() {
  const { data, error, reload } = useResource("notifications", {}, { refreshMs: REFRESH_MS });
  const latest = useRef();
  latest.current = data ?? latest.current;
  if (!latest.current) return html`<${Placeholder} title=${error?.message ?? "Loading"} />`;
  const { version, targets } = latest.current;
  const openForm = (status) =>
    openModal(html`
      <${TargetForm}
        ...${status}
        takenNames=${targets.map(({ name }) => name)}
        version=${version}
        onSave=${reload}
      />
    `);
  return html`
    <div id="notifications">
      <section aria-label="Targets">
        <header>
          <h2>Targets</h2>
          <${Button} class="primary" onClick=${() => openForm({})}>Add target<//>
        </header>
        ${error && html`<p class="problem" role="alert">Not up to date: ${error.message}</p>`}
        ${
          !targets.length &&
          html`
            <${Placeholder} title="Nobody is notified yet">
              Add Slack, Teams, PagerDuty or e-mail, to hear of long waits, faults and drift while
              nobody watches the console.
            <//>
          `
        }
        ${targets.map(
          (status) => html`
            <${TargetCard}
              key=${status.name}
              ...${status}
              onEdit=${() => openForm(status)}
              onRemove=${reload}
            />
          `,
        )}
      </section>
      <${RevisionHistory}
        section="notifications"
        refreshKey=${version}
        onRestore=${reload}
        describeChanges=${(changes) => changes.map(describeChange)}
      />
    </div>
  `;
}

function TargetCard({ name, target, results, onEdit, onRemove }) {
  const [test, setTest] = useState({});
  const sendTest = async () => {
    setTest({ isRunning: true });
    const options = { signal: AbortSignal.timeout(TEST_TIMEOUT_MS) };
    setTest(await callApi("POST", `${getTargetPath(name)}/test`, options).catch((error) => ({ error })));
  };
  const remove = () =>
    confirmAction(
      {
        title: `Remove ${name}?`,
        text:
          target.kind === "pagerduty"
            ? "Its open incidents are resolved, and nothing more is sent to it."
            : "Nothing more is sent to it, not even the end of an open alert.",
        confirmLabel: "Remove",
      },
      () => sendCommand("DELETE", getTargetPath(name), { failure: "Not removed" }).then(onRemove),
    );
  const topics = [...target.events.map((event) => EVENT_LABELS[event]), describeDigest(target.digest)];
  return html`
    <article class="target" aria-label=${name}>
      <header>
        <h3 dir="auto">${name}</h3>
        <${Tag}>${KINDS[target.kind].label}<//>
        <span class="spacer" />
        <${Button} onClick=${sendTest} disabled=${test.isRunning}>
          ${test.isRunning ? "Sending" : "Send a test"}
        <//>
        <${Button} onClick=${onEdit}>Edit<//>
        <${Button} onClick=${remove}>Remove<//>
      </header>
      <p>${topics.filter(Boolean).join(" · ") || "No events"}</p>
      <p class="quiet" dir="auto">${target.bots.join(", ") || "Every bot"}</p>
      <div role="status">
        ${test.error && html`<p class="problem">The test has no result: ${test.error.message}</p>`}
        ${(target.recipients.length ? target.recipients : [""]).map((recipient) => {
          const [result] = [...(results ?? []), ...(test.results ?? [])] // storage is behind a test
            .filter((one) => one.recipient === recipient)
            .sort((a, b) => b.at - a.at);
          return html`<${Result} recipient=${recipient} result=${result} isKnown=${!!results} />`;
        })}
      </div>
    </article>
  `;
}

function Result({ recipient, result, isKnown }) {
  const tag = result
    ? html`<${Tag} tone=${result.error ? "danger" : "good"}>${result.error ? "Failed" : "Sent"}<//>`
    : html`<${Tag}>${isKnown ? "Nothing sent yet" : "Result unknown"}<//>`;
  const message = result && `${MESSAGE_NAMES[result.kind]}, ${formatDateTime(result.at)}`;
  return html`
    <p class="result">
      ${tag} <span>${recipient}</span> <span class="quiet">${message}</span>
      ${result?.error && html`<span class="problem">${result.error}</span>`}
    </p>
  `;
}

function describeDigest(digest) {
  if (!digest) return null;
  const day = digest.period === "weekly" ? capitalize(digest.weekday) : "day";
  return `Digest every ${day} at ${digest.time}, ${digest.time_zone}`;
}

function describeChange({ path: [name, ...keys], before, after }) {
  if (!keys.length) return `${after ? "Added" : "Removed"} ${name}`;
  if (keys[0] === "secret") return `${name}: the secret changed`;
  const format = (value) =>
    (keys.join() === "digest" ? describeDigest(value) : [value ?? []].flat().join(", ")) || "none";
  return `${name}, ${keys.join(".")}: ${format(before)} → ${format(after)}`;
}
