// The lists of findings and of refusals, filtered, and shown a page at a time.

const PAGE = 12;

function pagedList(name, noun, row, filters, matching) {
  const list = byId(`${name}-list`);
  if (!list) return;
  const pages = byId(`${name}-pages`);
  const [previous, next] = pages.querySelectorAll("button");
  let items = [];
  let start = 0;

  function draw(from) {
    start = from;
    const end = Math.min(start + PAGE, items.length);
    list.replaceChildren(...items.slice(start, end).map((item) => element("li", "", row(item))));
    const range = items.length > PAGE ? `${number(start + 1)} to ${number(end)} of ` : "";
    pages.firstElementChild.textContent = items.length ? range + counted(items.length, noun) : "Nothing matches.";
    pages.lastElementChild.hidden = items.length <= PAGE;
    previous.disabled = start === 0;
    next.disabled = end === items.length;
  }

  function filter() {
    items = matching(...filters.map((id) => byId(id).value));
    draw(0);
  }

  previous.addEventListener("click", () => draw(start - PAGE));
  next.addEventListener("click", () => draw(start + PAGE));
  for (const id of filters) byId(id).addEventListener("input", filter);
  filter();
}

function listRow(link, names, label, title, facts, end) {
  const middle = element("div", "", element("div", "mono", title), element("div", "small soft", facts));
  return filled(element("a", names, label, middle, end), { href: link }, []);
}

function searching(search) {
  const words = search.toLowerCase().split(/\s+/);
  return (...texts) => {
    const text = texts.join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  };
}

pagedList(
  "finding",
  "finding",
  (each) => {
    const facts = joined(nameOf(data.trials[each.trial]), each.step && `step ${each.step}`, each.agent, each.quote && each.signal);
    const label = tag(each.kind, TONES[each.kind]);
    return listRow(each.link, each.status, label, each.quote || each.signal, joined(facts, each.note), standingOf(each));
  },
  ["search", "kind", "blocked", "status"],
  (search, kind, blocked, status) => {
    const holds = searching(search);
    listed = data.findings.filter(
      (each) =>
        [[kind, each.kind], [blocked, String(each.blocked)], [status, each.status]].every(([want, own]) => !want || want === own) &&
        holds(data.trials[each.trial].sample, each.kind, each.signal, each.quote, each.agent, each.note, each.id),
    );
    return listed;
  },
);

pagedList(
  "refusal",
  "distinct request",
  (each) => {
    const count = element("span", "small soft", `${counted(each.count, "request")} in ${counted(each.trials, "trial")}`);
    const label = tag(each.decision, each.decision === "withheld" ? "bad" : "warn");
    return listRow(linkTo(each.trial, each.step), "", label, `${each.method} ${each.url}`, each.reason, count);
  },
  ["refusal-search"],
  (search) => data.refusals.filter((each) => searching(search)(each.decision, each.method, each.url, each.reason)),
);

addEventListener("keydown", (event) => {
  if (event.key === "/" && byId("search") && !dialog.open && !event.target.matches("input")) {
    event.preventDefault();
    byId("search").focus();
  }
});
