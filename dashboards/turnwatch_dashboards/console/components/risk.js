// Risk as a number and as a curve. The scale is always 0 to 1, so that any two charts compare.

import { toPercent } from "../lib/format.js";
import { html } from "../lib/view.js";
import { getRiskLevel } from "../live/status.js";
import { Icon } from "./icon.js";

const LEVEL_NAMES = { high: "High risk", elevated: "Elevated risk", low: "Low risk" };
const MARGIN = 3.5;
const SPARKLINE = { width: 64, height: 28, minTurnCount: 6 };
const FULL_CHART = { width: 300, height: 52, minTurnCount: 2 };

/** The level shows in the shape as well as the colour. */
export function RiskScore({ risk, threshold }) {
  const level = getRiskLevel({ risk, threshold });
  const label = `${LEVEL_NAMES[level]}: ${toPercent(risk)}%`;
  return html`
    <span class="risk" data-level=${level} role="img" aria-label=${label} title=${label}>
      <${Icon} name=${level} />
      ${toPercent(risk)}
    </span>
  `;
}

export const Sparkline = (props) => html`<${RiskChart} size=${SPARKLINE} ...${props} />`;

/** `markedIndex` is that of a turn to circle. */
export function RiskChart({ risks, threshold, markedIndex = -1, size = FULL_CHART }) {
  if (!risks.length)
    return html`<span />`;
  const { width, height, minTurnCount } = size;
  const lastIndex = risks.length - 1;
  const step = (width - 2 * MARGIN) / Math.max(lastIndex, minTurnCount - 1);
  const getX = (index) => (width - MARGIN - (lastIndex - index) * step).toFixed(1);
  const getY = (risk) => (height - MARGIN - risk * (height - 2 * MARGIN)).toFixed(1);
  const curve = `M${risks.map((risk, index) => `${getX(index)} ${getY(risk)}`).join("L")}`;
  const drawPoint = (name, index, radius) => html`
    <circle class=${name} cx=${getX(index)} cy=${getY(risks[index])} r=${radius} />
  `;
  return html`
    <svg
      class="chart"
      viewBox="0 0 ${width} ${height}"
      role="img"
      aria-label="Risk went from ${toPercent(risks[0])} to ${toPercent(risks[lastIndex])}"
      data-level=${getRiskLevel({ risk: risks[lastIndex], threshold })}
    >
      <path class="threshold" d="M0 ${getY(threshold)}H${width}" />
      <path class="area" d="${curve}V${getY(0)}H${getX(0)}z" />
      <path class="curve" d=${curve} />
      ${drawPoint("latest", lastIndex, 2.2)}${markedIndex >= 0 && drawPoint("marked", markedIndex, 3)}
    </svg>
  `;
}
