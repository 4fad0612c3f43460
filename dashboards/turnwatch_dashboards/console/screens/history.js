// The dialogs that have ended: search, filters, one dialog beside the list, and export.

import {
  Button,
  Excerpt,
  FilterSelect,
  Identifier,
  SearchBox,
  Tag,
} from "../components/controls.js";
import { CHIP_FILTERS, FilterChips } from "../components/filter-chips.js";
import { Highlight } from "../components/highlight.js";
import { Icon } from "../components/icon.js";
import { PagedTable } from "../components/paged-table.js";
import { RiskScore, Sparkline } from "../components/risk.js";
import { showToast } from "../components/toasts.js";
import { getDialogParams } from "../dialog/loader.js";
import { DialogPanel } from "../dialog/panel.js";
import { useResource } from "../lib/api.js";
import { getDayStart } from "../lib/days.js";
import { downloadFile } from "../lib/download.js";
import { capitalize, formatDate, formatLabel, formatTime, pluralize } from "../lib/format.js";
import { useStepKeys } from "../lib/keyboard.js";
import { buildRelativeLink, setParams } from "../lib/router.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/view.js";
import { liveState, wasJustErased } from "../live/store.js";

const PAGE_SIZE = 50;
const RESETS = { after: null };
const COLUMNS = ["Peak", "Trend", "Reason and message", "Dialog", "Result", "When"];
const OUTCOME_TONES = { solved: "good", partially_solved: "caution", not_solved: "danger" };
const HANDOFF_FILTERS = {
  none: "No handoff",
  any: "Any handoff",
  transferred: "Transferred",
  picked_up: "Picked up",
  abandoned: "Abandoned",
  cancelled: "Cancelled",
  shadow: "Shadow only",
};
// `field` is the API's parameter. A menu without `values` gets them from the server.
const MENUS = [
  { name: "bot", field: "bot_id", label: "Bot", emptyLabel: "All bots" },
  { name: "version", field: "bot_version", label: "Version", emptyLabel: "All versions" },
  {
    name: "reason",
    field: "reason",
    label: "Reason",
    emptyLabel: "All reasons",
    format: capitalize,
  },
  { name: "tag", field: "tag", label: "Watch list", emptyLabel: "Any subject" },
  {
    name: "outcome",
    field: "outcome",
    label: "Outcome",
    emptyLabel: "All outcomes",
    values: Object.keys(OUTCOME_TONES),
    format: formatLabel,
  },
  {
    name: "handoff",
    field: "handoff",
    label: "Handoff",
    emptyLabel: "Handoff or not",
    values: Object.keys(HANDOFF_FILTERS),
    format: (name) => HANDOFF_FILTERS[name],
  },
];
const CHIP_NAMES = Object.keys(CHIP_FILTERS);
const FILTER_NAMES = ["q", "from", "to", ...CHIP_NAMES, ...MENUS.map(({ name }) => name)];

export default {
  name: "history",
  title: "History",
  icon: "history",
  shortcut: "H",
  Component: HistoryScreen,
};

function HistoryScreen({ params: urlParams }) {
  const renames = getRenames(urlParams);
  const params = { ...urlParams, ...renames };
  useLayoutEffect(() => void (renames && setParams(renames, { replace: true })));
  const filter = buildFilter(params);
  const resource = useResource("dialogs", {
    state: "closed",
    ...filter,
    after: params.after,
    limit: PAGE_SIZE,
  });
  const dialogs = resource.data?.dialogs ?? [];
  const hasFilters = FILTER_NAMES.some((name) => params[name]);
  const selectedIndex = dialogs.findIndex(
    ({ dialog_id, episode }) => dialog_id === params.dialog && episode === Number(params.episode),
  );
  useStepKeys((step) => {
    const dialog = dialogs[selectedIndex < 0 ? 0 : selectedIndex + step];
    if (dialog) setParams(getDialogParams(dialog), { replace: !!params.dialog });
  });
  return html`
    <div class="split">
      <section id="history" class="page">
        <${Toolbar} params=${params} filter=${filter} hasFilters=${hasFilters} />
        <${PagedTable}
          label="Ended dialogs"
          columns=${COLUMNS}
          resource=${resource}
          after=${params.after}
          emptyText=${hasFilters ? "No dialog matches" : "No dialog has ended yet"}
        >
          ${dialogs.map(
            (dialog, index) => html`
              <${DialogRow}
                key=${`${dialog.episode} ${dialog.dialog_id}`}
                dialog=${dialog}
                query=${params.q}
                isSelected=${index === selectedIndex}
              />
            `,
          )}
        <//>
      </section>
      ${
        params.dialog &&
        html`<aside aria-label="Details"><${DialogPanel} params=${params} /></aside>`
      }
    </div>
  `;
}

/** A link from Insights holds the API's parameters, two of which have another name here. */
function getRenames({ bot_id, bot_version, dialog, episode }) {
  const isFilter = bot_id && (episode || !dialog); // or else it says whose dialog to open
  if (!isFilter && !bot_version) return null;
  return {
    ...(isFilter && { bot: bot_id, bot_id: null }),
    ...(bot_version && { version: bot_version, bot_version: null }),
  };
}

