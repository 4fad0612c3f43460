// What reaches a supervisor on any screen, and in a background tab.

import { showToast } from "../components/toasts.js";
import { formatCount } from "../lib/format.js";
import { listFaults } from "../live/health.js";
import { isUnattended } from "../live/status.js";
import { getDialogKey, isCurrentUser, live } from "../live/store.js";

let announcedIds = new Set();
let connectedAt = null;

export function updateTitle() {
  const unattendedCount = [...live.dialogs.values()].filter(isUnattended).length;
  const prefix =
    listFaults()[0]?.title ?? (unattendedCount && `${formatCount(unattendedCount)} unattended`);
  document.title = prefix ? `${prefix} · Turnwatch` : "Turnwatch";
}

/** Tells a supervisor when a colleague hands off a dialog that they have claimed. */
export function announceHandOffs() {
  connectedAt ??= live.heartbeat?.now;
  const { hand_offs } = live.team;
  for (const action of hand_offs) {
    const { action_id, at, actor, dialog_id, detail } = action;
    const claimant = live.dialogs.get(getDialogKey(action))?.claimed_by;
    const isNew = !announcedIds.has(action_id) && at >= connectedAt;
    if (!isNew || !isCurrentUser(claimant) || isCurrentUser(actor)) continue;
    const target = detail.agent_id ?? detail.team;
    const destination = target ? ` to ${target}` : "";
    showToast("caution", `${actor} handed off ${dialog_id}${destination}. You had claimed it.`);
  }
  if (hand_offs.length) announcedIds = new Set(hand_offs.map(({ action_id }) => action_id));
}
