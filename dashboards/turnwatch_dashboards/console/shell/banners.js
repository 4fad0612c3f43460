// What a supervisor must not miss: faults, the kill switch and firing alerts.

import { Excerpt } from "../components/controls.js";
import { Icon } from "../components/icon.js";
import { getDialogParams } from "../dialog/loader.js";
import { useResource } from "../lib/api.js";
import { formatDateTime, formatLabel, formatTime } from "../lib/format.js";
import { buildLink, route } from "../lib/router.js";
import { html, useState, useValue } from "../lib/view.js";
import { listFaults } from "../live/health.js";
import { useLiveState } from "../live/store.js";

const QUOTED_KINDS = ["drift", "subject", "watch"];
const KILL_SWITCH_NOTICE = {
  tone: "danger",
  title: "Kill switch on",
  detail: "Automatic handoffs are held. Scoring goes on, and supervisors can still hand off.",
};

export function Banners() {
  const { team } = useLiveState();
  const shownAlertId = useValue(route).params.alert; // on its own page
  const notices = [...listFaults(), team.kill_switch && KILL_SWITCH_NOTICE];
  return html`
    <div id="banners" role="status">
      ${notices.map(
        (notice) =>
          notice?.detail &&
          html`
            <div key=${notice.title} class="banner" data-tone=${notice.tone}>
              <${Icon} name="warning" />
              <strong>${notice.title}</strong>
              <span>${notice.detail}</span>
            </div>
          `,
      )}
      ${team.alerts
        .filter((alert) => alert.alert_id !== shownAlertId)
        .map((alert) => html`<${Alert} key=${alert.alert_id} ...${alert} />`)}
    </div>
  `;
}

/** With `isPage`, it starts open. */
export function Alert({ isPage = false, ...alert }) {
  const { alert_id, kind, title, detail, since, resolved_at, bot_id, examples, evidence } = alert;
  const [isOpen, setOpen] = useState(isPage);
  const period = resolved_at
    ? `resolved ${formatDateTime(resolved_at)}`
    : `since ${(isPage ? formatDateTime : formatTime)(since)}`;
  const links = examples.map(
    (dialog) => html`<a href=${buildLink("live", { dialog })}><bdi>${dialog}</bdi></a>`,
  );
  const facts = [
    ["Bot", bot_id],
    ...Object.entries(evidence).map(([name, value]) => [
      formatLabel(name),
      formatEvidence(value, name),
    ]),
    ["Examples", links.length > 0 && links],
  ];
  return html`
    <details
      class="alert"
      data-tone=${resolved_at ? "good" : "caution"}
      open=${isOpen}
      onToggle=${(event) => setOpen(event.target.open)}
    >
      <summary class="banner">
        <${Icon} name="warning" />
        <strong>${title}</strong>
        <span>${formatLabel(kind)} alert, ${period}</span>
      </summary>
      <p>${detail}</p>
      <dl>
        ${facts.map(
          ([name, value]) =>
            value &&
            html`
              <div>
                <dt>${name}</dt>
                <dd>${value}</dd>
              </div>
            `,
        )}
      </dl>
      ${isOpen && QUOTED_KINDS.includes(kind) && html`<${Quotes} alertId=${alert_id} />`}
    </details>
  `;
}

/** What the customers of the alert's examples said. The refresh drops an erased one. */
export function Quotes({ alertId }) {
  const { data } = useResource(
    `alerts/${encodeURIComponent(alertId)}/examples`,
    {},
    { refreshMs: 5000 },
  );
  return data?.examples.map(
    (example) => html`
      <p>
        <a href=${buildLink("live", getDialogParams(example))}>
          <${Excerpt} text=${example.text} />
        </a>
      </p>
    `,
  );
}

/** Evidence is any JSON: each kind of alert has its own. */
function formatEvidence(value, name) {
  if (name === "since") return formatTime(value);
  if (typeof value === "number") return String(Number(value.toFixed(3)));
  if (Array.isArray(value)) return value.map((item) => formatEvidence(item)).join("\n");
  if (value === null || typeof value !== "object") return String(value ?? "unknown");
  return Object.entries(value)
    .filter(([, inner]) => inner !== null)
    .map(([key, inner]) => `${formatLabel(key)}: ${formatEvidence(inner, key)}`)
    .join(" · ");
}
