// The policy's keys in words, and the operations on a policy's JSON.
// A scope is the path of a table: [] for the default, ["bots", id] or ["queues", name].

const YES_NO = [
  [true, "Yes"],
  [false, "No"],
];

// A field has `options`, or the `input` attributes of a number or text that is null when empty.
export const FIELDS = [
  {
    name: "mode",
    label: "Mode",
    hint: "Shadow records the handoffs that would happen. Live sends them to your agents.",
    defaultValue: "shadow",
    options: [
      ["shadow", "Shadow"],
      ["live", "Live"],
    ],
  },
  {
    name: "on_request",
    label: "Hand off when the customer asks for a person",
    defaultValue: true,
    options: YES_NO,
  },
  {
    name: "on_urgent",
    label: "Hand off on an urgent subject",
    hint: "Fraud, danger, a bereavement or a legal threat. Choose No for a bot built to take them.",
    defaultValue: true,
    options: YES_NO,
  },
  {
    name: "risk_threshold",
    label: "Hand off when the risk reaches",
    hint: "From 0 to 100, as on the Live screen. A lower number hands off more dialogs, sooner.",
    defaultValue: null,
    emptyText: "The model's own",
    scale: 100,
    input: { type: "number", min: 0, max: 100, step: "any" },
  },
  {
    name: "nps_below",
    label: "Hand off when the predicted rating falls below",
    hint: "The customer's likely Net Promoter Score, from 0 to 10.",
    defaultValue: null,
    emptyText: "Never",
    input: { type: "number", min: 0, max: 10, step: "any" },
  },
  {
    name: "team",
    label: "Team that takes the handoffs",
    hint: "As your platform spells it; the platform then picks the agent. Empty uses the roster.",
    defaultValue: null,
    emptyText: "The roster",
    input: { type: "text", maxlength: 256 },
  },
  {
    name: "reports_pickup",
    label: "Offer a handoff again if no agent takes it",
    hint: "Only if your platform sends agents' messages or assignments. Otherwise it would repeat.",
    defaultValue: false,
    options: YES_NO,
  },
  {
    name: "reroute_humans",
    label: "Move a dialog that is failing with one agent to another",
    defaultValue: false,
    options: YES_NO,
  },
  {
    name: "cooldown_seconds",
    label: "Seconds without a handoff after a transfer",
    hint: "Stops a dialog from moving back and forth. A request for a person is never delayed.",
    defaultValue: 30,
    input: { type: "number", min: 0, step: "any", required: true },
  },
];
export const SCOPE_KINDS = { bots: "Bot", queues: "Queue" };

const DEFAULTS = Object.fromEntries(FIELDS.map(({ name, defaultValue }) => [name, defaultValue]));
const getOwn = (table, key) => (table && Object.hasOwn(table, key) ? table[key] : undefined);

/** The value at `path`. It is undefined for a key that an exception inherits. */
export const getValue = (policy, path) => path.reduce(getOwn, { ...DEFAULTS, ...policy });

/** A copy with `value` at `path`. Undefined removes the key, and any table that it leaves empty. */
export function setValue(table, [key, ...rest], value) {
  const item = rest.length ? setValue(getOwn(table, key) ?? {}, rest, value) : value;
  const copy = { ...table, [key]: item };
  if (item === undefined || (rest.length && !Object.keys(item).length)) delete copy[key];
  return copy;
}

export const listExceptions = (policy) =>
  Object.keys(SCOPE_KINDS).flatMap((kind) =>
    Object.keys(policy[kind] ?? {}).map((name) => [kind, name]),
  );

/** What applies to a dialog: its queue's exception, or its bot's, or the default. */
export function resolveValue(policy, { bot_id, queue }, name) {
  const paths = [["queues", queue, name], ["bots", bot_id, name], [name]];
  return paths.map((path) => getValue(policy, path)).find((value) => value !== undefined);
}

export const formatScope = ([kind, name]) => (kind ? `${SCOPE_KINDS[kind]} ${name}` : "All bots");

/** A number as the form shows it. The rounding removes the error of the multiplication. */
export const toDisplayValue = ({ scale }, value) =>
  scale && value !== null ? Number((value * scale).toFixed(6)) : value;

export function formatValue(field, value) {
  if (value === undefined) return "Inherited";
  if (value === null) return field.emptyText;
  const option = field.options?.find(([optionValue]) => optionValue === value);
  return option ? option[1] : String(toDisplayValue(field, value));
}

/** `{ scope, field, values }` for each key that differs between two policies. */
export function listDifferences(before, after) {
  const exceptions = [before, after].flatMap(listExceptions);
  const scopes = new Map([[], ...exceptions].map((scope) => [String(scope), scope]));
  return [...scopes.values()].flatMap((scope) =>
    FIELDS.flatMap((field) => {
      const values = [before, after].map((policy) => getValue(policy, [...scope, field.name]));
      return values[0] === values[1] ? [] : { scope, field, values };
    }),
  );
}

/** A line of text for each. */
export const describeDifferences = (before, after) =>
  listDifferences(before, after).map(({ scope, field, values }) => {
    const [from, to] = values.map((value) => formatValue(field, value));
    return `${scope.length ? `${formatScope(scope)}. ` : ""}${field.label}: ${from} → ${to}`;
  });

/** The same for the `changes` of a version, as the server lists them. */
export function describeChanges(changes) {
  const buildSide = (side) =>
    changes.reduce((policy, change) => setValue(policy, change.path, change[side]), {});
  return describeDifferences(buildSide("before"), buildSide("after"));
}
