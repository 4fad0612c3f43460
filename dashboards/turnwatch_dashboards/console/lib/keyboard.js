// Keyboard shortcuts. A key activates the visible control whose `aria-keyshortcuts` names it, so a
// shortcut is available exactly when its control is.

import { useLayoutEffect, useRef } from "./view.js";

const STEPS = { J: 1, K: -1, ARROWDOWN: 1, ARROWUP: -1 };

let stepHandler = null;

/** J, K and the arrow keys call `onStep` with 1 or -1. */
export function useStepKeys(onStep) {
  const handler = useRef();
  handler.current = onStep;
  useLayoutEffect(() => {
    stepHandler = handler;
    return () => stepHandler === handler && (stepHandler = null);
  }, []);
}

export function listenForShortcuts() {
  let prefix = ""; // "G+" after G, which selects a screen with the next key
  document.addEventListener("keydown", (event) => {
    const isModified = event.ctrlKey || event.metaKey || event.altKey || event.isComposing;
    if (isModified || !event.key || document.querySelector("dialog[open]")) return;
    const key = getKeyName(event);
    const isTyping = event.target.matches("input, select, textarea");
    const action = isTyping ? findFieldAction(event.target, key) : findAction(event, prefix + key);
    prefix = key === "G" && !isTyping ? "G+" : "";
    if (!action) return;
    event.preventDefault();
    action();
  });
}

/** With a non-Latin layout, such as Arabic, a letter key is named by its position. */
function getKeyName({ key, code }) {
  const isLatin = /^[ -~]+$/.test(key);
  return (isLatin ? key : code.replace(/^(Key|Digit)/, "")).toUpperCase();
}

function findFieldAction(field, key) {
  if (key === "ESCAPE") return () => field.blur();
  if (field.type !== "search" || !["ENTER", "ARROWDOWN"].includes(key)) return null;
  return () => {
    field.blur();
    stepHandler?.current(1);
  };
}

function findAction({ target, repeat }, key) {
  if (STEPS[key]) {
    const isScrolling = key.startsWith("ARROW") && target.closest("[role=log]");
    return stepHandler && !isScrolling && (() => stepHandler.current(STEPS[key]));
  }
  const controls = document.querySelectorAll(`[aria-keyshortcuts="${CSS.escape(key)}" i]`);
  const control = [...controls].find((candidate) => candidate.checkVisibility());
  if (!control || repeat) return null;
  return () => (control.matches("input") ? control.select() : control.click());
}
