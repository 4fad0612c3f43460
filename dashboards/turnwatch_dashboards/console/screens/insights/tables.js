// The tables of bots, and of the prompts, tools and versions that fail most.

import { Button } from "../../components/controls.js";
import { formatCount } from "../../lib/format.js";
import { buildRelativeLink } from "../../lib/router.js";
import { html, useState } from "../../lib/view.js";
import { Change, IntervalBar, Panel, Ratio, Value } from "./figures.js";

const BOT_COLUMNS = ["dialogs", "contained", "handed_off", "failed", "at_risk", "pickup_median"];
const COLLAPSED_BOT_COUNT = 10;
const COLLAPSED_RATE_COUNT = 5;

export const formatBot = (botId) => botId ?? "No bot id";

export function BotTable({ report: { bots, definitions } }) {
  const renderRow = ({ bot_id, figures }) => html`
    <tr key=${bot_id}>
      <th scope="row">
        ${
          bot_id
            ? html`<a href=${buildRelativeLink({ bot: bot_id })}><bdi>${bot_id}</bdi></a>`
            : formatBot(bot_id)
        }
      </th>
      ${BOT_COLUMNS.map(
        (name) => html`
          <td><${Value} figure=${figures[name]} /> <${Change} figure=${figures[name]} /></td>
        `,
      )}
    </tr>
  `;
  return html`
    <${Panel}
      title="Bots"
      description="A change is coloured if the two periods' 95% intervals do not overlap."
    >
      <${CollapsibleTable}
        kind="bots"
        columns=${["Bot", ...BOT_COLUMNS.map((name) => definitions[name].title)]}
        rows=${bots.map(renderRow)}
        collapsedCount=${COLLAPSED_BOT_COUNT}
      />
    <//>
  `;
}

/** `name` is the figure that the rows show. */
export function RateTable({ title, label, rows, name, definitions, emptyText }) {
  const scale = Math.max(...rows.map(({ figures }) => figures[name].interval?.[1] ?? 0));
  const renderRow = (row) => {
    const figure = row.figures[name];
    return html`
      <tr key=${JSON.stringify([row.bot_id, row.name])}>
        <th scope="row">
          <bdi>${row.name}</bdi>
          <small><bdi>${formatBot(row.bot_id)}</bdi></small>
        </th>
        <td>
          <div class="rate">
            <strong><${Value} figure=${figure} /></strong>
            <${IntervalBar} figure=${figure} scale=${scale} />
          </div>
        </td>
        <td><${Ratio} figure=${figure} /></td>
        <td><${Change} figure=${figure} /></td>
      </tr>
    `;
  };
  return html`
    <${Panel}
      title=${title}
      description=${definitions[name].description}
      isEmpty=${!rows.length}
      emptyText=${emptyText}
    >
      <${CollapsibleTable}
        kind="rates"
        columns=${[label, definitions[name].title, "Dialogs", "Change"]}
        rows=${rows.map(renderRow)}
        collapsedCount=${COLLAPSED_RATE_COUNT}
      />
    <//>
  `;
}

function CollapsibleTable({ kind, columns, rows, collapsedCount }) {
  const [isExpanded, setExpanded] = useState(false);
  return html`
    <div class="scroller">
      <table class=${kind}>
        <thead>
          <tr>
            ${columns.map((name) => html`<th scope="col">${name}</th>`)}
          </tr>
        </thead>
        <tbody>${isExpanded ? rows : rows.slice(0, collapsedCount)}</tbody>
      </table>
    </div>
    ${
      rows.length > collapsedCount &&
      html`
        <${Button} class="link" onClick=${() => setExpanded(!isExpanded)}>
          ${isExpanded ? "Show fewer" : `Show all ${formatCount(rows.length)}`}
        <//>
      `
    }
  `;
}
