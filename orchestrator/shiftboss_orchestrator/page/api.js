// The API. Addresses are relative, and the key travels only in a header.

const KEY = "shiftboss.key";
const PATIENCE_MS = 20_000;
const AWAY = "The API is not answering.";

export const keepKey = (key) => sessionStorage.setItem(KEY, key);
export const forgetKey = () => sessionStorage.removeItem(KEY);

/** `status` is 0 if no reply came. */
export class Problem extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get passes() {
    return this.status === 0 || this.status >= 500;
  }
}

async function send(path, read, { headers, ...options } = {}) {
  const key = sessionStorage.getItem(KEY);
  try {
    const response = await fetch(path, {
      cache: "no-store",
      signal: AbortSignal.timeout(PATIENCE_MS),
      headers: { ...(key && { Authorization: `Bearer ${key}` }), ...headers },
      ...options,
    });
    if (response.ok) return await read(response);
    const { detail } = await response.json().catch(() => ({}));
    throw new Problem(response.status, detail ?? AWAY);
  } catch (error) {
    throw error instanceof Problem ? error : new Problem(0, AWAY);
  }
}

/** A tool's arguments may hold an integer that a float would round, so that keeps its digits. */
function parse(text) {
  return JSON.parse(text, (_, value, context) => {
    if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
    return JSON.rawJSON?.(context.source) ?? `about ${value} (rounded by this browser)`;
  });
}

const json = async (response) => parse(await response.text());

export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const jobPath = (id) => `v1/jobs/${encodeURIComponent(id)}`;
export const get = (path, query = {}) => send(withQuery(path, query), json);
export const getFile = (path) => send(path, (response) => response.blob());

export function post(path, body = {}, headers = {}) {
  headers = { "Content-Type": "application/json", ...headers };
  return send(path, json, { method: "POST", body: JSON.stringify(body), headers });
}

/** Hands `take` a job's events until the job ends. EventSource could not send the key. */
export function followEvents(id, after, signal, take) {
  async function read(response) {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop();
      take(lines.filter((line) => line.startsWith("data:")).map((line) => parse(line.slice(5))));
    }
  }
  return send(`${jobPath(id)}/events`, read, { signal, headers: { "Last-Event-ID": after } });
}
