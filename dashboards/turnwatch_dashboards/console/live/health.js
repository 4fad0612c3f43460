// Whether the live state can be trusted. A silent pipeline must never look healthy.

import { capitalize, formatDuration, formatTime } from "../lib/format.js";
import { getServerTime, live } from "./store.js";

const MAX_LAG_SECONDS = 3;
const MAX_SILENCE_SECONDS = 60;

/** Whether the list holds every open dialog, so that its counts mean something. */
export const isListComplete = () => !!live.heartbeat?.complete_at;

export const isStale = () => live.connection !== "connected" || live.heartbeat.problems.length > 0;

/** `{ tone, title, detail }` of each fault, the most severe first. With none, the list is live. */
export function listFaults() {
  const { connection, heartbeat } = live;
  if (connection === "connecting") return [{ tone: "plain", title: "Connecting" }];
  if (connection === "disconnected") {
    const age = heartbeat ? describeAge() : "No answer from the server.";
    return [{ tone: "danger", title: "Disconnected", detail: `${age} Trying again.` }];
  }
  return [findPipelineFault, findLagFault, findSilenceFault]
    .map((findFault) => findFault(heartbeat))
    .filter(Boolean);
}

function describeAge() {
  const completeAt = live.heartbeat.complete_at;
  if (!completeAt) return "The list is incomplete.";
  const age = formatDuration(getServerTime() - completeAt);
  return `The list was last complete at ${formatTime(completeAt)}, ${age} ago.`;
}

function findPipelineFault({ problems }) {
  if (!problems.length) return null;
  const detail = `${describeAge()} ${problems.map(capitalize).join(". ")}.`;
  return { tone: "danger", title: "Pipeline trouble", detail };
}

function findLagFault({ lag }) {
  const lagSeconds = lag + live.delaySeconds;
  if (lagSeconds < MAX_LAG_SECONDS) return null;
  const cause = lag >= live.delaySeconds ? "Scoring" : "This connection";
  const detail = `${cause} is ${Math.round(lagSeconds)} s behind, so new trouble shows late.`;
  return { tone: "caution", title: "Lagging", detail };
}

function findSilenceFault({ last_turn_at }) {
  if (!live.hasRanking || !isListComplete()) return { tone: "plain", title: "Loading" };
  if (last_turn_at && getServerTime() - last_turn_at < MAX_SILENCE_SECONDS) return null;
  const silence = last_turn_at
    ? `No turn has arrived since ${formatTime(last_turn_at)}.`
    : "No dialog is open and no turn is arriving.";
  const detail = `${silence} Check that your bots are sending.`;
  return { tone: "caution", title: "No traffic", detail };
}
