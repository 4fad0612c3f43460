// The ranked list. Only the visible rows are rendered, so its length does not affect the cost.

import { Icon } from "../../components/icon.js";
import { getDialogParams } from "../../dialog/loader.js";
import { formatCount, toPercent } from "../../lib/format.js";
import { useStepKeys } from "../../lib/keyboard.js";
import { setParams } from "../../lib/router.js";
import { html, useLayoutEffect, useMemo, useRef, useRerender } from "../../lib/view.js";
import { isListComplete } from "../../live/health.js";
import { getDialogKey, live, liveState, wasJustErased } from "../../live/store.js";
import { Order } from "./order.js";
import { Row, ROW_HEIGHT_REM } from "./row.js";

const OVERSCAN_ROW_COUNT = 3;
const COLUMNS = ["Risk", "Trend", "Reason and last message", "Topic", "Status", "Time"];

const getRowHeight = () =>
  ROW_HEIGHT_REM * parseFloat(getComputedStyle(document.documentElement).fontSize);

/** A new `filterKey` starts a new list. `children` stand in for an empty one. */
export function Ranking({ rows, view, filterKey, params, filters, children }) {
  const rerender = useRerender();
  const list = useRef();
  const viewport = useRef({ rowHeight: getRowHeight(), top: 0, height: 0, pointerY: null }).current;
  const order = useMemo(() => new Order(view.compare), [filterKey]);
  const selectedKey = findSelectedKey(rows, params);

  function measureViewport() {
    const { scrollTop, clientHeight } = list.current;
    Object.assign(viewport, { rowHeight: getRowHeight(), top: scrollTop, height: clientHeight });
    rerender();
  }
  function handleScroll() {
    order.hold();
    measureViewport();
  }
  function handlePointerMove({ pointerType, clientY }) {
    if (pointerType !== "touch")
      viewport.pointerY = clientY - list.current.getBoundingClientRect().top;
    order.hold();
  }
  function handlePointerLeave() {
    viewport.pointerY = null;
    order.release();
  }
  useLayoutEffect(() => {
    const observer = new ResizeObserver(measureViewport);
    observer.observe(list.current);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    list.current.scrollTop = 0;
    return liveState.subscribe(() => clearErasedRows(order));
  }, [order]);
  useStepKeys((step) => {
    const index = findNextIndex(
      order.slots,
      selectedKey,
      step,
      Math.floor(viewport.top / viewport.rowHeight),
    );
    if (index === null) return;
    const top = index * viewport.rowHeight;
    const minScrollTop = top + viewport.rowHeight - viewport.height;
    list.current.scrollTop = Math.min(top, Math.max(viewport.top, minScrollTop));
    list.current.focus();
    order.hold();
    setParams(getDialogParams(order.slots[index].row), { replace: !!params.dialog });
  });

  const { rowHeight, top, height, pointerY } = viewport;
  if (pointerY !== null) order.pinnedIndex = Math.floor((top + pointerY) / rowHeight);
  useMemo(() => order.update(rows), [order, rows]);
  const firstIndex = Math.max(0, Math.floor(top / rowHeight) - OVERSCAN_ROW_COUNT);
  const endIndex = Math.ceil((top + height) / rowHeight) + OVERSCAN_ROW_COUNT;
  // In the order of their keys: an element that moves in the DOM loses its transition and its click.
  const visibleSlots = order.slots
    .slice(firstIndex, endIndex)
    .map((slot, offset) => ({ ...slot, index: firstIndex + offset }))
    .sort((a, b) => (a.key < b.key ? -1 : 1));
  return html`
    <div class="toolbar" role="search">
      ${filters}
      <span id="list-note"><${ListNote} isHeld=${order.isHeld} rowCount=${rows.length} /></span>
    </div>
    <div class="columns" aria-hidden="true">
      ${COLUMNS.map(
        (name) => html`<span>${name}</span>`,
      )}
    </div>
    <div
      ref=${list}
      id="ranking"
      role="listbox"
      tabindex="0"
      aria-label="Dialogs"
      aria-activedescendant=${visibleSlots.some(({ key }) => key === selectedKey) ? "selected-row" : null}
      onScroll=${handleScroll}
      onPointerMove=${handlePointerMove}
      onPointerLeave=${handlePointerLeave}
    >
      <div
        id="rows"
        role="presentation"
        style=${{ height: `${order.slots.length * ROW_HEIGHT_REM}rem` }}
      >
        ${visibleSlots.map(
          (slot) => html`
            <${Row}
              key=${slot.key}
              slot=${slot}
              isSelected=${slot.key === selectedKey}
              rowCount=${order.slots.length}
            />
          `,
        )}
      </div>
    </div>
    ${!order.slots.length && html`<div id="empty">${children}</div>`}
  `;
}

function findSelectedKey(rows, { dialog, episode }) {
  if (episode) return getDialogKey({ dialog_id: dialog, episode });
  return dialog && rows.find((row) => row.dialog_id === dialog)?.key;
}

/** After a reset, any dialog that is missing may have been erased in the meantime. */
function clearErasedRows(order) {
  if (live.wasReset) order.clearRows((row) => !live.dialogs.has(row.key));
  if (live.erasures.length) order.clearRows(wasJustErased);
}

function findNextIndex(slots, selectedKey, step, defaultIndex) {
  const selectedIndex = slots.findIndex(({ key }) => key === selectedKey);
  let index = selectedIndex < 0 ? defaultIndex : selectedIndex + step;
  while (slots[index] && !slots[index].isListed) index += step;
  return slots[index] ? index : null;
}

function ListNote({ isHeld, rowCount }) {
  if (!isListComplete()) return null;
  if (isHeld && rowCount > 1)
    return html`
      <${Icon} name="pause" />
      Order held
    `;
  const { risk_floor } = live.heartbeat;
  const limit = risk_floor ? `; too many to list below risk ${toPercent(risk_floor)}` : "";
  return `${formatCount(rowCount)} listed${limit}`;
}
