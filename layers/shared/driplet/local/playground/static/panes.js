// One column of the playground: a chat as its app draws it, above the calls that made it.
import { byId, dayAndTime, following, make, sendFrom, setText } from "./dom.js";
import { MessageRow } from "./messages.js";
import { post, ROOM } from "./server.js";

const LISTED_CALLS = 200;
// On the timeline, but made by the playground and not by the bot.
const MARKS = ["webhook", "crash", "missed"];

class Pane {
  busy = false;

  constructor(name, view) {
    this.name = name;
    this.node = document.importNode(byId("pane").content.firstElementChild, true);
    this.node.ariaLabel = this.find("h2").textContent = view.title;
    Object.assign(this.node.dataset, { name, platform: view.platform });
    this.find(".manner").textContent = view.manner;
    this.find("ol").ariaLabel = `${view.title} timeline`;
    this.drawCalls([]);
  }

  find(selector) {
    return this.node.querySelector(selector);
  }

  // What was drawn while it was hidden could not be scrolled to.
  reveal() {
    this.node.scrollIntoView({ block: "nearest" });
    for (const list of this.node.querySelectorAll(".log, ol")) list.scrollTop = list.scrollHeight;
  }

  clear() {}

  drawKey(conversation) {
    setText(this.find(".key"), conversation);
  }

  drawCalls(calls, noun = "API call") {
    const span = Math.max(4, calls.at(-1)?.at ?? 0);
    const tone = (call) => (call.rate_limited ? "limited" : call.refused ? "failed" : call.kind);
    const made = calls.filter((call) => !MARKS.includes(call.kind));
    const refused = made.filter((call) => call.refused).length;
    this.find(".tally").replaceChildren(
      make("b", "", made.length ? `${made.length} ${noun}${made.length > 1 ? "s" : ""}` : "Timeline"),
      make("span", "failed", refused ? `${refused} refused` : ""),
      make("span", "seconds", made.length ? `${calls.at(-1).at.toFixed(1)} s` : ""),
    );
    const listed = calls.slice(-LISTED_CALLS), step = Math.ceil(calls.length / LISTED_CALLS);
    const ticks = calls.filter((call, at) => at % step === 0 || !["draft", "token"].includes(tone(call)));
    this.find(".track").replaceChildren(...ticks.map((call) => {
      const tick = make("i", tone(call));
      tick.style.left = `${(100 * call.at) / span}%`;
      return tick;
    }));
    following(this.find("ol"), () => this.find("ol").replaceChildren(...listed.map((call) =>
      make("li", tone(call), make("time", "", call.at.toFixed(2)), make("i", "", call.kind),
        make("span", "", call.method), make("b", "", call.status ?? "")))));
  }
}

export class PlatformPane extends Pane {
  rows = [];

  // `act` runs an action of this pane's, and answers whether it was done.
  constructor(name, view, act) {
    super(name, view);
    const path = (this.path = `${ROOM}/${name}`), input = this.find("input"), asStaff = this.find(".as-staff");
    this.actions = {
      stop: () => act(() => post(`${path}/stop`)),
      tap: (message, number) => act(() => post(`${path}/tap`, { message, number })),
      fileUrl: (message, number) => `${path}/file?${new URLSearchParams({ message, number })}`,
      resized: () => this.keepAtEnd(),
    };
    input.ariaLabel = `Message for ${view.title} only`;
    this.find(".log").ariaLabel = `${view.title} conversation`;
    this.find(".stop").onclick = this.actions.stop;
    asStaff.hidden = !view.has_staff;
    asStaff.onclick = () => {
      asStaff.ariaPressed = asStaff.ariaPressed !== "true";
      input.placeholder = asStaff.ariaPressed === "true" ? "Answer as staff" : "Message";
      input.focus();
    };
    this.find("form").onsubmit = (event) => {
      const verb = asStaff.ariaPressed === "true" ? "staff" : "say";
      event.preventDefault();
      if (input.value.trim()) sendFrom(input, (text) => act(() => post(`${path}/${verb}`, { text })));
    };
    new ResizeObserver(this.actions.resized).observe(this.find(".log"));
    this.find(".log").onscroll = ({ target }) =>
      (this.hasLeftEnd = target.scrollHeight - target.scrollTop - target.clientHeight > 60 &&
        (this.hasLeftEnd || target.scrollTop < this.scrolledTo));
  }

