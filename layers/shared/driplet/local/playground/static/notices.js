// What the page tells its user: how faults fared, and what went wrong in their bot.
import { byId, make, setText } from "./dom.js";

const FAULTS = { "rate-limit": "The 429", outage: "The outage", crash: "The crash" };
const list = new Intl.ListFormat("en");
let told = "", faults = "", failures = [], drawnFailures = "";

function drawNotice() {
  setText(byId("notice"), [told, faults].filter(Boolean).join(" "));
}

export function tell(text) {
  told = text;
  drawNotice();
}

export function drawFaults(aimed, titleOf) {
  faults = aimed.map(({ name, outcomes }) => {
    const where = (outcome) => list.format(Object.keys(outcomes).filter((view) => outcomes[view] === outcome).map(titleOf));
    const [struck, waiting, missed] = ["struck", "waiting", "missed"].map(where);
    const parts = [
      struck && `struck ${struck}`,
      waiting && `is aimed at ${waiting}`,
      missed && `missed ${missed}, where the reply ended first`,
    ];
    return `${FAULTS[name]} ${parts.filter(Boolean).join("; it ")}.`;
  }).join(" ");
  drawNotice();
}

// The same error on several channels is shown once.
export function drawFailures(all, titleOf) {
  failures = all;
  const fresh = all.filter(({ id }) => id > (sessionStorage.dismissed ?? 0));
  const ids = fresh.map(({ id }) => id).join();
  if (ids === drawnFailures) return;
  drawnFailures = ids;
  const kinds = Map.groupBy(fresh, ({ summary, place }) => summary + place).values();
  byId("failures").hidden = !fresh.length;
  byId("failures").firstElementChild.replaceChildren(...[...kinds].map((same) => {
    const [{ summary, place, trace }] = same, views = new Set(same.map(({ view }) => titleOf(view)));
    const where = [place, `on ${list.format(views)}`].filter(Boolean).join(", ");
    const heading = [make("b", "", summary), make("span", "", where)];
    return trace ? make("details", "", make("summary", "", ...heading), make("pre", "", trace)) : make("p", "", ...heading);
  }));
}

export function dismissFailures() {
  sessionStorage.dismissed = Math.max(0, ...failures.map(({ id }) => id));
  byId("failures").hidden = true;
}
