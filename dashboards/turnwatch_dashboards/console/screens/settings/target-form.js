// The form that adds or edits a notification target.

import { Field } from "../../components/controls.js";
import { Modal } from "../../components/modal.js";
import { callApi } from "../../lib/api.js";
import { capitalize } from "../../lib/format.js";
import { html, useState } from "../../lib/view.js";

export const KINDS = {
  slack: { label: "Slack", secretLabel: "Webhook URL", hint: "Of a Slack app's incoming webhook" },
  teams: {
    label: "Teams",
    secretLabel: "Workflow URL",
    hint: "Of the workflow “Send webhook alerts to a channel”",
  },
  pagerduty: {
    label: "PagerDuty",
    secretLabel: "Integration key",
    hint: "Of a service's Events API v2 integration",
  },
  email: { label: "E-mail", secretLabel: "Password" },
};
export const EVENT_LABELS = {
  long_wait: "Long waits",
  undelivered: "Undelivered handoffs",
  kill_switch: "Kill switch",
  storm: "Storms of failures",
  pipeline: "Pipeline alerts",
  drift: "Drift and new subjects",
  watch_list: "Watch lists",
};
const WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const NEW_TARGET = {
  kind: "slack",
  events: Object.keys(EVENT_LABELS),
  bots: [],
  recipients: [],
  wait_seconds: 300,
  console_url: location.origin + location.pathname,
};

export const getTargetPath = (name) => `notifications/${encodeURIComponent(name)}`;

/** Without `name`, it adds a target. `version` is that of the list which `target` came from. */
export function TargetForm({ name, target = NEW_TARGET, takenNames, version, onSave }) {
  const [kind, setKind] = useState(target.kind);
  const [problem, setProblem] = useState();
  const save = async (form) => {
    const savedName = name ?? form.get("target_name").trim();
    try {
      if (!name && takenNames.includes(savedName)) throw new Error("a target has this name already");
      const options = { body: readTarget(form, kind), params: { base_version: version } };
      await callApi("PUT", getTargetPath(savedName), options);
      onSave();
    } catch (error) {
      setProblem(`Not saved: ${error.message}`);
      return false;
    }
  };
  return html`
    <${Modal} title=${name ? `Edit ${name}` : "Add a target"} confirmLabel="Save" onConfirm=${save}>
      <div class="target-form">
        ${
          !name &&
          html`
            <${Field} label="Name" name="target_name" maxlength="64" required />
            <${Select}
              label="Service"
              options=${Object.entries(KINDS).map(([value, { label }]) => [value, label])}
              initial=${kind}
              onChange=${(event) => setKind(event.target.value)}
            />
          `
        }
        <${Address} key=${kind} kind=${kind} target=${target} isNew=${!name} />
        <fieldset class="wide">
          <legend>Events</legend>
          ${Object.entries(EVENT_LABELS).map(
            ([value, label]) => html`
              <label>
                <input
                  type="checkbox"
                  name="events"
                  value=${value}
                  defaultChecked=${target.events.includes(value)}
                />
                ${label}
              </label>
            `,
          )}
        </fieldset>
        <${Field}
          label="Bots"
          name="bots"
          placeholder="Every bot"
          hint="Separated by commas"
          defaultValue=${target.bots.join(", ")}
        />
        <${Field}
          label="A wait is long after (seconds)"
          name="wait_seconds"
          type="number"
          min="0"
          max="86400"
          step="any"
          defaultValue=${target.wait_seconds}
          required
        />
        ${kind !== "pagerduty" && html`<${Digest} digest=${target.digest} />`}
        <div class="wide">
          <${Field}
            label="Console address"
            name="console_url"
            type="url"
            hint="Links start with it, so its readers must be able to reach it"
            defaultValue=${target.console_url}
            required
          />
        </div>
      </div>
      ${problem && html`<p class="problem" role="alert">${problem}</p>`}
    <//>
  `;
}

