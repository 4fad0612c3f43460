// The top bar: the health of the stream, the handoff mode and the kill switch.

import { Button, IconButton, Identifier, Tag } from "../components/controls.js";
import { confirmAction } from "../components/modal.js";
import { sendCommand } from "../components/toasts.js";
import { route, setParams } from "../lib/router.js";
import { html } from "../lib/view.js";
import { isStale, listFaults } from "../live/health.js";
import { canSuperviseAllBots, live, useLiveState } from "../live/store.js";

const MODES = {
  live: ["plain", "Automatic handoffs on", "Dialogs at risk are handed to agents."],
  shadow: ["caution", "Shadow mode", "Handoffs are recorded, but only a supervisor's take effect."],
  mixed: ["caution", "Shadow mode in part", "Only some bots or queues hand off by themselves."],
  held: ["danger", "Automatic handoffs held", "The kill switch is on."],
  unknown: ["caution", "Handoff state unknown", "The kill switch cannot be read."],
};
const HOLD_PROMPT = {
  title: "Hold all automatic handoffs?",
  text: "This applies to every bot until someone resumes them. Scoring goes on.",
  confirmLabel: "Hold handoffs",
};
const RESUME_PROMPT = {
  title: "Resume automatic handoffs?",
  text: "Held dialogs that still need a person go out at once.",
  confirmLabel: "Resume",
};

export function Header({ title }) {
  const { heartbeat, team } = useLiveState();
  const [fault] = listFaults();
  const [tone, modeText, modeHint] = MODES[getMode()];
  return html`
    <header id="header">
      <h1>${title}</h1>
      <span class="health" data-tone=${fault?.tone ?? "good"}>${fault?.title ?? "Connected"}</span>
      ${heartbeat?.simulated && html`<${Tag} tone="accent">Simulated traffic<//>`}
      <span class="spacer" />
      ${heartbeat && html`<${Tag} tone=${tone} title=${modeHint}>${modeText}<//>`}
      ${
        canSuperviseAllBots() &&
        html`
          <${Button} onClick=${toggleKillSwitch}>
            ${team.kill_switch ? "Resume handoffs" : "Kill switch"}
          <//>
        `
      }
      ${
        heartbeat &&
        html`
          <span class="user">
            <bdi>${heartbeat.name}</bdi>
            ${heartbeat.role !== heartbeat.name && html`<${Tag}>${heartbeat.role}<//>`}
            ${heartbeat.bots && html`<${BotLimit} bots=${heartbeat.bots} />`}
          </span>
        `
      }
      ${
        route.value.params.wall &&
        html`
          <${IconButton}
            icon="close"
            label="Leave the wall display"
            shortcut="Escape"
            onClick=${() => setParams({ wall: null })}
          />
        `
      }
    </header>
  `;
}

function BotLimit({ bots }) {
  return html`
    <${Tag} title="Your access is limited to: ${bots.join(", ")}">
      Only ${bots.length === 1 ? html`<${Identifier} value=${bots[0]} />` : `${bots.length} bots`}
    <//>
  `;
}

function getMode() {
  if (live.team.kill_switch) return "held";
  return live.team.kill_switch === null || isStale() ? "unknown" : live.heartbeat.mode;
}

function toggleKillSwitch() {
  const on = !live.team.kill_switch;
  confirmAction(on ? HOLD_PROMPT : RESUME_PROMPT, () =>
    sendCommand("PUT", "kill-switch", { body: { on }, failure: "Not switched" }),
  );
}
