// Who is at the keyboard. The site is asked every time, since it can change users at any moment.
import { SILENCE_MS, fetchPieces, jsonOf } from "./server.js";
import { Stored } from "./storage.js";

// `user` is null in both. `why` names the label that explains it.
const SIGNED_OUT = { user: null, why: "signedOut" };
const UNVERIFIED = { user: null, why: "unverified" };
// As Chromium, Firefox and Safari word it.
const FETCH_FAILED = /^(Failed to fetch|NetworkError|Load failed)/;

export class Identity {
  #options;
  #guest;

  constructor(options) {
    this.#options = options;
    this.#guest = new Stored("localStorage", options.url, "guest");
  }

  // Gives { user, token }. Throws if the site is out of reach, which says nothing about the user.
  async check({ mayBecomeGuest }) {
    let timer;
    const timeout = new Promise((_, fail) => {
      timer = setTimeout(fail, SILENCE_MS, new DOMException("", "TimeoutError"));
    });
    const who = await Promise.race([this.#askSite(), timeout]).finally(() => clearTimeout(timer));
    // The next person to sign out on this computer must not find the guest's chat.
    if (who.user) this.forgetGuest();
    if (who !== SIGNED_OUT || !this.#options.guests) return who;
    if (!this.#currentGuest() && mayBecomeGuest) {
      const { token } = await jsonOf(fetchPieces(`${this.#options.url}/chat/guest`, { method: "POST" }));
      this.#guest.value = token;
    }
    return this.#currentGuest() ?? SIGNED_OUT;
  }

  isGuest(token) {
    return token === this.#guest.value;
  }

  forgetGuest() {
    this.#guest.value = null;
  }

  #currentGuest() {
    return holderOf(this.#guest.value);
  }

  async #askSite() {
    let answer;
    try {
      answer = await this.#options.getToken();
    } catch (error) {
      // The site's own error may mean anything, and is a TypeError too if its user is null.
      if (error instanceof TypeError && FETCH_FAILED.test(error.message)) throw error;
      return UNVERIFIED;
    }
    if (answer instanceof Response) {
      if (answer.status >= 500 || answer.status === 429) throw new Error("the site is down");
      return (answer.ok && holderOf(await answer.text())) || SIGNED_OUT;
    }
    // Text without its status may be a login page, or just as well a gateway's error page.
    return answer ? (holderOf(answer) ?? UNVERIFIED) : SIGNED_OUT;
  }
}

function holderOf(text) {
  try {
    const [token, claims] = /^[\w-]+\.([\w-]+)\.[\w-]+$/.exec(text.trim());
    const { sub } = JSON.parse(atob(claims.replaceAll("-", "+").replaceAll("_", "/")));
    return sub ? { user: sub, token } : null;
  } catch {
    return null;
  }
}