/** The API's parameters. `from` and `to` are days in this computer's time zone, both included. */
function buildFilter(params) {
  return {
    q: params.q,
    ...Object.fromEntries(CHIP_NAMES.map((name) => [name, params[name]])),
    since: params.from ? getDayStart(params.from) : params.since,
    until: params.to ? getDayStart(params.to, 1) : params.until,
    ...Object.fromEntries(MENUS.map(({ name, field }) => [field, params[name]])),
  };
}

function Toolbar({ params, filter, hasFilters }) {
  const { data: storedValues } = useResource("dialog-filters");
  const [isExporting, setExporting] = useState(false);
  const clearFilters = () =>
    setParams(Object.fromEntries([...FILTER_NAMES, "after"].map((name) => [name, null])));
  const startExport = async () => {
    setExporting(true);
    await downloadFile("dialogs.csv", filter).catch((error) =>
      showToast("danger", `Not exported: ${error.message}`),
    );
    setExporting(false);
  };
  const renderDate = (name, label, replacedName) => html`
    <label class="check quiet">
      ${label}
      <input
        type="date"
        value=${params[name] ?? ""}
        onChange=${({ target }) =>
          setParams(
            { ...RESETS, [name]: target.value, [replacedName]: null },
            { replace: !!params[name] },
          )}
      />
    </label>
  `;
  return html`
    <div role="search">
      <div class="toolbar">
        <${SearchBox}
          placeholder='Search words, "a phrase" or a dialog id'
          debounceMs=${300}
          resets=${RESETS}
        />
        ${renderDate("from", "From", "since")}${renderDate("to", "To", "until")}
        <span class="spacer" />
        ${!params.q && html`<${DialogCount} filter=${filter} />`}
        <${Button} icon="download" disabled=${isExporting} onClick=${startExport}>Export CSV<//>
      </div>
      <div class="toolbar">
        ${MENUS.map(
          (menu) => html`
            <${FilterSelect}
              values=${storedValues?.[menu.field] ?? []}
              resets=${RESETS}
              ...${menu}
            />
          `,
        )}
        <${FilterChips} params=${params} resets=${RESETS} />
        ${hasFilters && html`<${Button} class="link" onClick=${clearFilters}>Clear<//>`}
      </div>
    </div>
  `;
}

/** Not for a text search, whose count would read every stored turn at each keystroke. */
function DialogCount({ filter }) {
  const { data, isLoading } = useResource("dialog-count", filter);
  if (!data || isLoading) return null;
  return html`<output class="quiet">${pluralize(data.count, "dialog")}</output>`;
}

function DialogRow({ dialog, query, isSelected }) {
  const element = useRef();
  const isErased = useIsErased(dialog);
  useLayoutEffect(() => {
    if (isSelected) element.current?.scrollIntoView({ block: "nearest" });
  }, [isSelected]);
  if (isErased) return null;
  const {
    labels,
    reasons: [reason],
    threshold,
  } = dialog;
  const text = dialog.match ?? dialog.last_message ?? "No text from the customer";
  const message = html`
    <${Excerpt}
      text=${html`<${Highlight} text=${text} query=${query} />`}
    />
  `;
  return html`
    <tr
      ref=${element}
      aria-current=${isSelected}
      onClick=${(event) => event.target.closest("a") || setParams(getDialogParams(dialog))}
    >
      <td><${RiskScore} risk=${dialog.peak_risk} threshold=${threshold} /></td>
      <td><${Sparkline} risks=${dialog.trend} threshold=${threshold} /></td>
      <td>
        <div class="cell">
          ${reason && html`<div><strong>${capitalize(reason)}</strong></div>`}
          <div>${message}</div>
        </div>
      </td>
      <td>
        <div class="cell">
          <div>
            <${Icon} name=${dialog.channel} />
            <a href=${buildRelativeLink(getDialogParams(dialog))}>
              <${Identifier} value=${dialog.dialog_id} />
            </a>
          </div>
          <div><span>${[dialog.bot_id, dialog.bot_version].filter(Boolean).join(" ")}</span></div>
        </div>
      </td>
      <td>
        <div class="cell">
          <div>
            ${
              labels.outcome
                ? html`
                    <${Tag} tone=${OUTCOME_TONES[labels.outcome]}>${formatLabel(labels.outcome)}<//>
                  `
                : html`<span class="quiet">No outcome</span>`
            }
          </div>
          <div>
            <span>${`${describeHandling(dialog)} · ${pluralize(dialog.turn_count, "turn")}`}</span>
          </div>
        </div>
      </td>
      <td>
        <div class="cell">
          <div>${formatDate(dialog.occurred_at)}</div>
          <div>${formatTime(dialog.occurred_at)}</div>
        </div>
      </td>
    </tr>
  `;
}

function describeHandling({ with_human, agent_id, intervened, handoffs }) {
  if (with_human) return agent_id ?? "An agent";
  if (intervened) return "Agent called";
  return handoffs ? "Flagged" : "Bot only";
}

function useIsErased(dialog) {
  const [isErased, setErased] = useState(false);
  useLayoutEffect(() => liveState.subscribe(() => wasJustErased(dialog) && setErased(true)), []);
  return isErased;
}
