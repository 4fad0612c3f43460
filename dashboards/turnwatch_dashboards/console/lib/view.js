// Preact, with htm's tagged templates in place of JSX. Strings only ever become text nodes.

import { useLayoutEffect, useReducer } from "../vendor/hooks.js";
import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";

export * from "../vendor/hooks.js";
export { render } from "../vendor/preact.js";

export const html = htm.bind(h);

/** State outside the component tree. A component that calls `useValue` renders on each change. */
export class Observable {
  #listeners = new Set();

  constructor(value) {
    this.value = value;
  }

  setValue(value) {
    this.value = value;
    for (const listener of this.#listeners) listener();
  }

  subscribe(listener) {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

export function useRerender() {
  return useReducer((renderCount) => renderCount + 1, 0)[1];
}

export function useValue(observable) {
  const rerender = useRerender();
  useLayoutEffect(() => observable.subscribe(rerender), [observable]);
  return observable.value;
}
