// One dialog's row in the ranking.

import { AttentionTag, WatchListTags } from "../../components/attention-tag.js";
import { Excerpt, Identifier } from "../../components/controls.js";
import { Icon } from "../../components/icon.js";
import { RiskScore, Sparkline } from "../../components/risk.js";
import { getDialogParams } from "../../dialog/loader.js";
import { formatChannel, formatDuration, formatLabel } from "../../lib/format.js";
import { setParams } from "../../lib/router.js";
import { html, useMemo } from "../../lib/view.js";
import { describeStatus, getRiskLevel, isWaiting, listReasons } from "../../live/status.js";
import { getServerTime, live } from "../../live/store.js";

export const ROW_HEIGHT_REM = 3.25;
const ENDED_STATUS = { tone: "plain", title: "Ended" };

export function Row({ slot: { key, row, index, isListed }, isSelected, rowCount }) {
  const currentRow = live.dialogs.get(key);
  const cells = useMemo(
    () =>
      row &&
      html`<${Cells} row=${currentRow ?? row} hasEnded=${!currentRow} />`,
    [row, currentRow, live.team, Math.floor(getServerTime())],
  );
  return html`
    <div
      id=${isSelected ? "selected-row" : null}
      class=${isListed ? "row" : "row unlisted"}
      role="option"
      aria-selected=${isSelected}
      aria-posinset=${index + 1}
      aria-setsize=${rowCount}
      data-dialog-id=${row?.dialog_id}
      data-level=${getRiskLevel(row ?? {})}
      style=${{ height: `${ROW_HEIGHT_REM}rem`, translate: `0 ${index * ROW_HEIGHT_REM}rem` }}
      onClick=${() => row && setParams(getDialogParams(row))}
    >
      ${cells}
    </div>
  `;
}

function Cells({ row, hasEnded }) {
  const status = hasEnded ? ENDED_STATUS : describeStatus(row);
  const [reason] = listReasons(row);
  const message = html`<${Excerpt} text=${row.last_message ?? "No text from the customer"} />`;
  const showsWait = !hasEnded && isWaiting(row);
  const duration = formatDuration(
    getServerTime() - (showsWait ? row.handoff.requested_at : row.started_at),
  );
  return html`
    <${RiskScore} risk=${row.risk} threshold=${row.threshold} />
    <${Sparkline} risks=${row.trend} threshold=${row.threshold} />
    <div class="cell">
      <div>
        ${reason ? html`<strong>${reason}</strong>` : message}
        <${AttentionTag} row=${row} />
        <${WatchListTags} names=${row.tags?.slice(0, 1)} />
      </div>
      ${reason && html`<div>${message}</div>`}
    </div>
    <div class="cell">
      <div>
        <${Icon} name=${row.channel} />
        <span>${row.category ? formatLabel(row.category) : formatChannel(row.channel)}</span>
        <span class="visually-hidden">${formatChannel(row.channel)}</span>
      </div>
      <div><${Identifier} value=${row.dialog_id} /></div>
    </div>
    <div class="cell">
      <div class="state" data-tone=${status.tone}>
        ${status.icon && html`<${Icon} name=${status.icon} />`}
        <span>${status.title}</span>
      </div>
      ${status.note && html`<div><span>${status.note}</span></div>`}
    </div>
    <div class="cell">
      <div>
        ${
          showsWait
            ? html`<strong>${duration}</strong>`
            : html`<span class="quiet">${duration}</span>`
        }
      </div>
      <div>${showsWait ? "waiting" : "open"}</div>
    </div>
  `;
}