  send(text) {
    return post(`${this.path}/say`, { text });
  }

  attach(file, text) {
    return post(`${this.path}/attach?${new URLSearchParams({ name: file.name, text })}`, file);
  }

  clear() {
    this.update({});
  }

  keepAtEnd() {
    const log = this.find(".log");
    if (this.hasLeftEnd) return;
    log.scrollTop = log.scrollHeight;
    this.scrolledTo = log.scrollTop;
  }

  update({ messages = [], calls = [], conversation = "", busy = false, can_stop = false, ...shows }) {
    const { draft, typing, typing_label: label, paused_until: pausedUntil } = shows;
    const all = [...messages, ...(draft ? [{ ...draft, isDraft: true }] : typing ? [{ typing, label }] : [])];
    const log = this.find(".log"), stop = this.find(".stop");
    const lastAsked = messages.findLast((message) => message.role !== "bot")?.id;
    all.forEach((message, at) => {
      this.rows[at] ??= new MessageRow(log, this.actions);
      this.rows[at].draw({ ...message, sinceLast: message.time - all[at - 1]?.time });
    });
    for (const row of this.rows.splice(all.length)) row.node.remove();
    if (lastAsked !== this.lastAsked) Object.assign(this, { lastAsked, hasLeftEnd: false });
    this.keepAtEnd();
    // A button that is under no message is beside the text field. With none, users type /stop.
    stop.hidden = !busy || messages.some((message) => message.can_stop);
    stop.textContent = can_stop ? "Stop" : "/stop";
    stop.classList.toggle("native", can_stop);
    setText(this.find(".paused"), pausedUntil ? `The bot is paused until ${dayAndTime(pausedUntil)}.` : "");
    this.busy = busy;
    this.drawKey(conversation);
    this.drawCalls(calls);
  }
}

// The widget that a site embeds, unchanged.
export class WebPane extends Pane {
  calls = [];

  constructor(name, view, options) {
    super(name, view);
    const host = make("div", "widget");
    this.find(".screen").replaceChildren(host);
    this.widget = Driplet.mount(host, { ...options, onFrame: (frame) => this.record(frame) });
  }

  // The widget tells of its own failures, and keeps the text.
  send(text) {
    this.widget.send(text);
  }

  stop() {
    this.widget.stop();
  }

  // On a site, the widget finds what the bot has said by itself only at its next look.
  update({ conversation, busy, version }, isTimePassing) {
    this.busy = busy;
    this.drawKey(conversation);
    if (isTimePassing) return; // It would join replies that expire a moment later.
    if (version !== (this.version ?? version)) this.widget.refresh();
    this.version = version;
  }

  record(frame) {
    const hasEnded = [undefined, "done", "error"].includes(this.calls.at(-1)?.kind);
    if (frame.type === "start" && hasEnded) Object.assign(this, { calls: [], startedAt: performance.now() });
    this.calls.push({
      at: (performance.now() - this.startedAt) / 1000,
      kind: frame.type,
      method: "fullText" in frame ? "fullText" : (JSON.stringify(frame.text) ?? ""),
      refused: frame.type === "error",
    });
    this.painting ??= setTimeout(() => {
      this.painting = null;
      this.drawCalls(this.calls, "frame");
    }, 100);
  }
}

export class RealPane extends Pane {
  constructor(name, view) {
    super(name, view);
    this.find(".screen").replaceChildren(make("p", "real",
      "This channel has no simulator, because your settings hold real credentials that it would use. " +
      "Message your bot in the real app, or remove them and start again."));
  }
}
