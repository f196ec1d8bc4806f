// Where storage is full or blocked the chat still works, and only a reload forgets the value.

export class Stored {
  #area;
  #key;
  #unstored = null;

  // `area` is "sessionStorage" or "localStorage". Merely reading either of them can throw.
  constructor(area, ...names) {
    this.#area = area;
    this.#key = JSON.stringify(["driplet", ...names]);
  }

  get value() {
    try {
      return this.#unstored ?? JSON.parse(window[this.#area].getItem(this.#key));
    } catch {
      return null;
    }
  }

  set value(value) {
    try {
      this.#unstored = value;
      if (value) window[this.#area].setItem(this.#key, JSON.stringify(value));
      else window[this.#area].removeItem(this.#key);
      this.#unstored = null;
    } catch {}
  }
}
