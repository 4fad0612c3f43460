// A dialog's turns, each with its risk, its tool calls and whatever went wrong in it.

import { Placeholder, Tag } from "../components/controls.js";
import { Highlight } from "../components/highlight.js";
import { Icon } from "../components/icon.js";
import { RiskScore } from "../components/risk.js";
import { formatTime, toPercent } from "../lib/format.js";
import { html, useLayoutEffect, useRef } from "../lib/view.js";
import { getRiskLevel } from "../live/status.js";

const MIN_CLEAR_SENTIMENT = 0.33;
const MIN_ASR_CONFIDENCE = 0.6;
const FOLLOW_DISTANCE_PIXELS = 60;
const SPEAKERS = { user: "Customer", bot: "Bot", agent: "Agent" };
const STATUSES = { no_match: "Not understood", no_input: "No input", error: "Error" };

/** The steepest rise in the climb that first passed the threshold; else the first handoff. */
export function findTurningPoint(turns, threshold) {
  const scored = turns.filter((turn) => turn.risk !== null);
  const alarmIndex = scored.findIndex((turn) => turn.risk >= threshold);
  if (alarmIndex < 0) return scored.find((turn) => turn.handoff);
  const getRise = (index) => (index ? scored[index].risk - scored[index - 1].risk : 0);
  const isClimbing = (index) => getRiskLevel({ risk: scored[index].risk, threshold }) !== "low";
  let steepestIndex = alarmIndex;
  for (let index = alarmIndex - 1; index > 0 && isClimbing(index); index--) {
    if (getRise(index) > getRise(steepestIndex)) steepestIndex = index;
  }
  return scored[steepestIndex];
}

export function Transcript({ detail, problem, query, hidesScores }) {
  const log = useRef();
  const isFollowing = useRef(false);
  useLayoutEffect(() => {
    isFollowing.current = detail?.state === "open";
    followEnd();
    const target = log.current.querySelector("mark") ?? log.current.querySelector(".turning-point");
    target?.closest("li").scrollIntoView({ block: "nearest" });
    trackScroll();
    const observer = new ResizeObserver(followEnd); // the status above it changes height
    observer.observe(log.current);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(followEnd, [detail?.turns.length]);
  function followEnd() {
    if (isFollowing.current) log.current.scrollTop = log.current.scrollHeight;
  }
  function trackScroll() {
    const { scrollHeight, scrollTop, clientHeight } = log.current;
    isFollowing.current = scrollHeight - scrollTop - clientHeight < FOLLOW_DISTANCE_PIXELS;
  }
  const turningPoint = detail && !hidesScores && findTurningPoint(detail.turns, detail.threshold);
  return html`
    <div
      ref=${log}
      id="transcript"
      tabindex="0"
      role="log"
      aria-label="Transcript"
      onScroll=${trackScroll}
    >
      ${
        detail
          ? html`
              <ol>
                ${detail.turns.map(
                  (turn) => html`
                    <${Turn}
                      key=${turn.turn_id}
                      turn=${turn}
                      threshold=${detail.threshold}
                      isTurningPoint=${turn === turningPoint}
                      query=${query}
                      hidesScores=${hidesScores}
                    />
                  `,
                )}
              </ol>
              ${problem && html`<p class="banner" data-tone="danger">${problem}</p>`}
            `
          : html`<${Placeholder} title=${problem ?? "Loading the transcript"} />`
      }
    </div>
  `;
}

function Turn({ turn, threshold, isTurningPoint, query, hidesScores }) {
  const speaker = (turn.role === "agent" && turn.agent_id) || SPEAKERS[turn.role];
  const toolCalls = turn.tool_calls ?? [];
  const substitute = turn.intent ?? turn.activity ?? (toolCalls.length ? null : "No text");
  return html`
    <li class=${isTurningPoint ? "turn turning-point" : "turn"} data-role=${turn.role}>
      <div class="turn-heading">
        <bdi>${speaker}</bdi>
        <time>${formatTime(turn.timestamp ?? turn.arrival)}</time>
        ${isTurningPoint && html`<strong>Where it went wrong</strong>`}
      </div>
      <div class="turn-body">
        ${toolCalls.map(
          (call) => html`<${ToolCall} call=${call} />`,
        )}
        ${
          turn.text
            ? html`<p dir="auto"><${Highlight} text=${turn.text} query=${query} /></p>`
            : substitute &&
              html`<p class="quiet">${substitute}</p>`
        }
        ${!hidesScores && html`<${Signals} turn=${turn} />`}
      </div>
      ${
        !hidesScores &&
        turn.risk !== null &&
        html`<${RiskScore} risk=${turn.risk} threshold=${threshold} />`
      }
    </li>
  `;
}

function ToolCall({ call }) {
  const hasFailed = call.status === "error";
  return html`
    <details class="tool-call" data-tone=${hasFailed ? "danger" : "plain"}>
      <summary>
        <${Icon} name="tool" />
        <code>${call.name}</code>
        <span dir="auto">${hasFailed && (call.error ? `Failed: ${call.error}` : "Failed")}</span>
        ${typeof call.duration === "number" && html`<time>${call.duration.toFixed(1)} s</time>`}
      </summary>
      <pre>${[call.arguments || "No arguments", call.error].filter(Boolean).join("\n")}</pre>
    </details>
  `;
}

function Signals({ turn }) {
  const { sentiment, asr_confidence, status } = turn;
  const isUnsure = asr_confidence < MIN_ASR_CONFIDENCE;
  // Each is a condition, a text, a tone and an icon.
  const signals = [
    [sentiment <= -MIN_CLEAR_SENTIMENT, "Negative", "danger", "negative"],
    [sentiment >= MIN_CLEAR_SENTIMENT, "Positive", "good", "positive"],
    [status in STATUSES, STATUSES[status], "caution"],
    [
      asr_confidence !== null,
      `ASR ${toPercent(asr_confidence)}%`,
      ...(isUnsure ? ["caution", "warning"] : []),
    ],
    [turn.barge_in, "Interrupted"],
    [turn.modality === "dtmf", "Keypad"],
    [turn.operator_request || turn.asks_for_human, "Asks for a person", "caution", "person"],
    [turn.urgent, "Urgent subject", "danger", "warning"],
    [turn.handoff, "Handoff requested", "accent", "arrow"],
    [turn.probable_retry, "Probably a retry"],
    [turn.risk === null && !turn.probable_retry, "Too late to score"],
  ].filter(([isPresent]) => isPresent);
  if (!signals.length) return null;
  return html`
    <div class="signals">
      ${signals.map(
        ([, text, tone, icon]) => html`<${Tag} tone=${tone} icon=${icon}>${text}<//>`,
      )}
    </div>
  `;
}
