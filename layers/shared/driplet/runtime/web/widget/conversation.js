// One user's conversation. It holds only that user's token, and is closed when the user changes.
//
// Messages are posted one at a time, which keeps their order, and only the oldest reply is read.
// So any number of them can wait without using up the browser's connections or Lambda's time.
import { History } from "./history.js";
import { Log } from "./log.js";
import { Refusal, blobOf, fetchPieces, framesOf, jsonOf } from "./server.js";
import { Stored } from "./storage.js";
import { Turn } from "./turn.js";

const POST_TRIES = 3;
const LONGEST_PAUSE_MS = 8000;

export class Conversation {
  // As `Identity` last gave it.
  who;
  #options;
  #chat;
  #page;
  #history;
  #unsent;
  #closing = new AbortController();
  #isPosting = false;
  #isFollowing = false;
  #wake = () => {};

  constructor(who, options, chat) {
    this.who = who;
    this.#options = options;
    this.#chat = chat;
    this.#page = {
      labels: options.labels,
      tap: (button, text) => this.send({ button, text }),
      retry: (turn) => this.retry(turn),
      download: (path, type) => this.#download(path, type),
    };
    const names = [options.url, options.conversation, who.user];
    this.draft = new Stored("sessionStorage", ...names, "draft");
    this.#unsent = new Stored("sessionStorage", ...names, "unsent");
    this.log = new Log(options, () => this.#showEarlier());
    const newTurn = (message) => new Turn(message, this.#page);
    this.#history = new History(this.log, (cursor) => this.#fetchHistory(cursor), newTurn);
    // One whose writer was never known goes only if it is chosen, since the user may be another now.
    for (const message of this.#unsent.value ?? []) this.adopt({ ...message, stopped: message.stopped || !who.user });
  }

  get isClosed() {
    return this.#closing.signal.aborted;
  }

  send({ text, button }) {
    const random = crypto.getRandomValues(new Uint32Array(4));
    const turn = this.adopt({ messageId: random.join("-"), text, button });
    this.log.showNewest();
    this.retry();
    return turn;
  }

  adopt({ messageId, text, button, stopped }) {
    const turn = this.log.add(new Turn({ messageId, text, button }, this.#page));
    if (stopped) turn.update({ stopped, state: "failed", problem: this.#options.labels.notSent });
    return turn;
  }

  // Every failed message, so that none is overtaken. One that was stopped goes only if it is chosen.
  retry(chosen) {
    if (chosen?.stopped) {
      this.log.remove((turn) => turn === chosen);
      this.log.add(chosen).stopped = false;
    }
    for (const turn of this.#turnsIn("failed")) {
      if (!turn.stopped) turn.update({ state: "unsent", problem: "", reconnecting: false });
    }
    this.#wake();
    this.proceed();
  }

  stop() {
    for (const turn of this.log.turns.filter((each) => each.isBusy).reverse()) {
      turn.update({ stopped: true });
      if (turn.state === "unsent") turn.update({ state: "failed", problem: this.#options.labels.notSent });
      if (turn.id) this.#requestStop(turn);
    }
    this.proceed();
  }

  // The browser knows of a lost network long before a silent stream shows it.
  dropConnections() {
    for (const turn of this.log.turns) turn.connection?.abort();
  }

  async catchUp() {
    if (!this.who.user) return;
    try {
      for (const turn of await this.#history.catchUp()) this.#announce(turn);
    } catch {} // The next look tries again.
    this.log.cannotLoad = !this.#history.isLoaded;
    this.proceed();
  }

  // Called after every change: stores what a reload must not lose, and starts whatever is next.
  proceed() {
    if (this.isClosed) return;
    this.#storeUnsent();
    this.log.markUsedButtons();
    this.#chat.changed();
    if (!this.#isPosting && this.#turnsIn("unsent").length) this.#postAll();
    if (!this.#isFollowing) this.#followAll();
  }

  close() {
    this.#storeUnsent();
    this.#closing.abort();
    this.#wake();
    for (const turn of this.log.turns) turn.abandon();
  }

  #turnsIn(...states) {
    return this.isClosed ? [] : this.log.turns.filter((turn) => states.includes(turn.state));
  }

  #storeUnsent() {
    const turns = this.#turnsIn("unsent", "sending", "failed");
    const messages = turns.map(({ messageId, text, button, stopped }) => ({ messageId, text, button, stopped }));
    this.#unsent.value = messages.length ? messages : null;
  }

  async #postAll() {
    this.#isPosting = true;
    for (let turn, failures = 0; ([turn] = this.#turnsIn("unsent")), turn; ) {
      try {
        await this.#post(turn);
        failures = 0;
      } catch (error) {
        const isFinal = error instanceof Refusal || error.name === "TimeoutError" || turn.stopped;
        if (turn.id || this.isClosed) continue;
        if (isFinal || ++failures % POST_TRIES === 0) this.#fail(turn, error);
        else {
          turn.update({ state: "unsent", reconnecting: true });
          await new Promise((wake) => setTimeout(wake, 1000));
        }
      }
      this.proceed();
    }
    this.#isPosting = false;
  }

  // Returns once the server has the message. Its id makes it safe to post again.
  async #post(turn) {
    await this.#chat.identify({ mayBecomeGuest: true });
    if (this.isClosed || turn.state !== "unsent") return;
    if (!this.who.user) throw new Refusal(this.#options.labels[this.who.why], this.who.why);
    turn.update({ state: "sending" });
    const content = turn.button ? { button: turn.button } : { text: turn.text };
    const body = { ...content, id: turn.messageId, conversation: this.#options.conversation, wait: false };
    await new Promise((started, failed) => {
      const reading = this.#read(turn, "/chat?draw=1", { method: "POST", body }, started);
      reading.then(() => failed(new Error("the stream was empty")), failed).then(() => this.proceed());
    });
  }

  #fail(turn, error) {
    const isRefusal = error instanceof Refusal;
    if (isRefusal && error.status !== "unverified") {
      if (!turn.button) this.#chat.giveBack(turn.text);
      turn.update({ state: "ended", problem: error.message, button: null, stopped: false });
    } else {
      const problem = isRefusal ? error.message : this.#options.labels.offline;
      for (const each of [turn, ...this.#turnsIn("unsent")]) each.update({ state: "failed", problem });
    }
    this.#announce(turn);
  }

  // A broken connection is joined again for as long as it takes.
  async #followAll() {
    this.#isFollowing = true;
    for (let turn, failures = 0; ([turn] = this.#turnsIn("waiting")), turn && !turn.connection; ) {
      let last;
      try {
        // Firefox's cache holds this back while another tab, or the page before a reload, has it open.
        await this.#read(turn, `/chat/${turn.id}/events?draw=1`, { cache: "no-store" }, ({ type }) => {
          if ((last = type) === "token") failures = 0;
        });
      } catch (error) {
        if (error instanceof Refusal && turn.state === "waiting") {
          const problem = error.status === 404 ? this.#options.labels.gone : error.message;
          turn.update({ state: "ended", problem });
        }
      }
      this.proceed();
      if (turn.state !== "waiting" || this.isClosed) continue;
      turn.update({ reconnecting: last !== "queued" });
      await new Promise((wake) => {
        this.#wake = wake;
        setTimeout(wake, Math.min(LONGEST_PAUSE_MS, 500 * 2 ** failures++));
      });
    }
    this.#isFollowing = false;
  }

  async #read(turn, path, request, onFrame) {
    const { signal } = (turn.connection = new AbortController());
    try {
      for await (const frame of framesOf(this.#request(path, { ...request, signal }))) {
        if (signal.aborted) return;
        this.#apply(turn, frame);
        onFrame(frame);
        // The site's own error must not pass for a broken connection.
        queueMicrotask(() => this.#options.onFrame?.(frame));
      }
    } finally {
      turn.connection = null;
    }
  }

  #apply(turn, frame) {
    if (frame.draw) turn.draw(frame.draw);
    if (frame.type === "token") return turn.update({});
    if (frame.type === "start") {
      turn.update({ id: frame.id, state: "waiting", reconnecting: false });
      if (turn.stopped) this.#requestStop(turn);
    } else if (frame.type === "done") {
      if (frame.erased) this.#history.erase();
      turn.update({ state: "ended", isFinal: true, stopped: Boolean(frame.stopped) });
    } else if (frame.type === "error") turn.update({ state: "ended", problem: frame.message });
    if (turn.state === "ended") this.#announce(turn);
    this.proceed();
  }

  async #requestStop(turn) {
    while (turn.state === "waiting" && !this.isClosed) {
      try {
        return await jsonOf(this.#request(`/chat/${turn.id}/stop`, { method: "POST" }));
      } catch (error) {
        if (error instanceof Refusal) return;
        await new Promise((wake) => setTimeout(wake, 2000));
      }
    }
  }

  #announce(turn) {
    if (!this.isClosed) this.#chat.announce(turn);
  }

  #fetchHistory(cursor) {
    const query = new URLSearchParams({ conversation: this.#options.conversation, draw: 1, ...cursor });
    return jsonOf(this.#request(`/chat/history?${query}`));
  }

  // If it fails, the button stays, to be pressed again.
  #showEarlier() {
    this.#history.showEarlier().then(() => this.proceed(), () => {});
  }

  async #download(path, type) {
    const address = URL.createObjectURL(await blobOf(this.#request(path), type));
    this.#closing.signal.addEventListener("abort", () => URL.revokeObjectURL(address));
    return address;
  }

  async *#request(path, request = {}, mayRenew = true) {
    const signal = AbortSignal.any([this.#closing.signal, request.signal].filter(Boolean));
    const { token } = this.who;
    try {
      yield* fetchPieces(this.#options.url + path, { ...request, token, signal });
    } catch (error) {
      if (error.status !== 401) throw error;
      if (!mayRenew) throw new Refusal(this.#options.labels.signedOut, 401);
      await this.#chat.identify({ refused: token });
      yield* this.#request(path, request, false);
    }
  }
}