function Address({ kind, target, isNew }) {
  const { secretLabel, hint } = KINDS[kind];
  const smtp = target.smtp ?? {};
  const isSecretStored = !isNew && (kind !== "email" || smtp.username);
  const secret = html`
    <${Field}
      label=${secretLabel}
      name="secret"
      type="password"
      autocomplete="new-password"
      placeholder=${isSecretStored ? "Stored; leave empty to keep it" : ""}
      hint=${hint}
      required=${isNew && kind !== "email"}
    />
  `;
  if (kind === "pagerduty") {
    const regions = [
      ["us", "United States"],
      ["eu", "Europe"],
    ];
    return html`
      ${secret}
      <${Select} label="Region" name="region" options=${regions} initial=${target.region} />
    `;
  }
  if (kind !== "email") return html`<div class="wide">${secret}</div>`;
  const securityModes = [
    ["starttls", "STARTTLS"],
    ["tls", "TLS"],
    ["none", "None"],
  ];
  return html`
    <${Field}
      label="To"
      name="recipients"
      placeholder="Addresses, separated by commas"
      defaultValue=${target.recipients.join(", ")}
      required
    />
    <${Field} label="From" name="sender" type="email" defaultValue=${smtp.sender} required />
    <${Field} label="SMTP server" name="host" defaultValue=${smtp.host} required />
    <div class="buttons">
      <${Select} label="Security" name="security" options=${securityModes} initial=${smtp.security} />
      <${Field}
        label="Port"
        name="port"
        type="number"
        min="1"
        max="65535"
        placeholder="Standard"
        defaultValue=${smtp.port}
      />
    </div>
    <${Field} label="User name" name="username" placeholder="None" defaultValue=${smtp.username} />
    ${secret}
  `;
}

function Digest({ digest }) {
  const [day, setDay] = useState(digest?.period === "weekly" ? digest.weekday : digest?.period);
  const days = [
    ["", "Never"],
    ["daily", "Every day"],
    ...WEEKDAYS.map((weekday) => [weekday, `Every ${capitalize(weekday)}`]),
  ];
  return html`
    <${Select}
      label="Insights digest"
      name="digest_day"
      options=${days}
      initial=${day}
      onChange=${(event) => setDay(event.target.value)}
    />
    <div class="buttons">
      ${
        day &&
        html`
          <${Field} label="At" name="time" type="time" defaultValue=${digest?.time ?? "08:00"} required />
          <${Field}
            label="Time zone"
            name="time_zone"
            defaultValue=${digest?.time_zone ?? Intl.DateTimeFormat().resolvedOptions().timeZone}
            required
          />
        `
      }
    </div>
  `;
}

function Select({ label, options, initial, ...attributes }) {
  return html`
    <label class="field">
      ${label}
      <select aria-label=${label} ...${attributes}>
        ${options.map(
          ([value, text]) =>
            html`<option value=${value} defaultSelected=${value === initial}>${text}</option>`,
        )}
      </select>
    </label>
  `;
}

function readTarget(form, kind) {
  const getText = (name) => form.get(name)?.trim() || undefined; // which JSON leaves out
  const getList = (name, separator) =>
    (getText(name) ?? "")
      .split(separator)
      .map((item) => item.trim())
      .filter(Boolean);
  const day = getText("digest_day");
  const period = day === "daily" ? { period: day } : { period: "weekly", weekday: day };
  const email = kind === "email" && {
    secret: form.get("secret") || undefined, // a password may end in a space
    recipients: getList("recipients", /[,;\s]/),
    smtp: {
      host: getText("host"),
      port: Number(getText("port")) || undefined,
      security: getText("security"),
      username: getText("username"),
      sender: getText("sender"),
    },
  };
  return {
    kind,
    secret: getText("secret"),
    region: getText("region"),
    events: form.getAll("events"),
    bots: getList("bots", ","),
    wait_seconds: Number(getText("wait_seconds")),
    digest: day && { ...period, time: getText("time"), time_zone: getText("time_zone") },
    console_url: getText("console_url"),
    ...email,
  };
}
