// How many dialogs an agent has, of how many.

import { html } from "../lib/view.js";

const MAX_SEGMENTS = 6;

export const getFreeCapacity = ({ present, capacity, load }) =>
  present ? Math.max(0, capacity - load) : 0;

export function AgentLoad({ agent: { present, load, capacity } }) {
  if (!present)
    return html`<span class="load">away</span>`;
  const length = capacity <= MAX_SEGMENTS ? capacity : 0;
  const segments = Array.from(
    { length },
    (_, index) => html`<i data-used=${index < load} />`,
  );
  return html`<span class="load">${segments}${load}/${capacity}</span>`;
}
