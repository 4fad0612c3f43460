// In place of an empty list: how to connect a first bot, and which requests were refused.

import { Placeholder, Tag } from "../../components/controls.js";
import { useResource } from "../../lib/api.js";
import { formatTime, pluralize } from "../../lib/format.js";
import { html } from "../../lib/view.js";

const REFRESH_MS = 2000;
const EXAMPLE_TURN = {
  dialog_id: "chat-1",
  turn_id: "1",
  role: "user",
  text: "can I talk to a person",
};

export function Intake() {
  const { data } = useResource("intake", {}, { refreshMs: REFRESH_MS });
  return html`
    <div id="intake">
      ${
        data?.has_dialogs === false
          ? html`<${FirstSteps} />`
          : html`<${Placeholder} title="No dialog is open" />`
      }
      ${data?.refusals.length > 0 && html`<${Refusals} refusals=${data.refusals} />`}
    </div>
  `;
}

function FirstSteps() {
  const command = [
    `curl ${new URL("v1/route", location.href)}`,
    '-H "Authorization: Bearer $TOKEN"',
    `-d '${JSON.stringify(EXAMPLE_TURN)}'`,
  ].join(" \\\n  ");
  return html`
    <section>
      <h2>Connect your first bot</h2>
      <p class="quiet">Nothing has arrived yet. A dialog appears here with its first turn.</p>
      <ol>
        <li>
          <h3>Send a test turn</h3>
          <p>
            Set TOKEN to an ingest token. An admin creates one under Settings, Access.
          </p>
          <pre>${command}</pre>
        </li>
        <li>
          <h3>Send every turn of your bot</h3>
          <p>
            Use that call, the Python client, or the connector for your platform. The manual's page
            "Connecting a bot" has each.
          </p>
        </li>
        <li>
          <h3>Watch, then go live</h3>
          <p>
            In shadow mode, the default, you see which dialogs would be handed off, and nothing
            acts.
          </p>
        </li>
      </ol>
    </section>
  `;
}

function Refusals({ refusals }) {
  return html`
    <section>
      <h2>Refused in the last hour</h2>
      <ul>
        ${refusals.map(
          ({ path, status, detail, count, at }) => html`
            <li>
              <div>
                <${Tag} tone="danger">${status}<//>
                <code>${path}</code>
                <span class="spacer" />
                <span class="quiet">
                  ${`${pluralize(count, "request")}, last at ${formatTime(at)}`}
                </span>
              </div>
              <p>${detail}</p>
            </li>
          `,
        )}
      </ul>
    </section>
  `;
}
