// Groups of failed dialogs, drift alerts, and the result of the holdout trial.

import { Excerpt, Tag } from "../../components/controls.js";
import { getDialogParams } from "../../dialog/loader.js";
import { formatCount, formatDateTime, formatLabel } from "../../lib/format.js";
import { buildLink, encodeQuery } from "../../lib/router.js";
import { html, useState } from "../../lib/view.js";
import { Quotes } from "../../shell/banners.js";
import { buildHistoryLink, Change, CountLink, Panel, Ratio, Value } from "./figures.js";
import { formatBot } from "./tables.js";

const ARM_COLUMNS = {
  flagged: "Flagged",
  transferred: "Transferred",
  labelled: "Labelled",
  failed: "Ended badly",
};

export function Groups({ groups, definition }) {
  const renderGroup = ({ figure, examples }) => html`
    <li>
      <div>
        <strong><${Value} figure=${figure} /></strong>
        <span class="quiet spacer"><${Ratio} figure=${figure} /></span>
        <${Change} figure=${figure} />
      </div>
      ${examples.map(
        (example) => html`
          <a
            class="example"
            title=${example.text}
            href="${buildHistoryLink(figure.count)}&${encodeQuery(getDialogParams(example))}"
          >
            <${Excerpt} text=${example.text.replaceAll("\n", " · ")} />
          </a>
        `,
      )}
    </li>
  `;
  return html`
    <${Panel}
      title="What failed dialogs are about"
      description="${definition.description} The most typical example comes first."
      isEmpty=${!groups.length}
      emptyText="Too few failed dialogs share a subject"
    >
      <ul class="groups">${groups.map(renderGroup)}</ul>
    <//>
  `;
}

export function Alerts({ alerts }) {
  return html`
    <${Panel}
      title="Drift alerts"
      description="Those that fired at any time in the period."
      isEmpty=${!alerts.length}
      emptyText="No drift was found"
    >
      ${alerts.map((alert) => html`<${Alert} key=${alert.alert_id} ...${alert} />`)}
    <//>
  `;
}

function Alert({ alert_id, title, detail, state, since, resolved_at, bot_id, channel, evidence }) {
  const [isOpen, setOpen] = useState(false);
  const isFiring = state === "firing";
  const filter = { bot: bot_id, channel, since, until: resolved_at };
  const formatNumber = (value) => Number(value.toPrecision(2));
  return html`
    <article class="finding">
      <h3>
        <span class="spacer">${title}</span>
        <${Tag} tone=${isFiring ? "caution" : "plain"}>
          ${isFiring ? "Firing" : `Resolved ${formatDateTime(resolved_at)}`}
        <//>
      </h3>
      <p>${detail}</p>
      <details onToggle=${(event) => setOpen(event.target.open)}>
        <summary>Evidence and examples</summary>
        <${SmallTable}
          columns=${["Signal", "Before", "After", "Dialogs measured"]}
          rows=${(evidence.findings ?? []).map(({ signal, before, after, dialogs }) => [
            formatLabel(signal),
            formatNumber(before),
            formatNumber(after),
            formatCount(dialogs),
          ])}
        />
        ${isOpen && html`<${Quotes} alertId=${alert_id} />`}
        <a href=${buildLink("history", filter)}>All dialogs since the change</a>
      </details>
    </article>
  `;
}

export function Impacts({ trials }) {
  const renderTrial = ({ impact, arms }) => html`
    <article class="finding" key=${impact.bot_id}>
      <h3><bdi>${formatBot(impact.bot_id)}</bdi></h3>
      <p class="conclusion">${impact.summary}</p>
      <${SmallTable}
        columns=${["Side", ...Object.values(ARM_COLUMNS)]}
        rows=${Object.entries(arms).map(([arm, counts]) => [
          formatLabel(arm),
          ...Object.keys(ARM_COLUMNS).map((name) => html`<${CountLink} count=${counts[name]} />`),
        ])}
      />
    </article>
  `;
  return html`
    <${Panel}
      title="What the handoffs achieved"
      description="Flagged dialogs, against a random holdout that stayed with the bot."
      isEmpty=${!trials.length}
      emptyText="No bot had a holdout. Set learning.holdout to measure this."
    >
      ${trials.map(renderTrial)}
    <//>
  `;
}

function SmallTable({ columns, rows }) {
  return html`
    <table>
      <thead>
        <tr>
          ${columns.map((name) => html`<th scope="col">${name}</th>`)}
        </tr>
      </thead>
      <tbody>
        ${rows.map((cells) => html`<tr>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>`)}
      </tbody>
    </table>
  `;
}
