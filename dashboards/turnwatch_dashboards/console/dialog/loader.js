// Loads one dialog from storage, and again whenever its live row is ahead of it.

import { callApi, sleep } from "../lib/api.js";
import { useLayoutEffect, useMemo, useRerender } from "../lib/view.js";
import {
  canSupervise,
  getDialogKey,
  live,
  liveState,
  useLiveState,
  wasJustErased,
} from "../live/store.js";

const POLL_INTERVAL_MS = 250;
const RETRY_INTERVAL_MS = 1000;
const REFRESH_INTERVAL_MS = 5000; // for what the stream does not carry: labels and actions
const MAX_STALE_LOADS = 10;

export const getDialogPath = (dialogId) => `dialogs/${encodeURIComponent(dialogId)}`;

/** The URL parameters that open a dialog. Without `episode` they open its latest one. */
export const getDialogParams = ({ dialog_id, episode }) => ({
  dialog: dialog_id,
  episode,
  bot_id: null,
});
export const NO_DIALOG_PARAMS = getDialogParams({});

export function useDialog({ dialog, bot_id, episode }) {
  useLiveState();
  const rerender = useRerender();
  const isSupervisor = canSupervise(); // known after the first heartbeat
  const loader = useMemo(
    () => new DialogLoader({ dialog_id: dialog, bot_id, episode }, rerender),
    [dialog, bot_id, episode, isSupervisor],
  );
  useLayoutEffect(() => loader.start(), [loader]);
  return loader;
}

class DialogLoader {
  detail = null;
  actions = [];
  handoffs = [];
  /** Why the above are missing or out of date. */
  problem = null;
  #target;
  #onChange;
  #isStopped = false;
  #loadAt = 0;
  #staleLoadCount = 0;

  constructor(target, onChange) {
    this.#target = target;
    this.#onChange = onChange;
  }

  /** A link may lack the episode, or name the dialog as its sender does, before hashing. */
  get #identity() {
    return this.detail ?? this.#target;
  }

  /** The live row, while this episode is open. */
  get row() {
    return live.dialogs.get(getDialogKey(this.#identity));
  }

  /** Returns a function that stops it. */
  start() {
    this.#poll();
    const unsubscribe = liveState.subscribe(() => {
      if (wasJustErased(this.#identity)) {
        this.#isStopped = true;
        this.#clear("This dialog was erased");
      }
    });
    return () => {
      this.#isStopped = true;
      unsubscribe();
    };
  }

  /** Storage follows a command by a moment. */
  scheduleReload() {
    this.#loadAt = performance.now() + 2 * POLL_INTERVAL_MS;
  }

  #clear(problem) {
    Object.assign(this, { detail: null, actions: [], handoffs: [], problem });
  }

  async #poll() {
    while (!this.#isStopped) {
      const isDue = (this.#isBehind() && !this.problem) || performance.now() >= this.#loadAt;
      if (isDue) {
        this.#loadAt = performance.now() + REFRESH_INTERVAL_MS;
        const problem = await this.#load();
        if (this.#isStopped) return;
        this.problem = problem;
        if (problem) this.#loadAt = performance.now() + RETRY_INTERVAL_MS;
        this.#onChange();
      }
      await sleep(POLL_INTERVAL_MS);
    }
  }

  #isBehind() {
    const { detail, row } = this;
    if (!detail) return true;
    if (!row) return detail.state === "open" && live.hasRanking && !live.heartbeat.risk_floor;
    return detail.revision < row.revision;
  }

  /** Resolves to the problem, if there is one. */
  async #load() {
    const previousRevision = this.detail?.revision;
    try {
      const loaded = await fetchDialog(this.#target);
      if (!this.#isStopped) Object.assign(this, loaded);
    } catch (error) {
      if (error.status !== 404) return `The transcript could not be loaded: ${error.message}`;
      this.#clear(this.problem);
      if (!this.row) return "No such dialog is stored";
    }
    const isStale = this.#isBehind() && this.detail?.revision === previousRevision;
    this.#staleLoadCount = isStale ? this.#staleLoadCount + 1 : 0;
    return this.#staleLoadCount >= MAX_STALE_LOADS ? "The latest turns are not stored yet" : null;
  }
}

async function fetchDialog({ dialog_id, bot_id, episode }) {
  const detail = await callApi("GET", getDialogPath(dialog_id), { params: { bot_id, episode } });
  const params = { dialog_id };
  const [{ actions }, { handoffs }] = await Promise.all([
    canSupervise()
      ? callApi("GET", "actions", { params: { ...params, episode: detail.episode } })
      : { actions: [] },
    detail.handoffs ? callApi("GET", "handoffs", { params }) : { handoffs: [] },
  ]);
  return {
    detail,
    actions,
    handoffs: handoffs.filter(({ episode }) => episode === detail.episode),
  };
}
