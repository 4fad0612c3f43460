// Which dialogs are listed: a view, the menus and the search box.

import { splitTerms } from "../../components/highlight.js";
import { formatChannel, formatLabel } from "../../lib/format.js";
import { isAtRisk, isWaiting, isWithAgent } from "../../live/status.js";
import { isCurrentUser } from "../../live/store.js";

export const VIEWS = [
  {
    name: "open",
    title: "Open",
    includes: (row) => !row.dismissed,
    emptyText: "No dialog is open",
  },
  {
    name: "at-risk",
    title: "At risk",
    tone: "danger",
    includes: (row) => !row.dismissed && isAtRisk(row),
    emptyText: "No dialog is at risk",
  },
  {
    name: "waiting",
    title: "Waiting",
    tone: "caution",
    includes: isWaiting,
    compare: (a, b) => a.handoff.requested_at - b.handoff.requested_at,
    emptyText: "Nobody is waiting for an agent",
  },
  {
    name: "with-agents",
    title: "With agents",
    includes: isWithAgent,
    emptyText: "No dialog is with an agent",
  },
  {
    name: "mine",
    title: "Mine",
    includes: (row) => !!row.claimed_by && isCurrentUser(row.claimed_by),
    emptyText: "You have claimed no dialog",
  },
  {
    name: "dismissed",
    title: "Dismissed",
    includes: (row) => row.dismissed,
    emptyText: "No dialog is dismissed",
  },
];

// `name` is the URL parameter. There, `bot_id` belongs to the open dialog.
export const MENUS = [
  {
    name: "channel",
    field: "channel",
    label: "Channel",
    emptyLabel: "All channels",
    format: formatChannel,
  },
  {
    name: "topic",
    field: "category",
    label: "Topic",
    emptyLabel: "All topics",
    format: formatLabel,
  },
  { name: "bot", field: "bot_id", label: "Bot", emptyLabel: "All bots" },
  { name: "queue", field: "queue", label: "Queue", emptyLabel: "All queues" },
];
export const FILTER_NAMES = ["q", ...MENUS.map(({ name }) => name)];

const searchTexts = new WeakMap();

export function filterRows(rows, view, params) {
  const menus = MENUS.filter(({ name }) => params[name]);
  const terms = splitTerms(params.q);
  return rows.filter(
    (row) =>
      view.includes(row) &&
      menus.every(({ name, field }) => row[field] === params[name]) &&
      terms.every((term) => getSearchText(row).includes(term)),
  );
}

export function listValues(rows, field) {
  const values = new Set();
  for (const row of rows) if (row[field]) values.add(row[field]);
  return [...values].sort();
}

function getSearchText(row) {
  if (!searchTexts.has(row)) {
    const people = [row.agent_id, row.handoff?.agent_id, row.claimed_by];
    const parts = [
      row.dialog_id,
      row.last_message,
      row.category,
      ...row.reasons,
      ...row.tags,
      ...people,
    ];
    searchTexts.set(row, parts.join(" ").toLowerCase());
  }
  return searchTexts.get(row);
}
