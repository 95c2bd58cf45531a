// Requests to the service. Paths are relative, so the page works behind a prefix.

import { replaceToken, token } from "./token.js";

const PATIENCE_MS = 15_000;

/** The service answered, but not with success. */
export class Problem extends Error {
  constructor(status, detail) {
    super(detail ?? `the service answered ${status}`);
    this.status = status;
  }
}

/** Integers too long for a double, which ids often are, keep their digits. */
export function parse(text) {
  return JSON.parse(text, (_, value, context) => {
    const rounded = Math.abs(typeof value === "number" && value) > Number.MAX_SAFE_INTEGER;
    return rounded && /^-?\d+$/.test(context?.source) ? JSON.rawJSON(context.source) : value;
  });
}

export async function request(path, signal, { headers = {}, patienceMs = PATIENCE_MS } = {}) {
  for (;;) {
    const sent = token();
    const response = await fetch(`v1/${path}`, {
      headers: sent ? { ...headers, authorization: `Bearer ${sent}` } : headers,
      signal: AbortSignal.any([signal, AbortSignal.timeout(patienceMs)]),
      cache: "no-store",
    });
    if (response.ok) return response;
    const problem = await response.json().catch(() => null);
    if (response.status !== 401) throw new Problem(response.status, problem?.detail);
    await replaceToken(sent);
  }
}

export async function get(path, signal) {
  const text = await (await request(path, signal)).text();
  signal.throwIfAborted();
  return parse(text);
}

export const streamPath = (name, route) => `streams/${encodeURIComponent(name)}/${route}`;
