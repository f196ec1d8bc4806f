// What a site sees: `Driplet.mount`, `Driplet.bubble`, and the script's data attributes.
import { floatingPanel } from "./bubble.js";
import { Chat } from "./chat.js";
import { make, styledRoot } from "./dom.js";
import { LABELS } from "./labels.js";

const SCRIPT = document.currentScript;

// A redirect to another site's login page fails as a lost network does, unless it is not followed.
function fetchToken(url) {
  const ask = (redirect) => fetch(url, { cache: "no-store", redirect });
  return ask("follow").catch(() => ask("manual"));
}

function withDefaults({ url = SCRIPT?.src.replace(/\/[^/]*$/, ""), tokenUrl, getToken, ...options }) {
  if (tokenUrl) getToken ??= () => fetchToken(tokenUrl);
  if (options.guests) getToken ??= () => null;
  if (typeof getToken !== "function") throw new TypeError("Driplet needs getToken, tokenUrl or guests");
  if (!url) throw new TypeError("Driplet needs url, the address of the chat function");
  const labels = { ...LABELS, ...options.labels }, conversation = options.conversation ?? "main";
  return { ...options, url: url.replace(/\/$/, ""), getToken, labels, conversation };
}

function controlsOf(chat, remove) {
  return {
    send: (text) => chat.send(text),
    stop: () => chat.stop(),
    refresh: () => chat.look(),
    reset: () => chat.reset(),
    unmount() {
      chat.close();
      remove();
    },
  };
}

// What is mounted in each element, so that mounting there again replaces it.
const mounted = new WeakMap();

function mount(host, options = {}) {
  options = withDefaults(options);
  mounted.get(host)?.unmount();
  const chat = new Chat(options), root = styledRoot(host, SHEETS.chat, SHEETS.reply);
  root.append(chat.node);
  const controls = controlsOf(chat, () => {
    chat.node.remove();
    if (!root.firstChild) root.adoptedStyleSheets = [];
  });
  mounted.set(host, controls);
  return controls;
}

function bubble(options = {}) {
  options = withDefaults(options);
  const chat = new Chat(options), host = make("driplet-bubble"), listening = new AbortController();
  const { nodes, open, close } = floatingPanel(chat, options, listening.signal);
  styledRoot(host, SHEETS.chat, SHEETS.reply, SHEETS.bubble).append(...nodes);
  const attach = () => document.body.append(host);
  if (document.body) attach();
  else document.addEventListener("DOMContentLoaded", attach, { signal: listening.signal });
  return { ...controlsOf(chat, () => (listening.abort(), host.remove())), open, close };
}

window.Driplet = { mount, bubble };

const { title, greeting, tokenUrl, guests, conversation, labels = "{}" } = SCRIPT?.dataset ?? {};
const takesGuests = guests !== undefined && guests !== "false";
if (tokenUrl || takesGuests) {
  const given = { title, greeting, tokenUrl, conversation };
  window.Driplet.chat = bubble({ ...given, guests: takesGuests, labels: JSON.parse(labels) });
}
