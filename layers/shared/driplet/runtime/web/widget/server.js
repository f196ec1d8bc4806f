// Calls to the chat function.

// A stream has a comment every 5 s, so this much silence means a dead connection.
export const SILENCE_MS = 20000;

// The answer was no, and asking again would not change it.
export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

// An abort signal that fires when `feed` has not been called for a while.
class Watchdog {
  #own = new AbortController();
  #timer;

  constructor(signal) {
    this.signal = AbortSignal.any([this.#own.signal, signal].filter(Boolean));
    this.feed();
  }

  feed() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#own.abort(new DOMException("", "TimeoutError")), SILENCE_MS);
  }
}

// The answer's bytes as they come. Any error but a `Refusal` may pass if it is tried again.
export async function* fetchPieces(url, { token, method, body, signal, cache }) {
  const watchdog = new Watchdog(signal), headers = {};
  if (token) headers.authorization = `Bearer ${token}`;
  if (body) headers["content-type"] = "application/json";
  const response = await fetch(url, { method, headers, cache, body: JSON.stringify(body), signal: watchdog.signal });
  if (!response.ok) {
    // Lambda's own 429, for too many instances, has no `error`.
    const { error } = await response.json();
    throw error && response.status < 500 ? new Refusal(error, response.status) : new Error(error);
  }
  for (const reader = response.body.getReader(); ; watchdog.feed()) {
    const { value, done } = await reader.read();
    if (done) return;
    yield value;
  }
}

export async function blobOf(pieces, type) {
  const all = [];
  for await (const piece of pieces) all.push(piece);
  return new Blob(all, { type });
}

export const jsonOf = async (pieces) => JSON.parse(await (await blobOf(pieces)).text());

export async function* framesOf(pieces) {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const piece of pieces) {
    const lines = (rest + decoder.decode(piece, { stream: true })).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
  }
}
