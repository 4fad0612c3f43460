// The report's numbers as text, as links to their dialogs, and as bars.

import { formatCount, pluralize } from "../../lib/format.js";
import { html } from "../../lib/view.js";

export const buildHistoryLink = (count) => `#/history?${count.query}`;

/** Near either end a decimal is kept, so that a few dialogs do not round to none. */
export function formatShare(share) {
  const distance = Math.min(share, 1 - share);
  return `${(100 * share).toFixed(distance > 0 && distance < 0.1 ? 1 : 0)}%`;
}

export function formatValue({ unit, value }) {
  if (value === null) return "–";
  if (unit === "share") return formatShare(value);
  if (unit === "dialogs") return formatCount(value);
  const seconds = Math.round(value);
  return seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

export const formatInterval = ({ interval }) => interval.map(formatShare).join(" to ");

export function CountLink({ count, children }) {
  return html`
    <a class="number" href=${buildHistoryLink(count)} title="List ${pluralize(count.dialogs, "dialog")}">
      ${children ?? formatCount(count.dialogs)}
    </a>
  `;
}

export function Value({ figure }) {
  if (figure.value === null) return html`<span class="quiet">–</span>`;
  return html`<${CountLink} count=${figure.count}>${formatValue(figure)}<//>`;
}

export function Ratio({ figure }) {
  return html`
    <span><${CountLink} count=${figure.count} /> of <${CountLink} count=${figure.total} /></span>
  `;
}

/** The difference from the previous period. It has a colour only if chance does not explain it. */
export function Change({ figure }) {
  const { unit, value, previous, change } = figure;
  const isShare = unit === "share";
  if (value === null || previous.value === null || !(isShare || previous.value)) return null;
  const difference = 100 * (isShare ? value - previous.value : value / previous.value - 1);
  const size = Math.abs(difference).toFixed(isShare && Math.abs(difference) < 10 ? 1 : 0);
  const arrow = Number(size) ? (difference > 0 ? "↑ " : "↓ ") : "";
  return html`
    <a
      class="tag change"
      data-tone=${{ better: "good", worse: "danger" }[change] ?? "plain"}
      href=${buildHistoryLink(previous.count)}
      title="${formatValue(previous)} in the period before${change ? `: clearly ${change} now` : ""}"
    >
      ${`${arrow}${size}${isShare ? " pts" : "%"}`}
    </a>
  `;
}

/** A share with its interval. `scale` is the share that fills the bar. */
export function IntervalBar({ figure, scale = 1 }) {
  if (!figure.interval) return null;
  const toWidth = (share) => `${(100 * share) / scale}%`;
  const [low, high] = figure.interval;
  const label = `95% interval: ${formatInterval(figure)}`;
  return html`
    <span class="interval-bar" role="img" aria-label=${label} title=${label}>
      <i style=${{ width: toWidth(figure.value) }} />
      <b style=${{ left: toWidth(low), width: toWidth(high - low) }} />
    </span>
  `;
}

export function Panel({ title, description, emptyText, isEmpty, children }) {
  return html`
    <section class="panel" aria-label=${title}>
      <header>
        <h2>${title}</h2>
        <p>${description}</p>
      </header>
      ${isEmpty ? html`<p class="empty">${emptyText}</p>` : children}
    </section>
  `;
}
