// Messages about the result of an action.

import { callApi } from "../lib/api.js";
import { html, Observable, useValue } from "../lib/view.js";
import { IconButton } from "./controls.js";

const DURATIONS_MS = { good: 3000, danger: 8000 }; // any other tone stays until it is closed
const MAX_TOASTS = 4;

const toasts = new Observable([]);

const removeToast = (toast) => toasts.setValue(toasts.value.filter((other) => other !== toast));

export function showToast(tone, text) {
  const toast = { tone, text };
  const persistent = toasts.value.filter((other) => !DURATIONS_MS[other.tone]);
  toasts.setValue([...persistent, toast].slice(-MAX_TOASTS));
  if (DURATIONS_MS[tone]) setTimeout(() => removeToast(toast), DURATIONS_MS[tone]);
}

/** Sends a command and reports its result. Resolves to whether it succeeded. */
export async function sendCommand(method, path, { success, failure, ...options }) {
  try {
    await callApi(method, path, options);
    if (success) showToast("good", success);
    return true;
  } catch (error) {
    // Only a refusal is certain: a command whose response was lost may have been executed.
    const isRefusal = error.status >= 400 && error.status < 500;
    showToast("danger", `${isRefusal ? failure : "Not confirmed"}: ${error.message}`);
    return false;
  }
}

export function Toasts() {
  return html`
    <div id="toasts" role="alert">
      ${useValue(toasts).map(
        (toast) => html`
          <div data-tone=${toast.tone}>
            <p>${toast.text}</p>
            <${IconButton}
              icon="close"
              label="Close the message"
              onClick=${() => removeToast(toast)}
            />
          </div>
        `,
      )}
    </div>
  `;
}
