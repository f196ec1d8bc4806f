// Builds a reply from the steps that the server has read out of its Markdown. A step is text, a
// list that opens an element, or null, which closes one.
import { button, make } from "./dom.js";
import { fileNode } from "./files.js";

const SIMPLE_ELEMENTS = "p strong em del code blockquote hr ul ol tr th td".split(" ");

// Each gives the node to add, then the node inside it that takes the content, if that is another.
const ELEMENTS = {
  ...Object.fromEntries(SIMPLE_ELEMENTS.map((tag) => [tag, () => [make(tag)]])),
  // The page's own outline has the higher levels.
  h: (level) => [make(`h${Math.min(6, level + 2)}`)],
  li: (value) => [make("li", value === undefined ? {} : { value })],
  tasks: () => [make("ul", { className: "tasks" })],
  code: () => [make("code", { dir: "ltr" })],
  a(href) {
    if (!/^(https?:\/\/|mailto:)/i.test(href)) return [make("span")];
    return [make("a", { href, title: href, target: "_blank", rel: "noopener noreferrer nofollow" })];
  },
  table() {
    const table = make("table");
    return [make("div", { className: "wide", tabIndex: 0 }, [table]), table];
  },
  pre(language, { labels }) {
    const code = make("code"), copy = button("copy", labels.copy, () => copyCode(code, copy, labels));
    const bar = make("div", { className: "bar" }, [make("span", {}, [language]), copy]);
    const pre = make("pre", { className: "wide", tabIndex: 0 }, [code]);
    return [make("div", { className: "code", dir: "ltr" }, [bar, pre]), code];
  },
  files: (files, page) => [make("div", {}, files.map((file) => fileNode(file, page)))],
  buttons(offered, { tap }) {
    const group = make("div", { className: "choices", role: "group" });
    for (const { id, label } of offered) {
      const choose = () => choice.ariaDisabled !== "true" && tap(id, label);
      const choice = Object.assign(button("quiet", label, choose), { value: id, dir: "auto" });
      group.append(choice);
    }
    return [group];
  },
  staff: (_, { labels }) =>
    [make("div", { className: "staff" }, [make("b", { dir: "auto" }, [labels.staff])])],
};

async function copyCode(code, copy, labels) {
  try {
    await navigator.clipboard.writeText(code.textContent);
    copy.textContent = labels.copied;
    setTimeout(() => (copy.textContent = labels.copy), 2000);
  } catch {
    // A page on plain http has no clipboard. Selected, the code can be copied by hand.
    getSelection().selectAllChildren(code);
  }
}

export class Drawing {
  #page;
  // For each step taken: the place where the next one goes, and how to take it back.
  #taken;

  // `page` has the labels, and the functions `tap` and `download`.
  constructor(node, page) {
    this.#page = page;
    this.#taken = [{ place: { node, holdsBlocks: true } }];
  }

  // Kept steps keep their nodes, so a long reply stays quick and a selection in it survives.
  change({ keep, add }) {
    while (this.#taken.length > keep + 1) this.#taken.pop().undo?.();
    for (const step of add) this.#taken.push(this.#take(step, this.#taken.at(-1).place));
  }

  #take(step, place) {
    if (step === null) return { place: place.outer };
    if (typeof step === "string") return { place, undo: addText(place.node, step) };
    const [name, data] = step;
    const [node, inner = node] = ELEMENTS[name]?.(data, this.#page) ?? [make("span")];
    // Only the outermost: a list looks for its direction in text that has none of its own.
    if (place.holdsBlocks && !["files", "buttons", "staff"].includes(name)) node.dir ||= "auto";
    place.node.append(node);
    const inside = { node: inner, outer: place, holdsBlocks: name === "staff" };
    return { place: inside, undo: () => node.remove() };
  }
}

// Into one node, because some browsers do not join Arabic letters across two.
function addText(parent, text) {
  const node = parent.lastChild instanceof Text ? parent.lastChild : parent.appendChild(new Text());
  const length = node.length;
  node.appendData(text);
  return () => (length ? node.deleteData(length, text.length) : node.remove());
}
