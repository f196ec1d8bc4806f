import { make, PlatformPane, RealPane, WebPane } from "./panes.js";

const FIRST_SHOWN = ["telegram", "telegram-group", "whatsapp", "web"];
// Sent when a fault is asked for while no reply is running.
const SAMPLE = "Show me a list, some code and a table";
const FAULTS = {
  "rate-limit": "Each platform throttles the chat for 3 s (Meta says so with a 400). Driplet waits, then catches up.",
  outage: "Each platform is down for 4 s. Previews are skipped, and finished text is retried.",
  crash: "The workers were killed. Step Functions starts new ones, which take over the same messages.",
};

const byId = (id) => document.getElementById(id);
const tell = (text) => (byId("notice").textContent = text);
const room = (sessionStorage.room ??= crypto.randomUUID());
const chosen = new Set(JSON.parse(sessionStorage.chosen ?? "null") ?? FIRST_SHOWN);
const panes = new Map();
const shown = () => [...panes.values()].filter((pane) => !pane.node.hidden);
const platforms = () => shown().filter((pane) => pane instanceof PlatformPane);
let waitingFault;

async function post(path, body) {
  const isFile = body instanceof File;
  const headers = { "content-type": isFile ? "application/octet-stream" : "application/json" };
  const options = { method: "POST", headers, body: isFile ? body : JSON.stringify(body) };
  try {
    const response = await fetch(`/playground/rooms/${room}/${path}`, options);
    if (!response.ok) tell(`Not sent: ${(await response.json()).error}`);
    return response.ok;
  } catch {
    tell("Not sent: the dev server did not answer.");
  }
}

async function getToken() {
  return (await (await fetch("/playground/token", { method: "POST" })).json()).token;
}

function ask(text) {
  waitingFault = null;
  tell(shown().length ? "" : "Pick a channel first.");
  for (const pane of shown()) pane.send(text);
}

function aim(fault) {
  if (!platforms().length) return tell("Faults hit the chat apps, not the web chat. Pick one first.");
  if (!platforms().some((pane) => pane.busy)) ask(SAMPLE);
  waitingFault = fault;
  tell("Waiting for the reply to begin…");
  refresh();
}

function refresh() {
  byId("stop").disabled = !shown().some((pane) => pane.busy);
  const busy = platforms().filter((pane) => pane.busy), fault = waitingFault;
  if (fault && busy.length && busy.every((pane) => pane.hasText)) {
    waitingFault = null;
    post(fault).then((done) => done && tell(FAULTS[fault]));
  }
}

function addChannel(name, view) {
  const pane = !view.available ? new RealPane(name, view)
    : name === "web" ? new WebPane(name, view, { getToken, conversation: room }, refresh)
    : new PlatformPane(name, view, post);
  const chip = make("button", "", view.title);
  const display = () => {
    chip.ariaPressed = chosen.has(name);
    pane.node.hidden = !chosen.has(name);
  };
  chip.dataset.platform = view.platform;
  chip.onclick = () => {
    if (!chosen.delete(name)) chosen.add(name);
    sessionStorage.chosen = JSON.stringify([...chosen]);
    display();
    pane.node.scrollIntoView({ block: "nearest" });
  };
  display();
  panes.set(name, pane);
  byId("picker").append(chip);
  byId("panes").append(pane.node);
}

function watch() {
  const events = new EventSource(`/playground/rooms/${room}/events`);
  let loads;
  events.onopen = () => {
    loads = 0;
    for (const pane of panes.values()) pane.update?.({}); // The server may be a new one.
  };
  events.onerror = () => (byId("problem").textContent = "The dev server has stopped. Waiting for it…");
  events.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (event.type === "pane") panes.get(event.name).update?.(event);
    else {
      byId("problem").textContent = event.problem ?? "";
      if (loads++) tell(event.problem ? "" : "The bot was reloaded.");
    }
    refresh();
  };
}

const setup = await (await fetch("/playground/setup")).json();
byId("about").append(
  make("code", "", setup.bot),
  make("span", "", setup.model ?? "demo model"),
);
for (const [name, view] of Object.entries(setup.views)) addChannel(name, view);
watch();

byId("ask").onsubmit = (event) => {
  const input = event.target.elements[0];
  event.preventDefault();
  if (input.value.trim()) ask(input.value);
  input.value = "";
};
byId("attach").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  const [file] = target.files, input = byId("ask").elements[0];
  if (!file) return;
  const about = new URLSearchParams({ name: file.name, text: input.value });
  tell(platforms().length ? "" : "The web chat takes no files. Pick a chat app first.");
  for (const [name, pane] of panes) {
    if (platforms().includes(pane)) post(`${name}/attach?${about}`, file);
  }
  input.value = target.value = "";
};
for (const button of byId("samples").querySelectorAll("button")) {
  button.onclick = () => ask(button.textContent);
}
for (const button of byId("faults").querySelectorAll("button")) {
  button.title = "Hits the running replies. If there are none, it sends a sample message first.";
  button.onclick = () => aim(button.dataset.fault);
}
const stopAll = () => Promise.all(shown().filter((pane) => pane.busy).map((pane) => pane.stop()));
byId("stop").onclick = stopAll;
byId("reset").onclick = async () => {
  await stopAll();
  delete sessionStorage.room;
  location.reload();
};
