// Entries of the audit trail, in words.

import { formatLabel } from "./format.js";

// For each kind: its name, and a function from `detail` to its particulars.
const KINDS = {
  claim: ["Claim"],
  release: ["Release"],
  dismiss: ["Dismiss"],
  hand_off: ["Hand off", ({ agent_id, team }) => (agent_id ?? team) && `to ${agent_id ?? team}`],
  retry_handoff: ["Retry handoff"],
  cancel_handoff: ["Cancel handoff"],
  judge: ["Verdict", ({ verdict }) => verdict?.replace("_", " ")],
  kill_switch: ["Kill switch", ({ on }) => (on ? "on" : "off")],
  set_agent: ["Set agent", describeAgentChange],
  remove_agent: ["Remove agent", ({ agent_id }) => agent_id],
  promote: ["Promote model", ({ model }) => model?.version],
  roll_back: ["Roll back model", ({ version }) => version],
  set_watch_list: ["Set watch list", ({ watch_list }) => watch_list?.name],
  remove_watch_list: ["Remove watch list", ({ name }) => name],
  set_section: ["Change settings", describeSectionChange],
  sign_in: ["Sign in", ({ role, groups }) => (role ? `as ${role}` : `with groups: ${groups.join(", ") || "none"}`)],
  test_notification: ["Test notification", ({ name }) => name],
  erase: ["Erase"],
};

// For the sections that hold access: a function from one change to its description.
const ACCESS_CHANGES = {
  tokens: ({ path: [table, name], after }) =>
    table === "issued" && after
      ? `Create token ${name}: ${after.role}, ${after.bots?.join(", ") ?? "all bots"}`
      : `Revoke token ${name}`,
  sign_outs: ({ path: [name], after }) => after && `Sign out ${name}`,
};

export const ACTION_KINDS = Object.keys(KINDS);
export const formatActionKind = (kind) => KINDS[kind]?.[0] ?? formatLabel(kind);

export function describeAction({ kind, detail }) {
  const describeChange = kind === "set_section" && ACCESS_CHANGES[detail.section];
  const accessChanges = describeChange ? detail.changes?.map(describeChange).filter(Boolean) : null;
  if (accessChanges?.length) return accessChanges.join("; ");
  return [formatActionKind(kind), KINDS[kind]?.[1]?.(detail)].filter(Boolean).join(" ");
}

export function formatChange({ path, before, after }) {
  const format = (value) => (value === undefined ? "not set" : JSON.stringify(value));
  return `${path.join(".")}: ${format(before)} → ${format(after)}`;
}

function describeSectionChange({ section, version, changes = [] }) {
  const title = version ? `(${section}, version ${version})` : `(${section})`;
  return [title, changes.map(formatChange).join("; ")].filter(Boolean).join(" ");
}

export function describeAgentChange({ profile: { agent_id, ...fields }, unchanged = [] }) {
  const changes = Object.entries(fields)
    .filter(([name]) => !unchanged.includes(name))
    .map(([name, value]) => {
      if (name === "present") return value ? "on duty" : "away";
      return `${name} ${[value].flat().join(", ") || "none"}`;
    });
  return [agent_id, changes.join("; ")].filter(Boolean).join(": ");
}
