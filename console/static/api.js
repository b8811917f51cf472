// Asking the server. The page polls, so it needs no connection kept open, and finds a restarted server by itself.

const TIMEOUT_MS = 30_000;
const RETRY_MS = 2000;
const LONGEST_REST_MS = 120_000;

export class Refusal extends Error {
  /** `answer` is all that the server said. */
  constructor(text, status, answer = {}) {
    super(text);
    Object.assign(this, { status, answer });
  }
}

/** A query string without the values that are empty. */
export function query(values) {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const passagePath = (id) => `passages/${encodeURIComponent(id)}`;

export async function request(path, { timeoutMs = TIMEOUT_MS, ...options } = {}) {
  let response;
  try {
    response = await fetch(`api/${path}`, { ...options, signal: AbortSignal.timeout(timeoutMs) });
  } catch {
    throw new Refusal("The console's server does not answer", 0);
  }
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(answer.error, response.status, answer);
}

export const get = async (path, values = {}, options) => (await request(path + query(values), options)).json();

/**
 * Run `work` now and then every `everyMs`, while the tab is visible and until `signal` aborts. Work that takes long
 * runs less often: it rests `rest` times as long as it took. Returns a function that runs it again at once.
 */
export function poll(work, { everyMs, signal, rest = 4, failed = () => {} }) {
  let timer, busy, again;
  async function turn() {
    clearTimeout(timer);
    if (signal.aborted) return;
    again = busy;
    if (busy) return;
    busy = true;
    const began = performance.now();
    let waitMs = RETRY_MS;
    try {
      await work();
      waitMs = Math.max(everyMs, Math.min(LONGEST_REST_MS, rest * (performance.now() - began)));
    } catch (error) {
      if (!(error instanceof Refusal)) reportError(error);
      else if (!signal.aborted) failed(error);
      if (error.status === 400 || error.status === 404) waitMs = Infinity;
    }
    busy = false;
    if (again) turn();
    else if (waitMs < Infinity) timer = setTimeout(() => document.hidden || turn(), waitMs);
  }
  for (const event of ["visibilitychange", "reconnected"]) {
    document.addEventListener(event, () => document.hidden || turn(), { signal });
  }
  turn();
  return turn;
}
