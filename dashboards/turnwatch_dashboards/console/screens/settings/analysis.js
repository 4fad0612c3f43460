// A slow calculation that a modal asks the server for, such as a backtest.

import { callApi } from "../../lib/api.js";
import { useEffect, useState } from "../../lib/view.js";

const TIMEOUT_MS = 600_000;

/** `{ data, error }` of one POST request, sent when the component appears. */
export function useAnalysis(path, options) {
  const [state, setState] = useState({});
  useEffect(() => {
    const controller = new AbortController();
    const signal = AbortSignal.any([controller.signal, AbortSignal.timeout(TIMEOUT_MS)]);
    callApi("POST", path, { ...options, signal }).then(
      (data) => setState({ data }),
      (error) => setState({ error }),
    );
    return () => controller.abort();
  }, []);
  return state;
}
