// The side pane while no dialog is selected: waits, topics and bots at a glance.

import { Identifier } from "../../components/controls.js";
import { formatCount, formatDuration, formatLabel, toPercent } from "../../lib/format.js";
import { buildRelativeLink } from "../../lib/router.js";
import { html } from "../../lib/view.js";
import { isListComplete } from "../../live/health.js";
import { isAtRisk, isUnattended, isWaiting } from "../../live/status.js";
import { getServerTime } from "../../live/store.js";

const MAX_GROUPS = 8;

export function Overview({ rows }) {
  const earliestRequest = rows
    .filter(isWaiting)
    .reduce((earliest, { handoff }) => Math.min(earliest, handoff.requested_at), Infinity);
  const figures = {
    Unattended: formatCount(rows.filter(isUnattended).length),
    "Share at risk": rows.length > 0 && `${toPercent(rows.filter(isAtRisk).length / rows.length)}%`,
    "Longest wait": earliestRequest < Infinity && formatDuration(getServerTime() - earliestRequest),
  };
  return html`
    <div id="overview">
      <dl class="figures">
        ${Object.entries(figures).map(
          ([name, value]) => html`
            <div>
              <dt>${name}</dt>
              <dd>${(isListComplete() && value) || "–"}</dd>
            </div>
          `,
        )}
      </dl>
      <${Breakdown}
        title="By topic"
        groups=${groupRows(rows, "category")}
        parameter="topic"
        format=${formatLabel}
      />
      <${Breakdown}
        title="By bot"
        groups=${groupRows(rows, "bot_id")}
        parameter="bot"
        format=${String}
      />
      <p class="hint" hidden=${!rows.length}>
        ${"Choose a dialog, or press "}
        <kbd>J</kbd>
        ${" for the first."}
      </p>
    </div>
  `;
}

/** Those with the most dialogs at risk first. */
function groupRows(rows, field) {
  const groups = Map.groupBy(
    rows.filter((row) => row[field]),
    (row) => row[field],
  );
  return [...groups]
    .map(([name, members]) => ({
      name,
      openCount: members.length,
      atRiskCount: members.filter(isAtRisk).length,
    }))
    .sort((a, b) => b.atRiskCount - a.atRiskCount || b.openCount - a.openCount);
}

function Breakdown({ title, groups, parameter, format }) {
  if (!groups.length) return null;
  // Alphabetical, so that the lines do not move with the counts.
  const shownGroups = groups.slice(0, MAX_GROUPS).sort((a, b) => a.name.localeCompare(b.name));
  const maxCount = Math.max(...shownGroups.map(({ openCount }) => openCount));
  const getWidth = (count) => ({ width: `${(100 * count) / maxCount}%` });
  return html`
    <section class="breakdown">
      <h3>
        ${title}
        <span>At risk</span>
      </h3>
      ${shownGroups.map(
        ({ name, openCount, atRiskCount }) => html`
          <a key=${name} href=${buildRelativeLink({ [parameter]: name })}>
            <${Identifier} value=${format(name)} />
            <span class="bar">
              <i style=${getWidth(openCount)} />
              <i style=${getWidth(atRiskCount)} />
            </span>
            <span>
              <b data-zero=${!atRiskCount}>${formatCount(atRiskCount)}</b>
              ${` of ${formatCount(openCount)}`}
            </span>
          </a>
        `,
      )}
      ${
        groups.length > MAX_GROUPS &&
        html`
          <p class="quiet">
            and ${formatCount(groups.length - MAX_GROUPS)} more, in the menu above the list
          </p>
        `
      }
    </section>
  `;
}
