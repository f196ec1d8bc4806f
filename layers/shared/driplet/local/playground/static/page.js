import { byId, duration, make, sendFrom, setText } from "./dom.js";
import { dismissFailures, drawFailures, drawFaults, tell } from "./notices.js";
import { PlatformPane, RealPane, WebPane } from "./panes.js";
import { getToken, post, ROOM, room, watch } from "./server.js";

const FIRST_SHOWN = ["telegram", "telegram-group", "whatsapp", "web"];

const setup = await (await fetch("/playground/setup")).json();
const titleOf = (name) => setup.views[name].title;
const chosen = new Set(JSON.parse(sessionStorage.chosen ?? "null") ?? FIRST_SHOWN);
const panes = new Map();
const shown = () => [...panes.values()].filter((pane) => !pane.node.hidden);
const platforms = () => shown().filter((pane) => pane instanceof PlatformPane);
const isBusy = () => [...panes.values()].some((pane) => pane.busy);
const message = byId("ask").elements[0];
let loads, passing = 0;

// Does something on each of these panes. Answers whether all took it, and tells of those that did not.
async function onEach(some, action) {
  tell("");
  dismissFailures();
  const causes = await Promise.all(some.map(action));
  const failed = Map.groupBy(some.keys().filter((at) => causes[at]), (at) => causes[at]);
  if (failed.size) {
    const where = (places) => places.map((at) => titleOf(some[at].name)).join(", ");
    tell([...failed].map(([cause, places]) => `Not sent to ${where(places)}: ${cause}.`).join(" "));
  }
  return !failed.size;
}

function ask(text) {
  const open = shown().filter((pane) => pane.send);
  return open.length ? onEach(open, (pane) => pane.send(text)) : tell("Pick a simulated channel first.");
}

async function stopAll() {
  panes.get("web").stop();
  const cause = await post(`${ROOM}/stop`);
  if (cause) tell(`Not stopped: ${cause}.`);
}

async function aim(fault) {
  const views = platforms().map((pane) => pane.name);
  if (!views.length) return tell("Faults hit the chat apps, not the web chat. Pick one first.");
  tell("");
  const cause = await post(`${ROOM}/faults/${fault}`, { views });
  if (cause) tell(`No fault was aimed: ${cause}.`);
}

async function passTime({ dataset, textContent }) {
  tell(isBusy() ? "Time will pass once the running replies have ended…" : "Time is passing…");
  dismissFailures();
  passing++;
  const cause = await post("/playground/time", { span: dataset.span }, null);
  passing--;
  tell(cause ? `The clock has stopped: ${cause}.` : `${textContent.slice(1)} passed.`);
}

function drawPicker() {
  for (const pane of panes.values()) {
    pane.chip.ariaPressed = chosen.has(pane.name);
    pane.node.hidden = !chosen.has(pane.name);
  }
  shown().forEach((pane, at, all) => (pane.find(".position").textContent = `${at + 1} of ${all.length}`));
  byId("panes").classList.toggle("overflowing", byId("panes").scrollWidth > byId("panes").clientWidth);
  byId("channels").textContent = `Channels: ${shown().length} of ${panes.size}`;
}

function addChannel(name, view) {
  const pane = !view.available ? new RealPane(name, view)
    : name === "web" ? new WebPane(name, view, { getToken, conversation: room })
    : new PlatformPane(name, view, (action) => onEach([pane], action));
  pane.chip = make("button", "", view.title);
  pane.chip.dataset.platform = view.platform;
  pane.chip.onclick = () => {
    if (!chosen.delete(name)) chosen.add(name);
    sessionStorage.chosen = JSON.stringify([...chosen]);
    drawPicker();
    pane.reveal();
  };
  panes.set(name, pane);
  byId("picker").append(pane.chip);
  byId("panes").append(pane.node);
}

function draw(state) {
  setText(byId("problem"), state ? (state.bot.problem ?? "") : "The dev server has stopped. Waiting for it…");
  if (!state) return;
  if (sessionStorage.run !== state.run) { // A new server has none of the old chats.
    Object.assign(sessionStorage, { run: state.run, dismissed: 0 });
    for (const pane of panes.values()) pane.clear();
    loads = state.bot.loads;
  }
  if (state.bot.loads !== (loads ?? state.bot.loads)) {
    tell(state.bot.problem ? "" : "The bot was reloaded.");
    dismissFailures();
  }
  loads = state.bot.loads;
  for (const [name, pane] of Object.entries(state.panes)) panes.get(name).update(pane);
  panes.get("web").update(state.web, passing);
  setText(byId("clock"), state.ahead ? `The clock is ${duration(state.ahead)} ahead.` : "");
  drawFaults(state.faults, titleOf);
  drawFailures(state.failures, titleOf);
  byId("stop").disabled = !isBusy();
}

byId("about").append(make("code", "", setup.bot), make("span", "", setup.model ?? "demo model"));
for (const [name, view] of Object.entries(setup.views)) addChannel(name, view);
drawPicker();
addEventListener("resize", drawPicker);
watch(draw, () => passing || isBusy());

byId("ask").onsubmit = (event) => {
  event.preventDefault();
  if (message.value.trim()) sendFrom(message, ask);
};
byId("attach").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  const [file] = target.files;
  target.value = "";
  if (!platforms().length) tell("The web chat takes no files. Pick a chat app first.");
  else if (file) sendFrom(message, (text) => onEach(platforms(), (pane) => pane.attach(file, text)));
};
for (const button of byId("samples").querySelectorAll("button")) button.onclick = () => ask(button.textContent);
for (const button of byId("faults").querySelectorAll("button")) button.onclick = () => aim(button.dataset.fault);
for (const button of byId("time").querySelectorAll("button")) button.onclick = () => passTime(button);
byId("stop").onclick = stopAll;
byId("failures").lastElementChild.onclick = dismissFailures;
byId("reset").onclick = async () => {
  if (!confirm("Clear the chat on every channel?")) return;
  await stopAll();
  delete sessionStorage.room;
  location.reload();
};
// A narrow screen has room for one drawer at a time.
const openers = document.querySelectorAll(".opener");
for (const pressed of openers) {
  pressed.onclick = () => openers.forEach((opener) => {
    const opens = opener === pressed && opener.ariaExpanded !== "true";
    opener.ariaExpanded = opens;
    byId(opener.getAttribute("aria-controls")).classList.toggle("open", opens);
  });
}
