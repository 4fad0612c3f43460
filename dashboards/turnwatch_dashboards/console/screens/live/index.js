// The live screen: the open dialogs, riskiest first, beside one dialog or the overview.

import {
  Button,
  FilterSelect,
  IconButton,
  Placeholder,
  SearchBox,
} from "../../components/controls.js";
import { NO_DIALOG_PARAMS } from "../../dialog/loader.js";
import { DialogPanel } from "../../dialog/panel.js";
import { formatCount } from "../../lib/format.js";
import { buildRelativeLink, setParams } from "../../lib/router.js";
import { html } from "../../lib/view.js";
import { isListComplete, isStale } from "../../live/health.js";
import { live, useLiveState } from "../../live/store.js";
import { FILTER_NAMES, filterRows, listValues, MENUS, VIEWS } from "./filters.js";
import { Intake } from "./intake.js";
import { Overview } from "./overview.js";
import { Ranking } from "./ranking.js";
import { RosterBar } from "./roster-bar.js";

export default { name: "live", title: "Live", icon: "live", shortcut: "L", Component: LiveScreen };

function LiveScreen({ params }) {
  const allRows = [...useLiveState().dialogs.values()];
  const view = VIEWS.find(({ name }) => name === params.view) ?? VIEWS[0];
  const filterKey = JSON.stringify([view.name, FILTER_NAMES.map((name) => params[name])]);
  const filters = html`
    <${SearchBox} placeholder="Search id, last message, reason, agent" />
    ${MENUS.map(
      (menu) => html`<${FilterSelect} ...${menu} values=${listValues(allRows, menu.field)} />`,
    )}
  `;
  return html`
    <div class="split" data-stale=${isStale()}>
      <section id="floor" aria-label="Open dialogs">
        <${ViewTabs} rows=${allRows} currentView=${view} />
        <${Ranking}
          rows=${filterRows(allRows, view, params)}
          view=${view}
          filterKey=${filterKey}
          params=${params}
          filters=${filters}
        >
          <${EmptyNotice} view=${view} params=${params} />
        <//>
      </section>
      <aside aria-label="Details">
        ${
          params.dialog
            ? html`<${DialogPanel} params=${params} />`
            : html`<${Overview} rows=${allRows} />`
        }
      </aside>
    </div>
    <${RosterBar} />
  `;
}

/** The counts ignore the filters, which must hide no trouble. */
function ViewTabs({ rows, currentView }) {
  return html`
    <nav id="views" aria-label="Views">
      ${VIEWS.map((view, index) => {
        const rowCount = rows.filter(view.includes).length;
        return html`
          <a
            href=${buildRelativeLink({ view: index ? view.name : null })}
            data-view=${view.name}
            data-tone=${rowCount ? view.tone : null}
            aria-current=${view === currentView}
            aria-keyshortcuts=${index + 1}
          >
            <span>${view.title}</span>
            <b>${isListComplete() ? formatCount(rowCount) : "–"}</b>
          </a>
        `;
      })}
      <${IconButton}
        icon="wall"
        label="Wall display"
        shortcut="W"
        onClick=${() => setParams({ wall: 1, ...NO_DIALOG_PARAMS })}
      />
    </nav>
  `;
}

function EmptyNotice({ view, params }) {
  if (!isListComplete())
    return html`<${Placeholder} title="The open dialogs are not known yet" />`;
  if (!live.dialogs.size && view === VIEWS[0])
    return html`<${Intake} />`;
  if (!FILTER_NAMES.some((name) => params[name]))
    return html`<${Placeholder} title=${view.emptyText} />`;
  const clearFilters = () =>
    setParams(Object.fromEntries(FILTER_NAMES.map((name) => [name, null])));
  return html`
    <${Placeholder} title="No dialog matches">
      <${Button} onClick=${clearFilters}>Clear the filters<//>
    <//>
  `;
}
