// Which supervisor has a dialog, that it was dismissed, and the watch lists that it matched.

import { html } from "../lib/view.js";
import { isCurrentUser } from "../live/store.js";
import { Tag } from "./controls.js";

export function WatchListTags({ names = [] }) {
  return names.map(
    (name) => html`<${Tag} tone="caution" icon="eye" title="Watch list">${name}<//>`,
  );
}

export function AttentionTag({ row: { claimed_by, returned, dismissed } }) {
  if (claimed_by) {
    const name = isCurrentUser(claimed_by) ? "you" : claimed_by;
    return html`<${Tag} tone="accent" icon="flag">Claimed by ${name}<//>`;
  }
  if (returned)
    return html`<${Tag} tone="caution">Worse since dismissed<//>`;
  return (
    dismissed &&
    html`<${Tag}>Dismissed<//>`
  );
}
