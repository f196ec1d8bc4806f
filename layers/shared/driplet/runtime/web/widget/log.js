// The scrolling list of turns. It stays at the newest unless the reader has scrolled up.
import { button, make } from "./dom.js";

export class Log {
  turns = [];
  #content;
  #list = make("div");
  #top;
  #follows = true;

  constructor({ labels, greeting }, showEarlier) {
    this.#top = {
      earlier: button("quiet earlier", labels.earlier, showEarlier),
      greeting: make("p", { className: "greeting", dir: "auto" }, [greeting ?? ""]),
      loading: make("p", { className: "note", dir: "auto", hidden: true }, [labels.reconnecting]),
    };
    this.#content = make("div", { className: "turns" }, [...Object.values(this.#top), this.#list]);
    // It is not live, or a screen reader would speak every token.
    const reading = { role: "log", ariaLive: "off", ariaLabel: labels.log, tabIndex: 0 };
    this.node = make("div", { className: "log", ...reading }, [this.#content]);
    this.hasEarlier = false;
    this.#followGrowth();
  }

  set hasEarlier(value) {
    this.#top.earlier.hidden = !value;
    this.#top.greeting.hidden = value;
  }

  set cannotLoad(value) {
    this.#top.loading.hidden = !value;
  }

  add(turn, at = this.turns.length) {
    this.#list.insertBefore(turn.node, this.turns[at]?.node ?? null);
    this.turns.splice(at, 0, turn);
    return turn;
  }

  remove(unwanted) {
    const removed = this.turns.filter(unwanted);
    this.turns = this.turns.filter((turn) => !removed.includes(turn));
    for (const turn of removed) turn.node.remove();
    return removed;
  }

  // What is on the screen stays there while `change` adds turns above it.
  keepingPlace(change) {
    const fromEnd = this.node.scrollHeight - this.node.scrollTop;
    change();
    this.node.scrollTop = this.node.scrollHeight - fromEnd;
  }

  showNewest() {
    this.#follows = true;
    this.node.scrollTop = this.node.scrollHeight;
  }

  // A group of buttons is used up once a turn has tapped one of them.
  markUsedButtons() {
    const tapped = new Set(this.turns.map((turn) => turn.button));
    for (const { children } of this.node.querySelectorAll(".choices")) {
      const chosen = [...children].find((choice) => tapped.has(choice.value));
      // Another tab's tap comes without its label.
      const unnamed = chosen && this.turns.find((turn) => turn.button === chosen.value && !turn.text);
      unnamed?.update({ text: chosen.textContent });
      for (const choice of children) {
        choice.ariaDisabled = Boolean(chosen);
        choice.classList.toggle("chosen", choice === chosen);
      }
    }
  }

  #followGrowth() {
    const { node } = this;
    let lastTop = 0;
    node.onscroll = () => {
      if (!node.clientHeight) return;
      const atEnd = node.scrollHeight - node.scrollTop - node.clientHeight < 30;
      // More text may have come since the log scrolled itself, so only moving up counts as leaving.
      this.#follows = atEnd || (this.#follows && node.scrollTop >= lastTop);
      lastTop = node.scrollTop;
    };
    const sizes = new ResizeObserver(() => {
      if (!node.clientHeight) lastTop = 0;
      if (this.#follows || !node.clientHeight) this.showNewest();
    });
    sizes.observe(node);
    sizes.observe(this.#content);
  }
}
