// One dialog: its risk, its status, what can be done about it, its transcript and its timeline.

import { IconButton } from "../components/controls.js";
import { Icon } from "../components/icon.js";
import { RiskChart, RiskScore } from "../components/risk.js";
import { AttentionTag, WatchListTags } from "../components/attention-tag.js";
import {
  formatChannel,
  formatDateTime,
  formatDuration,
  formatLabel,
  pluralize,
  toPercent,
} from "../lib/format.js";
import { buildLink, buildRelativeLink, setParams } from "../lib/router.js";
import { html, useMemo } from "../lib/view.js";
import { describeStatus, isWaiting, listReasons } from "../live/status.js";
import { canSupervise, getDialogKey, getServerTime } from "../live/store.js";
import { CommandButtons, VerdictButtons, WaitButtons } from "./commands.js";
import { getDialogParams, NO_DIALOG_PARAMS, useDialog } from "./loader.js";
import { Timeline } from "./timeline.js";
import { findTurningPoint, Transcript } from "./transcript.js";

/** `params` are the URL's. */
export function DialogPanel({ params, isPage = false }) {
  const loader = useDialog(params);
  const { row, detail, problem, actions, handoffs } = loader;
  const dialog = row ?? detail;
  const isOpen = !!row || detail?.state === "open";
  const transcript = useMemo(
    () => html`
      <${Transcript}
        key=${detail && getDialogKey(detail)}
        detail=${detail}
        problem=${problem}
        query=${params.q}
      />
    `,
    [detail, problem, params.q],
  );
  return html`
    <article id="dialog" data-page=${isPage}>
      <header>
        <${Heading}
          params=${params}
          dialogId=${dialog?.dialog_id ?? params.dialog}
          isPage=${isPage}
        />
        ${
          dialog &&
          html`
            <${Facts} dialog=${dialog} detail=${detail} />
            <${RiskSummary} dialog=${dialog} detail=${detail} />
            ${
              isOpen &&
              canSupervise() &&
              html`<${CommandButtons} dialog=${dialog} loader=${loader} />`
            }
            ${
              isOpen
                ? html`<${Status} row=${dialog} loader=${loader} />`
                : html`<${Ending} ...${detail} />`
            }
          `
        }
        ${
          dialog?.tags.length > 0 &&
          html`<div class="chips"><${WatchListTags} names=${dialog.tags} /></div>`
        }
        ${detail && html`<${EpisodeLinks} detail=${detail} />`}
      </header>
      ${transcript}
      <footer>
        <${Timeline}
          actions=${actions}
          handoffs=${handoffs}
          assignments=${detail?.assignments}
          isExpanded=${isPage}
        />
        ${detail && canSupervise() && html`<${VerdictButtons} detail=${detail} loader=${loader} />`}
      </footer>
    </article>
  `;
}

function Heading({ params: { dialog, bot_id, episode }, dialogId, isPage }) {
  const openPage = () => location.assign(buildLink("dialog", { dialog, bot_id, episode }));
  return html`
    <div class="heading">
      <h2 dir="auto">${dialogId}</h2>
      ${
        !isPage &&
        html`
          <${IconButton} icon="expand" label="Open as a page" shortcut="O" onClick=${openPage} />
          <${IconButton}
            icon="close"
            label="Close"
            shortcut="Escape"
            onClick=${() => setParams(NO_DIALOG_PARAMS)}
          />
        `
      }
    </div>
  `;
}

function Facts({ dialog: { channel, category, bot_id, queue, language }, detail }) {
  const facts = [
    html`
      <${Icon} name=${channel} />
      ${formatChannel(channel)}
    `,
    category && formatLabel(category),
    [bot_id, detail?.bot_version].filter(Boolean).join(" "),
    queue,
    language,
    detail && pluralize(detail.turn_count, "turn"),
    typeof detail?.nps === "number" && `Predicted NPS ${detail.nps.toFixed(0)}`,
  ];
  return html`
    <ul class="facts">
      ${facts.map(
        (fact) =>
          fact &&
          html`<li>${fact}</li>`,
      )}
    </ul>
  `;
}

function RiskSummary({ dialog, detail }) {
  const { risk, threshold } = dialog;
  const scoredTurns = detail?.turns.filter((turn) => turn.risk !== null);
  const risks = scoredTurns?.map((turn) => turn.risk) ?? dialog.trend;
  const markedIndex = scoredTurns?.indexOf(findTurningPoint(scoredTurns, threshold));
  const reasons = listReasons(dialog);
  return html`
    <div class="gauge">
      <div>
        <${RiskScore} risk=${risk} threshold=${threshold} />
        <small>Threshold ${toPercent(threshold)}</small>
      </div>
      <${RiskChart} risks=${risks} threshold=${threshold} markedIndex=${markedIndex} />
    </div>
    <p class="reasons" title=${reasons.join("\n")}>${reasons.join(" · ")}</p>
  `;
}

function Status({ row, loader }) {
  const { icon, tone, title, note, advice } = describeStatus(row);
  return html`
    <div class="status" data-tone=${tone}>
      <div>
        ${icon && html`<${Icon} name=${icon} />`}
        <strong>${title}</strong>
        ${
          isWaiting(row) &&
          html`<time>${formatDuration(getServerTime() - row.handoff.requested_at)}</time>`
        }
        <${AttentionTag} row=${row} />
      </div>
      ${(note || advice) && html`<p>${[note, advice].filter(Boolean).join(". ")}</p>`}
      ${isWaiting(row) && canSupervise() && html`<${WaitButtons} dialog=${row} loader=${loader} />`}
    </div>
  `;
}

function Ending({ closed_by, updated_at, labels, turns }) {
  const endedAt = turns.at(-1)?.history ? turns.at(-1).timestamp : null;
  const results = [
    labels.outcome && `Outcome: ${formatLabel(labels.outcome)}`,
    labels.satisfaction && `Satisfaction: ${formatLabel(labels.satisfaction)}`,
  ];
  return html`
    <div class="status" data-tone="plain">
      <div>
        <strong>${closed_by === "idle" ? "Went quiet" : "Ended"}</strong>
        <time>${formatDateTime(endedAt ?? updated_at)}</time>
      </div>
      ${results.some(Boolean) && html`<p>${results.filter(Boolean).join(" · ")}</p>`}
    </div>
  `;
}

/** An id can return after its dialog's end. An episode's number is the second in which it began. */
function EpisodeLinks({ detail }) {
  const index = detail.episodes.indexOf(detail.episode);
  const renderLink = (name, episode) =>
    episode &&
    html`
      <a href=${buildRelativeLink(getDialogParams({ ...detail, episode }))}>
        ${name} episode, ${formatDateTime(episode)}
      </a>
    `;
  if (detail.episodes.length < 2) return null;
  return html`
    <p class="chips">
      ${renderLink("Earlier", detail.episodes[index - 1])}${renderLink("Later", detail.episodes[index + 1])}
    </p>
  `;
}
