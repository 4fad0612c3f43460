// One figure over time, beside the previous period. Each bucket links to its dialogs.

import { formatPeriod } from "../../lib/days.js";
import { formatCount } from "../../lib/format.js";
import { html } from "../../lib/view.js";
import { buildHistoryLink, formatInterval, formatValue } from "./figures.js";

const OUTCOMES = ["contained", "handed_off", "unanswered"]; // these add up to all dialogs
const GRID_STEPS = 4;
const MAX_LABELS = 8;
const HOUR = new Intl.DateTimeFormat(undefined, { timeStyle: "short", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

export function Chart({ report, name }) {
  const { series, definitions } = report;
  const { unit, description } = definitions[name];
  const isVolume = unit === "dialogs";
  const points = series.map((bucket) => bucket.figures[name]);
  const values = points.flatMap((one) => [one.interval?.[1] ?? one.value, one.previous?.value ?? 0]);
  const step = chooseGridStep(Math.max(...values), unit);
  const toPercent = (value) => (100 * value) / (step * GRID_STEPS);
  const labelInterval = Math.ceil(series.length / MAX_LABELS);
  const labelFormat = report.bucket_size === "hour" ? HOUR : DAY;
  const gridValues = Array.from({ length: GRID_STEPS + 1 }, (_, index) => index * step).reverse();
  const renderMarks = ({ figures }, { value, interval }) => {
    const toStyle = (from, to) => ({
      bottom: `${toPercent(from)}%`,
      height: `${toPercent(to - from)}%`,
    });
    if (!isVolume)
      return html`
        ${interval && html`<i class="range" style=${toStyle(...interval)} />`}
        ${value !== null && html`<i class="point" style=${{ bottom: `${toPercent(value)}%` }} />`}
      `;
    return html`
      <span class="stack" style=${toStyle(0, value)}>
        ${OUTCOMES.map(
          (key) => html`<i data-series=${key} style=${{ flexGrow: figures[key].count.dialogs }} />`,
        )}
      </span>
    `;
  };
  return html`
    <figure>
      <figcaption>
        <span class="spacer">${description}</span>
        ${
          isVolume
            ? OUTCOMES.map((key) => html`<${Key} series=${key}>${definitions[key].title}<//>`)
            : html`<${Key} series="current">This period<//>`
        }
        ${unit === "share" && html`<${Key} series="range">95% interval<//>`}
        <${Key} series="previous">Period before<//>
      </figcaption>
      <div class="plot">
        <ol class="grid" aria-hidden="true">
          ${gridValues.map((value) => html`<li>${formatValue({ unit, value })}</li>`)}
        </ol>
        <div class="buckets">
          ${series.map(
            (bucket, index) => html`
              <a key=${bucket.since} href=${buildHistoryLink(points[index].count)}>
                ${renderMarks(bucket, points[index])}
                ${
                  index % labelInterval === 0 &&
                  html`<time aria-hidden="true">${labelFormat.format(bucket.since * 1000)}</time>`
                }
                <${Tooltip}
                  bucket=${bucket}
                  name=${name}
                  definitions=${definitions}
                  side=${index < series.length / 2 ? "right" : "left"}
                />
              </a>
            `,
          )}
          <svg viewBox="0 0 ${series.length} 100" preserveAspectRatio="none" aria-hidden="true">
            <path class="previous" d=${buildPath(points.map((one) => one.previous), toPercent)} />
            ${!isVolume && html`<path d=${buildPath(points, toPercent)} />`}
          </svg>
        </div>
      </div>
    </figure>
  `;
}

function Key({ series, children }) {
  return html`<span class="key"><i data-series=${series} />${children}</span>`;
}

function Tooltip({ bucket, name, definitions, side }) {
  const figure = bucket.figures[name];
  const lines = [[definitions[name].title, formatValue(figure)]];
  if (figure.unit === "dialogs")
    for (const key of OUTCOMES)
      lines.push([definitions[key].title, formatCount(bucket.figures[key].count.dialogs)]);
  else lines.push(["Dialogs", [figure.count, figure.total].filter(Boolean).map((count) => formatCount(count.dialogs)).join(" of ")]);
  if (figure.interval) lines.push(["95% interval", formatInterval(figure)]);
  if (figure.previous) lines.push(["Period before", formatValue(figure.previous)]);
  return html`
    <span class="tooltip" data-side=${side}>
      <strong>${formatPeriod(bucket)}</strong>
      ${lines.map(([label, text]) => html`<span>${label} <b>${text}</b></span>`)}
    </span>
  `;
}

/** A round step, of which `GRID_STEPS` reach `highest`. */
function chooseGridStep(highest, unit) {
  const minStep = Math.max(highest / GRID_STEPS, unit === "share" ? 0.005 : 1);
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  const factors = magnitude === 1 ? [1, 2, 3, 5, 10] : [1, 1.5, 2, 2.5, 5, 10];
  return magnitude * factors.find((factor) => factor * magnitude >= minStep);
}

/** A line through the buckets' centres. It breaks where a value is unknown. */
function buildPath(figures, toPercent) {
  const isKnown = (figure) => (figure?.value ?? null) !== null;
  const commands = figures.map((figure, index) => {
    if (!isKnown(figure)) return "";
    const position = `${index + 0.5} ${100 - toPercent(figure.value)}`;
    return isKnown(figures[index - 1]) ? `L${position}` : `M${position}h0`;
  });
  return commands.join("");
}
