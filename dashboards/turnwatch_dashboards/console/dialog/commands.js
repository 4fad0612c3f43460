// What a supervisor can do with a dialog. The result returns on the stream, as it does for everyone.

import { Button } from "../components/controls.js";
import { confirmAction, openModal } from "../components/modal.js";
import { sendCommand } from "../components/toasts.js";
import { formatLabel } from "../lib/format.js";
import { html } from "../lib/view.js";
import { isUndelivered, isWaiting } from "../live/status.js";
import { isAdmin, isCurrentUser } from "../live/store.js";
import { HandOffModal } from "./hand-off.js";
import { getDialogPath } from "./loader.js";

const MESSAGES = {
  claim: { failure: "Not claimed" },
  release: { failure: "Not released" },
  dismiss: { failure: "Not dismissed", success: "Dismissed. It returns if it gets worse." },
  handoff: { failure: "Not handed off" },
  retry: { failure: "Not retried", success: "Sending it again" },
  cancel: { failure: "Not cancelled" },
  verdict: { failure: "Not stored", success: "Verdict stored" },
};
const CANCEL_PROMPT = {
  title: "Stop waiting for an agent?",
  text: "The customer stays with the bot, and can ask for a person again.",
  confirmLabel: "Stop waiting",
};

/** `episode` makes the server refuse a command for a dialog that has since ended and returned. */
async function sendDialogCommand(loader, { dialog_id, episode }, name, body) {
  const options = { params: { episode }, body, ...MESSAGES[name] };
  await sendCommand("POST", `${getDialogPath(dialog_id)}/${name}`, options);
  loader.scheduleReload();
}

export function CommandButtons({ dialog, loader }) {
  const send = (name, body) => sendDialogCommand(loader, dialog, name, body);
  const isClaimedByOther = !!dialog.claimed_by && !isCurrentUser(dialog.claimed_by);
  const canRelease = dialog.claimed_by && (!isClaimedByOther || isAdmin());
  const isOffered = dialog.handoff?.status === "transferred" && isWaiting(dialog);
  const handOff = () =>
    openModal(html`
      <${HandOffModal}
        loader=${loader}
        dialog=${dialog}
        onConfirm=${(body) => void send("handoff", body)}
      />
    `);
  return html`
    <div class="buttons">
      ${
        canRelease
          ? html`<${Button} shortcut="U" onClick=${() => send("release")}>Release<//>`
          : html`
              <${Button}
                class="primary"
                shortcut="C"
                disabled=${isClaimedByOther}
                onClick=${() => send("claim")}
              >
                Claim
              <//>
            `
      }
      <${Button} shortcut="H" onClick=${handOff}>${isOffered ? "Move" : "Hand off"}<//>
      ${
        dialog.dismissed
          ? html`<${Button} shortcut="U" onClick=${() => send("release")}>Restore<//>`
          : html`
              <${Button} shortcut="D" disabled=${isClaimedByOther} onClick=${() => send("dismiss")}>
                Dismiss
              <//>
            `
      }
    </div>
  `;
}

export function WaitButtons({ dialog, loader }) {
  const send = (name) => sendDialogCommand(loader, dialog, name);
  const cancel = () => confirmAction(CANCEL_PROMPT, () => send("cancel"));
  return html`
    <div class="buttons">
      ${
        isUndelivered(dialog) &&
        html`<${Button} shortcut="T" onClick=${() => send("retry")}>Retry now<//>`
      }
      <${Button} shortcut="X" onClick=${cancel}>Cancel handoff<//>
    </div>
  `;
}

/** A verdict labels a dialog's latest episode, so an earlier one only shows its own. */
export function VerdictButtons({ detail, loader }) {
  const hadAlarm = detail.peak_risk >= detail.threshold || detail.handoffs > 0;
  const isLatest = detail.episode === detail.episodes.at(-1);
  const renderButton = (verdict, shortcut) => html`
    <${Button}
      shortcut=${shortcut}
      icon=${detail.labels.verdict === verdict && "check"}
      aria-pressed=${detail.labels.verdict === verdict}
      disabled=${!isLatest}
      onClick=${() => sendDialogCommand(loader, detail, "verdict", { verdict })}
    >
      ${formatLabel(verdict)}
    <//>
  `;
  if (!hadAlarm) return null;
  return html`
    <div class="verdict">
      <span>Was the alarm right?</span>
      ${renderButton("right_call", "R")}${renderButton("false_alarm", "F")}
    </div>
  `;
}
