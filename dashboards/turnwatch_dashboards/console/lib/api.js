// Calls to the server. Paths are relative, so that a proxy may serve the console under a prefix.

import { encodeQuery } from "./router.js";
import { buildAuthHeaders, getToken } from "./session.js";
import { useEffect, useState } from "./view.js";

const TIMEOUT_MS = 15_000;

export class ApiError extends Error {
  /** `status` is 0 without a response. A response without `detail` is a proxy's. */
  constructor(status, detail) {
    super(detail ?? (status ? `the server answered ${status}` : "no answer from the server"));
    this.status = status;
    this.isTokenRejected = detail !== undefined && (status === 401 || status === 403);
  }
}

export async function sendRequest(method, path, options = {}) {
  const {
    params = {},
    body,
    token = getToken(),
    signal = AbortSignal.timeout(TIMEOUT_MS),
  } = options;
  if (!/^[ -~]+$/.test(token ?? "")) throw new ApiError(401, "the token is not valid in a header");
  const query = encodeQuery(params);
  const response = await fetch(`v1/${path}${query && "?"}${query}`, {
    method,
    signal,
    body: JSON.stringify(body),
    headers: { ...buildAuthHeaders(token), "content-type": "application/json" },
    cache: "no-store",
  }).catch(() => Promise.reject(new ApiError(0)));
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new ApiError(response.status, detail);
}

export async function callApi(method, path, options) {
  return (await sendRequest(method, path, options)).json();
}

/**
 * `{ data, error, isLoading, reload }` of a GET request, sent again when its arguments change.
 * The previous `data` stays while the next loads. `refreshMs` repeats it after each response.
 */
export function useResource(path, params = {}, { refreshMs, timeoutMs = TIMEOUT_MS } = {}) {
  const [state, setState] = useState({});
  const [attempt, setAttempt] = useState(0);
  const key = JSON.stringify([path, params, attempt]);
  useEffect(() => {
    const controller = new AbortController();
    const signal = AbortSignal.any([controller.signal, AbortSignal.timeout(timeoutMs)]);
    const finish = (result) => controller.signal.aborted || setState({ key, ...result });
    callApi("GET", path, { params, signal }).then(
      (data) => finish({ data }),
      (error) => finish({ error }),
    );
    return () => controller.abort();
  }, [key]);
  const reload = () => setAttempt((previous) => previous + 1);
  useEffect(() => {
    const timer = refreshMs && setTimeout(reload, refreshMs);
    return () => clearTimeout(timer);
  }, [state]);
  return { data: state.data, error: state.error, isLoading: state.key !== key, reload };
}

export const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));
