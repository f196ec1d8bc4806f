// The box to type in, with its two buttons.
import { button, make } from "./dom.js";

export class Composer {
  #input;
  #stop;

  constructor(labels, { onSend, onStop, onType }) {
    const hints = { placeholder: labels.message, ariaLabel: labels.message, enterKeyHint: "send" };
    this.#input = make("textarea", { rows: 1, dir: "auto", ...hints });
    this.#stop = Object.assign(button("quiet", labels.stop, onStop), { hidden: true });
    this.node = make("form", {}, [this.#input, this.#stop, make("button", {}, [labels.send])]);
    this.#input.oninput = onType;
    this.node.onsubmit = (event) => {
      event.preventDefault();
      const { text } = this;
      this.text = "";
      onType();
      if (text.trim()) onSend(text);
    };
    this.#input.onkeydown = (event) => {
      // While composing, these keys belong to the input method. Safari tells only by the code.
      if (event.isComposing || event.keyCode === 229) return;
      if (event.key === "Enter" && !event.shiftKey) this.node.onsubmit(event);
      if (event.key === "Escape" && !this.#stop.hidden) {
        event.preventDefault();
        onStop();
      }
    };
  }

  get text() {
    return this.#input.value;
  }

  set text(value) {
    if (value !== this.text) this.#input.value = value;
  }

  set isBusy(value) {
    if (!value && this.#stop.matches(":focus")) this.focus();
    this.#stop.hidden = !value;
  }

  focus() {
    this.#input.focus();
  }
}
