// What a row says of its dialog: the level of risk, who has it, and why a customer waits.

import { capitalize } from "../lib/format.js";
import { getServerTime, getSuggestedAgent, live } from "./store.js";

const ELEVATED_FRACTION_OF_THRESHOLD = 0.6;
const DELIVERY_GRACE_SECONDS = 3;
export const TRIGGERS = {
  risk: "Risk passed the threshold",
  request: "Asked for a person",
  nps: "Low predicted NPS",
  supervisor: "Handed off by a supervisor",
};
const ADVICE_BY_CAUSE = {
  all_busy: "It goes to the next suitable agent who is free. You can raise an agent's capacity.",
  nobody_on_duty: "Put an agent with this language on duty, or hand it to one by name.",
  named_agent: "It waits for that agent alone. Hand it off again to choose another.",
  kill_switch: "Resume automatic handoffs, or hand this one off yourself.",
  storm:
    "This bot has too many handoffs a minute. Hand this one off yourself if it needs a person.",
  stale: "It goes out if the customer's next turn is still at risk. You can hand it off now.",
};

export function getRiskLevel({ risk, threshold }) {
  if (risk >= threshold) return "high";
  return risk >= threshold * ELEVATED_FRACTION_OF_THRESHOLD ? "elevated" : "low";
}

export function isUndelivered({ handoff }) {
  if (handoff?.status !== "transferred") return handoff?.cause === "undelivered";
  const isOverdue = getServerTime() - handoff.transferred_at > DELIVERY_GRACE_SECONDS;
  const hasFailed = handoff.delivery === "failed" || (handoff.delivery === "pending" && isOverdue);
  return hasFailed && !handoff.picked_up_at;
}

/** Whether the customer needs a person who has not yet picked the dialog up. */
export function isWaiting({ handoff }) {
  return ["waiting", "held", "transferred"].includes(handoff?.status) && !handoff.picked_up_at;
}

export const isWithAgent = (row) => !!row.with_human && !isWaiting(row);
export const isAtRisk = (row) => row.risk >= row.threshold || (!!row.handoff && !row.with_human);

/** At risk, with no supervisor on it and no agent who has it or is being offered it. */
export function isUnattended(row) {
  if (!isAtRisk(row) || row.dismissed || row.claimed_by || isWithAgent(row)) return false;
  return row.handoff?.status !== "transferred" || isUndelivered(row) || !!row.handoff.released_at;
}

export function listReasons({ reasons, handoff, with_human }) {
  if (reasons.length || !handoff || with_human) return reasons.map(capitalize);
  return [TRIGGERS[handoff.trigger]];
}

/** `{ icon, tone, title, note, advice }`. `note` is the cause; `advice`, what can be done. */
export function describeStatus(row) {
  if (isWaiting(row)) return describeWait(row);
  const { handoff } = row;
  if (row.with_human) {
    const note = row.risk >= row.threshold ? describeSuggestion(row) : "";
    return { icon: "person", tone: "good", title: `With ${row.agent_id ?? "an agent"}`, note };
  }
  if (handoff?.status === "abandoned") {
    return { icon: "warning", tone: "danger", title: "Abandoned", note: getNote(handoff) };
  }
  if (handoff?.status === "shadow") {
    const advice = "In shadow mode only a supervisor's handoff takes effect.";
    const note = describeSuggestion(row);
    return { icon: "eye", tone: "caution", title: "Would hand off", note, advice };
  }
  return { tone: "plain", title: "With the bot", note: describeSuggestion(row) };
}

function describeWait(row) {
  const { handoff } = row;
  const target = handoff.agent_id ?? handoff.team ?? "the queue";
  const warning = { icon: "warning", tone: "danger" };
  if (isUndelivered(row)) {
    const note = getNote(handoff) || `Retrying, for ${target}`;
    return { ...warning, title: "Not delivered", note, advice: describeDeliveryFailure(handoff) };
  }
  const cause = { note: getNote(handoff), advice: ADVICE_BY_CAUSE[handoff.cause] };
  if (handoff.status === "waiting") {
    return { icon: "clock", tone: "danger", title: "Waiting for an agent", ...cause };
  }
  if (handoff.status === "held") {
    return { icon: "pause", tone: "caution", title: "Handoff held", ...cause };
  }
  if (handoff.released_at) {
    const advice = "Nobody has answered the customer. Hand it off again.";
    return { ...warning, title: "No answer", note: `Handed to ${target}`, advice };
  }
  const advice =
    handoff.delivery === "none" && "No webhook or connector takes it, so the bot must transfer it.";
  const title = `Handed to ${target}`;
  return { icon: "arrow", tone: "accent", title, note: "Not yet picked up", advice };
}

function describeDeliveryFailure({ delivery, note }) {
  if (delivery === "pending") return "The destination has not accepted it yet.";
  const alert = live.team.alerts.find(({ kind }) => kind === "delivery");
  const error = alert && !note ? `First error: ${alert.detail}. ` : "";
  return `${error}Retry when the destination works again, or cancel the handoff.`;
}

const getNote = (handoff) => capitalize(handoff.note ?? "");

function describeSuggestion(row) {
  const agentId = getSuggestedAgent(row);
  if (agentId) return `Suggested: ${agentId}`;
  return agentId === null && live.team.agents.length ? "No agent is free" : "";
}
