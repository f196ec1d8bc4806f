// The chat as a whole. It shows the conversation of whoever is signed in, and keeps it current.
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { make } from "./dom.js";
import { Identity } from "./identity.js";

// Looks for messages from elsewhere come less often, the longer nothing has happened.
const LOOK_MS = { least: 5000, most: 30000, shareOfQuiet: 1 / 6 };

export class Chat {
  onNews = () => {};
  #options;
  #identity;
  #conversation;
  #spoken = make("div", { className: "unseen", role: "status" });
  #listening = new AbortController();
  #checks = Promise.resolve();
  // Turns, and the composer for its draft, that were typed since the user was last checked. They
  // belong to whoever the next check finds.
  #unchecked = new Set();
  #hasStarted = false;
  #activeAt = 0;
  #nextLook;

  constructor(options) {
    this.#options = options;
    this.#identity = new Identity(options);
    this.composer = new Composer(options.labels, {
      onSend: (text) => this.send(text),
      onStop: () => this.stop(),
      onType: () => this.#keepDraft(),
    });
    this.node = make("div", { className: "chat" }, [this.composer.node, this.#spoken]);
    this.#open({ user: null, why: "signedOut" });
    this.#listen();
  }

  send(text) {
    const turn = this.#conversation.send({ text });
    this.#unchecked.add(turn);
    this.#hasStarted = true;
    return turn.settled;
  }

  stop() {
    this.#conversation.stop();
  }

  // Forgets what this browser holds, and starts again as whoever is signed in now.
  reset() {
    this.#identity.forgetGuest();
    this.#unchecked.clear();
    this.#conversation.log.remove(() => true).forEach((turn) => turn.abandon());
    this.#conversation.draft.value = null;
    this.#open({ user: null, why: "signedOut" });
    return this.look();
  }

  close() {
    this.#listening.abort();
    this.#conversation.close();
    clearTimeout(this.#nextLook);
  }

  // One check at a time, so that a slow answer about the last user cannot follow a newer one.
  identify({ mayBecomeGuest, refused } = {}) {
    const check = this.#checks.then(async () => {
      const typedBefore = [...this.#unchecked];
      try {
        // A guest whose token has run out is still the same person, and loses nothing typed.
        const isSamePerson = this.#identity.isGuest(refused);
        if (isSamePerson) this.#identity.forgetGuest();
        const who = await this.#identity.check({ mayBecomeGuest });
        if (this.#listening.signal.aborted) return;
        if (who.user === this.#conversation.who.user) this.#conversation.who = who;
        else this.#switchTo(who, isSamePerson);
      } finally {
        for (const typed of typedBefore) this.#unchecked.delete(typed);
      }
    });
    this.#checks = check.catch(() => {});
    return check;
  }

  changed() {
    this.composer.isBusy = this.#conversation.log.turns.some((turn) => turn.isBusy);
  }

  announce(turn) {
    this.#spoken.textContent = turn.spokenText;
    this.#activeAt = Date.now();
    this.#lookLater();
    if (!turn.isBlank) this.onNews();
  }

  giveBack(text) {
    this.composer.text = [this.composer.text, text].filter(Boolean).join("\n");
    this.#conversation.draft.value = this.composer.text;
  }

  #switchTo(who, isSamePerson) {
    const old = this.#conversation;
    const moves = (typed) => isSamePerson || !old.who.user || this.#unchecked.has(typed);
    const turns = old.log.remove((turn) => !turn.id && turn.state !== "ended" && moves(turn));
    // Whoever wrote one that has failed may have left, so it goes only if it is chosen.
    for (const turn of turns) turn.stopped ||= turn.state === "failed" && !isSamePerson;
    const draft = moves(this.composer) ? this.composer.text : "";
    if (draft) old.draft.value = null;
    this.#open(who, turns);
    if (draft) this.#conversation.draft.value = this.composer.text = draft;
    this.#conversation.catchUp();
  }

  #open(who, turns = []) {
    this.#conversation?.close();
    this.#conversation?.log.node.remove();
    this.#conversation = new Conversation(who, this.#options, this);
    for (const turn of turns) this.#conversation.adopt(turn).settled.then(() => turn.abandon());
    this.node.prepend(this.#conversation.log.node);
    this.composer.text = this.#conversation.draft.value ?? "";
    this.#spoken.textContent = "";
    this.#conversation.proceed();
  }

  #keepDraft() {
    const { draft } = this.#conversation, isNew = !draft.value && this.composer.text;
    draft.value = this.composer.text;
    if (!isNew) return;
    this.#unchecked.add(this.composer);
    this.identify().catch(() => {});
  }

  #listen() {
    const { signal } = this.#listening;
    const comeBack = () => {
      this.#activeAt = Date.now();
      this.look();
    };
    document.addEventListener("visibilitychange", comeBack, { signal });
    window.addEventListener("focus", comeBack, { signal });
    const reconnect = () => {
      if (this.#conversation.who.user) this.#conversation.retry();
      comeBack();
    };
    window.addEventListener("online", reconnect, { signal });
    window.addEventListener("offline", () => this.#conversation.dropConnections(), { signal });
    this.node.addEventListener("focusin", (event) => this.node.contains(event.relatedTarget) || comeBack());
    // Until it is first shown it makes no request, so a page view alone costs nothing.
    let wasShown = false;
    const size = new ResizeObserver(() => {
      const isShown = this.node.clientHeight > 0;
      this.#hasStarted ||= isShown;
      if (isShown && !wasShown) comeBack();
      wasShown = isShown;
    });
    size.observe(this.node);
    signal.addEventListener("abort", () => size.disconnect());
  }

  // At who is signed in, and at what is new in their conversation.
  async look() {
    if (!this.#hasStarted || document.hidden || this.#listening.signal.aborted) return;
    const conversation = this.#conversation;
    try {
      await this.identify();
      if (!conversation.isClosed) await conversation.catchUp();
    } catch {} // The site is out of reach, and the next look tries again.
    this.#lookLater();
  }

  #lookLater() {
    const { least, most, shareOfQuiet } = LOOK_MS, quiet = Date.now() - this.#activeAt;
    clearTimeout(this.#nextLook);
    this.#nextLook = setTimeout(() => this.look(), Math.min(most, Math.max(least, quiet * shareOfQuiet)));
  }
}
