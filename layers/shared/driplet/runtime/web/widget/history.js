// Brings the log in line with what the server remembers, which other tabs and the bot add to.

export class History {
  isLoaded = false;
  #log;
  #fetchPage;
  #newTurn;
  // The server's cursors, for older turns and for newer ones.
  #before = null;
  #after = null;
  // Grows with each erasure, so that a page which was on its way cannot bring the turns back.
  #erasures = 0;

  constructor(log, fetchPage, newTurn) {
    this.#log = log;
    this.#fetchPage = fetchPage;
    this.#newTurn = newTurn;
  }

  // Returns the finished turns that this tab had not seen, apart from those of the first page.
  async catchUp() {
    const after = this.#after, erasures = this.#erasures;
    const page = await this.#fetchPage(after ? { after } : {});
    if (after !== this.#after || erasures !== this.#erasures) return [];
    if (!page.continues) {
      if (after) this.erase();
      this.#setBefore(page.before);
    }
    this.#after = page.after;
    const news = this.#merge(page.messages, this.#afterLast((turn) => turn.state === "ended"));
    page.waiting.forEach((waiting) => this.#expect(waiting));
    const wasLoaded = this.isLoaded;
    this.isLoaded = true;
    return wasLoaded ? news : [];
  }

  async showEarlier() {
    const before = this.#before, page = await this.#fetchPage({ before });
    if (before !== this.#before) return;
    this.#log.keepingPlace(() => {
      this.#merge(page.messages, 0);
      this.#setBefore(page.before);
    });
  }

  erase() {
    this.#erasures++;
    this.#after = null;
    this.#setBefore(null);
    this.#log.remove((turn) => turn.state === "ended");
  }

  #setBefore(cursor) {
    this.#before = cursor;
    this.#log.hasEarlier = Boolean(cursor);
  }

  // From the newest back, so that each new turn goes above the one that followed it.
  #merge(messages, at) {
    const news = [];
    for (const id of new Set(messages.map((message) => message.id).reverse())) {
      const own = messages.filter((message) => message.id === id);
      const asked = own.find((message) => message.role === "user") ?? { id };
      const turn = this.#find(asked) ?? this.#log.add(this.#turnFor(asked), at);
      at = this.#log.turns.indexOf(turn);
      const steps = own.flatMap(({ role, draw = [] }) => (role === "staff" ? [["staff"], ...draw, null] : draw));
      const stopped = own.some((message) => message.stopped);
      // A reply that is being read ends by itself.
      const isLive = turn.connection && !turn.reconnecting;
      if (isLive || (turn.isFinal && !turn.isBlank)) continue;
      turn.connection?.abort();
      turn.draw({ keep: 0, add: steps });
      turn.update({ id, text: asked.content ?? "", state: "ended", isFinal: true, problem: "", stopped });
      if (!turn.isBlank) news.unshift(turn);
    }
    return news;
  }

  #expect(waiting) {
    const at = this.#afterLast((turn) => turn.id);
    const turn = this.#find(waiting) ?? this.#log.add(this.#turnFor(waiting), at);
    if (!turn.isFinal && !turn.connection) turn.update({ id: waiting.id, state: "waiting", problem: "" });
  }

  #find({ id, messageId }) {
    return this.#log.turns.find((turn) => turn.id === id || (messageId && turn.messageId === messageId));
  }

  #turnFor({ messageId, content, button }) {
    return this.#newTurn({ messageId, text: content, button });
  }

  #afterLast(matches) {
    return this.#log.turns.findLastIndex(matches) + 1;
  }
}
