// The main figures. The URL parameter `chart` names the one that is drawn over time.

import { buildRelativeLink } from "../../lib/router.js";
import { html } from "../../lib/view.js";
import { Chart } from "./chart.js";
import { Change, CountLink, Ratio, Value } from "./figures.js";

const renderRatio = (figure) => html`<${Ratio} figure=${figure} />`;
// By figure: the line below its value.
const DETAILS = {
  dialogs: ({ dialogs }) => html`<span><${Value} figure=${dialogs.previous} /> before</span>`,
  contained: ({ contained }) => renderRatio(contained),
  handed_off: ({ handed_off, unanswered }) => html`
    ${renderRatio(handed_off)}
    ${unanswered.value > 0 && html`<span><${CountLink} count=${unanswered.count} /> unanswered</span>`}
  `,
  failed: ({ failed }) =>
    failed.total.dialogs ? html`<span>${renderRatio(failed)} labelled</span>` : "No labels yet",
  at_risk: ({ at_risk }) => renderRatio(at_risk),
  pickup_median: ({ pickup_p90 }) =>
    pickup_p90.value === null
      ? "No live pickup yet"
      : html`<span>90% within <${Value} figure=${pickup_p90} /></span>`,
};

export function Overview({ report, chartName }) {
  const { figures, definitions } = report;
  const selectedName = Object.hasOwn(DETAILS, chartName) ? chartName : "dialogs";
  return html`
    <section class="panel overview" aria-label="Overview">
      <ul>
        ${Object.entries(DETAILS).map(
          ([name, renderDetail]) => html`
            <li data-figure=${name}>
              <a
                class="selector"
                href=${buildRelativeLink({ chart: name })}
                aria-current=${name === selectedName}
                title=${definitions[name].description}
              >
                ${definitions[name].title}
              </a>
              <div>
                <strong><${Value} figure=${figures[name]} /></strong>
                <${Change} figure=${figures[name]} />
              </div>
              <small>${renderDetail(figures)}</small>
            </li>
          `,
        )}
      </ul>
      <${Chart} report=${report} name=${selectedName} />
    </section>
  `;
}
