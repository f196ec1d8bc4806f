// The dev server's API. The page polls: an open stream in each tab would use up the six
// connections that a browser allows, and the seventh tab would never load.

const BUSY_MS = 70, IDLE_MS = 400, PATIENCE_MS = 15000;

export const room = (sessionStorage.room ??= crypto.randomUUID());
export const ROOM = `/playground/rooms/${room}`;
let wake = () => {};

// Answers null, or why it was not done.
export async function post(path, body, signal = AbortSignal.timeout(PATIENCE_MS)) {
  const isFile = body instanceof File;
  const headers = { "content-type": isFile ? "application/octet-stream" : "application/json" };
  const posting = fetch(path, { method: "POST", headers, body: isFile ? body : JSON.stringify(body), signal });
  wake();
  try {
    const response = await posting;
    if (response.ok) return null;
    return (await response.json().catch(() => null))?.error ?? `the dev server answered ${response.status}`;
  } catch {
    return "the dev server did not answer";
  } finally {
    wake();
  }
}

export async function getToken() {
  return (await (await fetch("/playground/token", { method: "POST" })).json()).token;
}

// `draw` gets the room's state, with only the panes that changed, or null while the server is away.
export async function watch(draw, isBusy) {
  const versions = {};
  for (;;) {
    const woken = new Promise((resolve) => (wake = resolve));
    const state = await fetch(`${ROOM}?seen=${Object.values(versions)}`, { signal: AbortSignal.timeout(PATIENCE_MS) })
      .then((response) => (response.ok ? response.json() : null))
      .catch(() => null);
    for (const [name, pane] of Object.entries(state?.panes ?? {})) versions[name] = pane.version;
    draw(state);
    const pause = state && isBusy() && !document.hidden ? BUSY_MS : IDLE_MS;
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, pause))]);
  }
}
