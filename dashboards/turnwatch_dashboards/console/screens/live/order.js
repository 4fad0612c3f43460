// The order of the list. It does not change while someone is pointing at it or stepping through it.

import { getRiskLevel } from "../../live/status.js";

const HOLD_MS = 2500; // after the pointer or a key last moved
const SORT_INTERVAL_MS = 2000; // so that small changes of risk do not keep the rows moving

const compareRisk = (a, b) => b.risk - a.risk || a.started_at - b.started_at;

export class Order {
  /** `{ key, row, isListed }`. A row that has left keeps its slot until the next sort. */
  slots = [];
  /** The slot under the pointer, which never moves. */
  pinnedIndex = null;
  #compare;
  #slotsByKey = new Map();
  #heldUntil = 0;
  #sortAt = 0;

  constructor(compare = compareRisk) {
    this.#compare = compare;
  }

  get isHeld() {
    return performance.now() < this.#heldUntil;
  }

  hold() {
    this.#heldUntil = performance.now() + HOLD_MS;
  }

  release() {
    this.pinnedIndex = null;
    this.#heldUntil = this.#sortAt = 0;
  }

  /** Erased text must go at once, even from a slot that stays. */
  clearRows(isErased) {
    for (const slot of this.slots) if (slot.row && isErased(slot.row)) slot.row = null;
  }

  update(rows) {
    for (const slot of this.slots) slot.isListed = false;
    for (const row of rows) {
      const slot = this.#slotsByKey.get(row.key) ?? this.#appendSlot(row.key);
      if (row !== slot.row && getRiskLevel(row) !== getRiskLevel(slot.row ?? {})) this.#sortAt = 0;
      slot.row = row;
      slot.isListed = true;
    }
    if (!this.isHeld && performance.now() >= this.#sortAt) this.#sort();
  }

  #appendSlot(key) {
    const slot = { key, row: null, isListed: true };
    this.slots.push(slot);
    this.#slotsByKey.set(key, slot);
    return slot;
  }

  #sort() {
    const pinned = this.slots[this.pinnedIndex];
    const others = this.slots.filter((slot) => slot.isListed && slot !== pinned);
    others.sort((a, b) => this.#compare(a.row, b.row));
    if (pinned && others.length < this.pinnedIndex) {
      const unlisted = this.slots.filter((slot) => !slot.isListed && slot !== pinned);
      others.push(...unlisted.slice(0, this.pinnedIndex - others.length));
    }
    if (pinned) others.splice(this.pinnedIndex, 0, pinned);
    this.slots = others;
    this.#slotsByKey = new Map(others.map((slot) => [slot.key, slot]));
    this.#sortAt = others.length ? performance.now() + SORT_INTERVAL_MS : 0;
  }
}
