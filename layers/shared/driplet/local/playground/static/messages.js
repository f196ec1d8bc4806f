// One message in a simulated chat. chats.css gives it each app's form.
import { duration, make } from "./dom.js";

const AUTHORS = { user: "You", bot: "Driplet", staff: "Staff" };
// A gap this long between two messages is written out.
const LONG_GAP_SECONDS = 540;

export class MessageRow {
  constructor(log, actions) {
    this.actions = actions;
    this.parts = {
      gap: make("p", "gap"),
      bubble: make("div", "bubble"),
      choices: make("div", "choices"),
      stop: Object.assign(make("button", "attached", "Stop"), { onclick: actions.stop }),
    };
    const { gap, ...others } = this.parts;
    this.message = make("div", "", ...Object.values(others));
    this.node = log.appendChild(make("div", "row", gap, this.message));
    this.drawn = {};
  }

  // Only what changed is drawn again, so that a button stays put under the pointer.
  redraw(part, state, draw) {
    const json = JSON.stringify(state);
    if (this.drawn[part] !== json) this.parts[part].replaceChildren(...draw());
    this.drawn[part] = json;
  }

  draw(message) {
    const { id, typing, label, role = "bot", isDraft, can_stop, buttons = [], menu, sinceLast } = message;
    this.message.className = `message ${typing ? "typing" : role} ${isDraft ? "draft" : ""}`;
    this.parts.gap.textContent = sinceLast > LONG_GAP_SECONDS ? `${duration(sinceLast)} later` : "";
    this.parts.stop.hidden = !can_stop || isDraft;
    const dots = () => [make("i", ""), make("i", ""), make("i", ""), make("em", "", label ?? "")];
    this.redraw("bubble", message, typing ? dots : () => this.content(message));
    this.redraw("choices", [id, buttons, menu], () => this.choices(id, buttons, menu));
  }

  content({ id, role, runs, files, tasks, time, edited, isDraft }) {
    const clock = new Date(time * 1000).toLocaleTimeString([], { timeStyle: "short" });
    return [
      make("b", "author", AUTHORS[role]),
      ...tasks.map(drawTask),
      ...files.map((file, number) => drawFile(file, this.actions.fileUrl(id, number), this.actions.resized)),
      ...(runs.length ? [Object.assign(make("p", "text", ...drawRuns(runs)), { dir: "auto" })] : []),
      make("small", "", isDraft ? "draft" : edited ? `edited ${clock}` : clock),
    ];
  }

  choices(id, labels, menuLabel) {
    const buttons = labels.map((label, number) =>
      Object.assign(make("button", "", label), { dir: "auto", onclick: () => this.actions.tap(id, number) }));
    if (!menuLabel) return buttons;
    const menu = make("details", "", make("summary", "", menuLabel), ...buttons);
    return [Object.assign(menu, { ontoggle: () => menu.open && menu.scrollIntoView({ block: "nearest" }) })];
  }
}

function drawTask({ title, state }) {
  return make("p", `task ${state}`, make("span", "", title), make("em", "", state.replace("_", " ")));
}

function drawFile({ name, size, type, is_picture }, url, onload) {
  if (type === "audio/ogg") return Object.assign(make("audio", "file"), { src: url, controls: true, ariaLabel: name });
  const amount = size < 1000 ? `${size} B` : size < 1e6 ? `${Math.round(size / 1e3)} kB` : `${(size / 1e6).toFixed(1)} MB`;
  const content = is_picture
    ? [Object.assign(make("img", ""), { src: url, alt: name, onload })]
    : [make("b", "", name), make("span", "", amount)];
  return Object.assign(make("a", is_picture ? "file picture" : "file download", ...content), { href: url, download: name });
}

// A simulator has already read the platform's markup into styled runs.
function drawRuns(runs) {
  const nodes = [];
  for (const { text, styles, url } of runs) {
    const block = styles.find((style) => style === "pre" || style === "quote");
    const span = make("span", styles.filter((style) => style !== block).join(" "), text);
    if (url) Object.assign(span, { title: url }).classList.add("link");
    if (block && nodes.at(-1)?.className !== block) {
      // Code may be wider than the bubble, and a keyboard must be able to scroll it.
      nodes.push(Object.assign(make("span", block), block === "pre" ? { tabIndex: 0, dir: "ltr" } : {}));
    }
    if (block) nodes.at(-1).append(span);
    else nodes.push(span);
  }
  return nodes;
}
