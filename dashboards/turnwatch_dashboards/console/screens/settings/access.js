// Who may use Turnwatch: tokens, which are shown once and can be revoked, and people's sessions.

import { Button, Field, Identifier, Tag } from "../../components/controls.js";
import { confirmAction, Modal, openModal } from "../../components/modal.js";
import { sendCommand } from "../../components/toasts.js";
import { callApi, useResource } from "../../lib/api.js";
import { capitalize, formatDate } from "../../lib/format.js";
import { html, useState } from "../../lib/view.js";
import { isAdmin, isCurrentUser } from "../../live/store.js";
import { useSignInUrl } from "../../shell/single-sign-on.js";

const COLUMNS = ["Token", "Role", "Bots", "Origin", "Actions"];
const ROLES = {
  ingest: "Sends a bot's turns, and reads nothing",
  viewer: "Reads dialogs and reports",
  supervisor: "Also claims, hands off and labels dialogs",
  admin: "Does everything, for all bots",
};
const ORIGINS = { built_in: "Built in", file: "Settings file" };

export default { name: "access", title: "Access", isAllowed: isAdmin, Component: AccessTab };

function AccessTab() {
  const { data, error, reload } = useResource("tokens");
  const hasProvider = useSignInUrl();
  return html`
    <div id="access">
      <div class="toolbar">
        <span class="quiet">Give each bot and wall screen a token of its own.</span>
        <span class="spacer" />
        ${
          hasProvider &&
          html`
            <${Button} onClick=${() => openModal(html`<${SignOutForm} />`)}>Sign a person out<//>
          `
        }
        <${Button}
          class="primary"
          icon="plus"
          shortcut="N"
          onClick=${() => openModal(html`<${TokenForm} onChange=${reload} />`)}
        >
          Create a token
        <//>
      </div>
      <div class="table-scroller">
        <table aria-label="Tokens">
          <thead>
            <tr>
              ${COLUMNS.map((name) => html`<th scope="col">${name}</th>`)}
            </tr>
          </thead>
          <tbody>
            ${data?.tokens.map((token) => html`<${TokenRow} token=${token} onChange=${reload} />`)}
          </tbody>
        </table>
        ${
          error &&
          html`
            <div class="placeholder">
              <p class="problem" role="alert">The tokens could not be loaded: ${error.message}</p>
              <${Button} onClick=${reload}>Try again<//>
            </div>
          `
        }
      </div>
    </div>
  `;
}

function TokenRow({ token, onChange }) {
  const { name, role, bots, source, revoked, created_by, created_at } = token;
  const revoke = () => {
    const ownText = isCurrentUser(name) ? " You are signed in with it." : "";
    const text = `It stops working at once, and this cannot be undone.${ownText}`;
    confirmAction({ title: `Revoke ${name}?`, text, confirmLabel: "Revoke" }, async () => {
      const options = { success: `${name} is revoked`, failure: "Not revoked" };
      await sendCommand("DELETE", `tokens/${encodeURIComponent(name)}`, options);
      onChange();
    });
  };
  const renderAction = () => {
    if (source === "built_in") return html`<span class="quiet">Cannot be revoked</span>`;
    if (revoked) return html`<${Tag} tone="danger">Revoked<//>`;
    return html`<${Button} onClick=${revoke}>Revoke<//>`;
  };
  return html`
    <tr>
      <td>
        <strong><${Identifier} value=${name} /></strong>
      </td>
      <td>${capitalize(role)}</td>
      <td class="bots">
        ${bots?.map((bot) => html`<${Tag}>${bot}<//>`) ?? html`<span class="quiet">All</span>`}
      </td>
      <td class="quiet">
        ${ORIGINS[source] ?? html`<bdi>${created_by}</bdi>, ${formatDate(created_at)}`}
      </td>
      <td><div class="buttons">${renderAction()}</div></td>
    </tr>
  `;
}

function TokenForm({ onChange }) {
  const [role, setRole] = useState("ingest");
  const [problem, setProblem] = useState(null);
  const [created, setCreated] = useState(null);
  const create = async (fields) => {
    const items = (fields.get("bots") ?? "").split(",");
    const bots = items.map((item) => item.trim()).filter(Boolean);
    const body = { name: fields.get("name").trim(), role, bots: bots.length ? bots : null };
    try {
      setCreated(await callApi("POST", "tokens", { body }));
    } catch (error) {
      setProblem(`Not created: ${error.message}`);
    }
    onChange();
    return false;
  };
  if (created) return html`<${NewToken} ...${created} />`;
  return html`
    <${Modal} title="Create a token" confirmLabel="Create" onConfirm=${create}>
      <${Field}
        label="Name"
        name="name"
        hint="Letters, digits, spaces, dots and hyphens. The audit trail shows it"
        maxlength="60"
        required
      />
      <label class="field">
        Role
        <select value=${role} onChange=${({ target }) => setRole(target.value)}>
          ${Object.keys(ROLES).map((name) => html`<option value=${name}>${capitalize(name)}</option>`)}
        </select>
        <small>${ROLES[role]}</small>
      </label>
      <${Field}
        label="Bots"
        name="bots"
        hint="Their bot_id values, such as: billing, support. Empty means all"
        disabled=${role === "admin"}
      />
      ${problem && html`<p class="problem" role="alert">${problem}</p>`}
    <//>
  `;
}

/** Selected for copying by keyboard: over plain HTTP, browsers offer no clipboard API. */
function NewToken({ name, token }) {
  return html`
    <${Modal} title="${name} is ready">
      <${Field}
        label="Token"
        hint="Copy it now. It is not stored, and will not be shown again"
        value=${token}
        readonly
        onFocus=${({ target }) => target.select()}
      />
    <//>
  `;
}

function SignOutForm() {
  const signOut = (fields) => {
    const name = fields.get("name").trim();
    const options = { success: `Any session of ${name} has ended`, failure: "Not signed out" };
    sendCommand("DELETE", `sessions/${encodeURIComponent(name)}`, options);
  };
  return html`
    <${Modal} title="Sign a person out" confirmLabel="Sign out" onConfirm=${signOut}>
      <p>This ends their sessions in every browser. The provider decides who can sign in again.</p>
      <${Field} label="Person" name="name" hint="Exactly as in the audit trail" required />
    <//>
  `;
}
