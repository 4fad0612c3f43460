// Undoing an entry of the audit trail, with a new command that puts back what it replaced.

import { describeAgentChange } from "../lib/actions.js";
import { html } from "../lib/view.js";
import { canSuperviseAllBots } from "../live/store.js";
import { Button } from "./controls.js";
import { confirmAction } from "./modal.js";
import { sendCommand } from "./toasts.js";

const getAgentPath = (agentId) => `agents/${encodeURIComponent(agentId)}`;
const getWatchListPath = (name) => `watchlists/${encodeURIComponent(name)}`;

// For each kind: a function from `detail` to the command, or to null if nothing changed.
const UNDO_COMMANDS = {
  set_agent: ({ profile, previous, unchanged }) => {
    const { agent_id } = profile;
    const path = getAgentPath(agent_id);
    if (!previous) return { method: "DELETE", path, text: `${agent_id} leaves the roster.` };
    const changed = Object.entries(previous).filter(
      ([name, value]) => !unchanged.includes(name) && String(value) !== String(profile[name]),
    );
    const body = Object.fromEntries(changed);
    const text = `This sets ${describeAgentChange({ profile: { agent_id, ...body } })}.`;
    return changed.length ? { method: "PUT", path, body, text } : null;
  },
  remove_agent: ({ previous }) => ({
    method: "PUT",
    path: getAgentPath(previous.agent_id),
    body: previous,
    text: `This adds ${describeAgentChange({ profile: previous })}.`,
  }),
  set_watch_list: ({ watch_list: { name }, previous }) =>
    previous
      ? buildWatchListCommand(previous)
      : { method: "DELETE", path: getWatchListPath(name), text: `This removes the list ${name}.` },
  remove_watch_list: ({ previous }) => buildWatchListCommand(previous),
};

function buildWatchListCommand(body) {
  const text = `The list ${body.name} returns to what it was before, without any later change.`;
  return { method: "PUT", path: getWatchListPath(body.name), body, text };
}

/** Nothing, for an action that cannot be undone. */
export function UndoButton({ action: { kind, detail, refusal }, onUndo }) {
  const isUndoable = !refusal && "previous" in detail && canSuperviseAllBots();
  const command = isUndoable && UNDO_COMMANDS[kind]?.(detail);
  if (!command) return null;
  const { method, path, body, text } = command;
  const undo = async () => {
    await sendCommand(method, path, { body, success: "Undone", failure: "Not undone" });
    onUndo?.();
  };
  const prompt = { title: "Undo this change?", text, confirmLabel: "Undo" };
  return html`<${Button} onClick=${() => confirmAction(prompt, undo)}>Undo<//>`;
}
