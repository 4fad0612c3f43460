// How the bots did in a period, against the period before. Each number links to its dialogs.

import { Button, FilterSelect, Placeholder } from "../../components/controls.js";
import { FilterChips } from "../../components/filter-chips.js";
import { showToast } from "../../components/toasts.js";
import { useResource } from "../../lib/api.js";
import { formatPeriod } from "../../lib/days.js";
import { downloadFile } from "../../lib/download.js";
import { buildLink } from "../../lib/router.js";
import { html } from "../../lib/view.js";
import { Alerts, Groups, Impacts } from "./findings.js";
import { Overview } from "./overview.js";
import { buildPeriodParams, PeriodPicker } from "./period.js";
import { BotTable, RateTable } from "./tables.js";

const REPORT_TIMEOUT_MS = 120_000;
const TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

export default {
  name: "insights",
  title: "Insights",
  icon: "insights",
  shortcut: "I",
  Component: InsightsScreen,
};

function InsightsScreen({ params }) {
  const { bot, bots } = params;
  const query = { ...buildPeriodParams(params), bot_id: bot, bots, time_zone: TIME_ZONE };
  const resource = useResource("insights", query, { timeoutMs: REPORT_TIMEOUT_MS });
  const { data: report, error, isLoading, reload } = resource;
  return html`
    <section id="insights" class="page">
      <${Toolbar} params=${params} query=${query} report=${report} onRefresh=${reload} />
      <div class="report" aria-busy=${isLoading} tabindex="0">
        ${
          error &&
          html`
            <${Placeholder} title="The report could not be made">
              <p>${error.message}</p>
              <${Button} onClick=${reload}>Try again<//>
            <//>
          `
        }
        ${!report && !error && html`<p class="placeholder">Loading</p>`}
        ${report && html`<${ReportBody} report=${report} chartName=${params.chart} />`}
      </div>
    </section>
  `;
}

function Toolbar({ params, query, report, onRefresh }) {
  const storedValues = useResource("dialog-filters");
  const refresh = () => {
    storedValues.reload();
    onRefresh();
  };
  const startDownload = () =>
    downloadFile("insights.html", { ...query, console_url: location.href.split("#")[0] }).catch(
      (error) => showToast("danger", `Not downloaded: ${error.message}`),
    );
  return html`
    <div class="toolbar">
      <${FilterSelect}
        name="bot"
        label="Bot"
        emptyLabel="All bots"
        values=${storedValues.data?.bot_id ?? []}
      />
      <${FilterChips} params=${{ bots: params.bots }} />
      <${PeriodPicker} params=${params} period=${report?.period} />
      <span class="spacer" />
      <${Button} onClick=${refresh}>Refresh<//>
      <${Button} icon="download" disabled=${!report} onClick=${startDownload}>Download<//>
    </div>
  `;
}

function ReportBody({ report, chartName }) {
  const { dialogs } = report.figures;
  const { definitions } = report;
  if (!dialogs.value && !dialogs.previous.value && !report.alerts.length)
    return html`
      <${Placeholder} title="No ended dialog in this period">
        <p>
          A dialog counts once it has ended, on the day it took place. Choose another period, or
          load past dialogs with <code>turnwatch replay</code>.
        </p>
        <a href=${buildLink("live")}>See what is arriving</a>
      <//>
    `;
  return html`
    <p class="periods">
      <strong>${formatPeriod(report.period)}</strong>
      ${` against ${formatPeriod(report.previous_period)}`}
    </p>
    <${Overview} report=${report} chartName=${chartName} />
    ${!report.bot_id && html`<${BotTable} report=${report} />`}
    <${RateTable}
      title="Prompts that fail most"
      label="Prompt"
      rows=${report.prompts}
      name="prompt_failed"
      definitions=${definitions}
      emptyText="No prompt failed in more than one dialog"
    />
    <div class="pair">
      <${RateTable}
        title="Tools that fail most"
        label="Tool"
        rows=${report.tools}
        name="tool_failed"
        definitions=${definitions}
        emptyText="No tool call failed"
      />
      <${RateTable}
        title="Versions that fail most"
        label="Version"
        rows=${report.versions}
        name=${report.figures.failed.total.dialogs ? "failed" : "at_risk"}
        definitions=${definitions}
        emptyText="No dialog named its bot_version"
      />
    </div>
    <${Groups} groups=${report.groups} definition=${definitions.group_share} />
    <div class="pair">
      <${Alerts} alerts=${report.alerts} />
      <${Impacts} trials=${report.impacts} />
    </div>
  `;
}
