// One message and its reply, and how they look in each state:
//
//   unsent → sending → waiting → ended
//      ↑        ↓
//      └──── failed
import { button, make } from "./dom.js";
import { Drawing } from "./drawing.js";

export class Turn {
  // The server's name for the reply, once it has the message.
  id = null;
  state = "unsent";
  stopped = false;
  reconnecting = false;
  problem = "";
  // The server's last word on it has been drawn.
  isFinal = false;
  // Aborts the request that is open for it, if there is one.
  connection = null;
  #page;
  #nodes;
  #drawing;
  #settle;

  // A turn that the bot started has no `text`. For a tap, `button` is the id and `text` the label.
  constructor({ messageId, text = "", button: tapped }, page) {
    Object.assign(this, { messageId, text, button: tapped });
    this.#page = page;
    this.settled = new Promise((settle) => (this.#settle = settle));
    const speaker = (name) => make("span", { className: "unseen" }, [name]);
    this.#nodes = {
      you: speaker(page.labels.you),
      asked: make("div", { className: "asked", dir: "auto" }),
      bot: speaker(page.labels.bot),
      reply: make("div", { className: "reply" }),
      note: make("p", { className: "note", dir: "auto" }),
      problem: make("p", { className: "problem", dir: "auto" }),
      retry: button("quiet retry", page.labels.retry, () => page.retry(this)),
    };
    this.#drawing = new Drawing(this.#nodes.reply, page);
    this.node = make("div", { className: "turn" }, Object.values(this.#nodes));
    this.update({});
  }

  get isBusy() {
    return !this.stopped && !["failed", "ended"].includes(this.state);
  }

  get isBlank() {
    return !this.#nodes.reply.firstChild;
  }

  get spokenText() {
    const { reply, note, problem } = this.#nodes;
    return [reply, note, problem].map((node) => node.innerText).join(" ").trim();
  }

  draw(change) {
    this.#drawing.change(change);
  }

  update(changes) {
    Object.assign(this, changes);
    const { you, asked, bot, reply, note, problem, retry } = this.#nodes, { labels } = this.#page;
    const reconnecting = this.reconnecting && this.isBusy;
    if (asked.textContent !== this.text) asked.textContent = this.text;
    you.hidden = asked.hidden = !this.text;
    bot.hidden = this.isBlank;
    reply.ariaBusy = this.isBusy && !reconnecting;
    const marksStop = this.stopped && this.state !== "failed";
    note.textContent = marksStop ? labels.stopped : reconnecting ? labels.reconnecting : "";
    problem.textContent = this.problem;
    retry.hidden = this.state !== "failed";
    if (["failed", "ended"].includes(this.state)) this.#settle();
  }

  abandon() {
    this.connection?.abort();
    this.#settle();
  }
}
