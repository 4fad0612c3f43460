// The state that the live stream supplies. Components read it with `useLiveState`.

import { Observable, useValue } from "../lib/view.js";

const getLocalSeconds = () => performance.now() / 1000;

export const live = {
  connection: "connecting", // then "connected" or "disconnected"
  hasRanking: false, // whether this connection has supplied the open dialogs
  dialogs: new Map(), // by `getDialogKey`
  erasures: [], // those of the latest update
  wasReset: false, // whether the latest update replaced every row
  team: { agents: [], alerts: [], suggestions: [], hand_offs: [], kill_switch: null },
  heartbeat: null,
  delaySeconds: 0, // the latest update's transit time, less that of the quickest one
};
export const liveState = new Observable(live);

let clockOffset = 0;
let suggestions = new Map();

export const useLiveState = () => useValue(liveState);

/** The server's time, which a wrong clock on this computer cannot disturb. */
export const getServerTime = () => getLocalSeconds() + clockOffset;

export const getDialogKey = ({ dialog_id, episode }) => `${episode} ${dialog_id}`;
export const wasJustErased = ({ dialog_id, episode }) =>
  live.erasures.some(
    (erased) =>
      erased.dialog_id === dialog_id &&
      episode <= erased.episode &&
      !erased.spared_episodes.includes(Number(episode)),
  );
export const canSupervise = () => ["supervisor", "admin"].includes(live.heartbeat?.role);
/** The kill switch, the roster and watch lists concern every bot. */
export const canSuperviseAllBots = () => canSupervise() && !live.heartbeat.bots;
export const isAdmin = () => live.heartbeat?.role === "admin";
export const isCurrentUser = (name) => name === live.heartbeat?.name;

/** The agent who would get this dialog now: null if nobody is free, undefined if unknown. */
export function getSuggestedAgent({ category, language, with_human, agent_id }) {
  return suggestions.get(JSON.stringify([category, language, with_human ? agent_id : null]));
}

export function applyUpdate({ heartbeat, team, changes }) {
  const offset = heartbeat.now - getLocalSeconds();
  // The best offset decays, or the drift between two clocks would in time look like lag.
  clockOffset = live.connection === "connected" ? Math.max(clockOffset - 1e-4, offset) : offset;
  Object.assign(live, { connection: "connected", heartbeat, delaySeconds: clockOffset - offset });
  if (team) applyTeam(team);
  applyChanges(changes ?? {});
  liveState.setValue(live);
}

export function markDisconnected() {
  liveState.setValue(Object.assign(live, { connection: "disconnected", hasRanking: false }));
}

/** An update that reproduces the whole state in another tab. */
export function buildSnapshot() {
  const changes = live.hasRanking ? { reset: true, dialogs: [...live.dialogs.values()] } : null;
  return { heartbeat: live.heartbeat, team: live.team, changes };
}

function applyTeam(team) {
  live.team = team;
  suggestions = new Map(
    team.suggestions.map(({ category, language, holder, agent_id }) => [
      JSON.stringify([category, language, holder]),
      agent_id,
    ]),
  );
}

function applyChanges({ reset = false, dialogs = [], gone = [], erased = [] }) {
  const toKey = ([dialog_id, episode]) => getDialogKey({ dialog_id, episode });
  live.wasReset = reset;
  if (reset) Object.assign(live, { hasRanking: true, dialogs: new Map() });
  live.erasures = erased;
  for (const key of gone.map(toKey)) live.dialogs.delete(key);
  for (const row of dialogs) live.dialogs.set((row.key = getDialogKey(row)), row);
}
