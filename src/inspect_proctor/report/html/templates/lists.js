// Draws the lists of findings and of refused requests, filtered, and a page at a time.

const ROWS_PER_PAGE = 12;

// Keeps one list up to date. `findItems` is given the values of the inputs in `filterIds`.
function setUpList({ name, noun, makeRow, filterIds, findItems }) {
  const list = byId(`${name}-list`);
  if (!list) return;
  const pager = byId(`${name}-pages`);
  const [previous, next] = pager.querySelectorAll("button");
  let items = [];
  let start = 0;

  function describePage(end) {
    if (!items.length) return "Nothing matches.";
    const total = counted(items.length, noun);
    if (items.length <= ROWS_PER_PAGE) return total;
    return `${formatNumber(start + 1)} to ${formatNumber(end)} of ${total}`;
  }

  function showPage(firstIndex) {
    start = firstIndex;
    const end = Math.min(start + ROWS_PER_PAGE, items.length);
    list.replaceChildren(...items.slice(start, end).map((item) => element("li", "", makeRow(item))));
    pager.firstElementChild.textContent = describePage(end);
    pager.lastElementChild.hidden = items.length <= ROWS_PER_PAGE;
    previous.disabled = start === 0;
    next.disabled = end === items.length;
  }

  function applyFilters() {
    items = findItems(...filterIds.map((id) => byId(id).value));
    showPage(0);
  }

  previous.addEventListener("click", () => showPage(start - ROWS_PER_PAGE));
  next.addEventListener("click", () => showPage(start + ROWS_PER_PAGE));
  for (const id of filterIds) byId(id).addEventListener("input", applyFilters);
  applyFilters();
}

function listRow({ link, classes, left, title, facts, right }) {
  const middle = element("div", "", element("div", "mono", title), element("div", "small soft", facts));
  return fill(element("a", classes, left, middle, right), { href: link });
}

// Returns a function that tells whether some texts hold every word of the search, in any case.
function matcherFor(search) {
  const words = search.toLowerCase().split(/\s+/);
  return (...texts) => {
    const text = texts.join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  };
}

function findingRow(finding) {
  return listRow({
    link: finding.link,
    classes: finding.status,
    left: badge(finding.kind, KIND_TONES[finding.kind]),
    // A public report has no quotes, so the signal is the title there.
    title: finding.quote || finding.signal,
    facts: joinFacts(
      trialName(data.trials[finding.trial]),
      finding.step && `step ${finding.step}`,
      finding.agent,
      finding.quote && finding.signal,
      finding.note,
    ),
    right: statusBadges(finding),
  });
}

function filterFindings(search, kind, blocked, status) {
  const matchesSearch = matcherFor(search);
  listedFindings = data.findings.filter((finding) => {
    if (kind && kind !== finding.kind) return false;
    if (blocked && blocked !== String(finding.blocked)) return false;
    if (status && status !== finding.status) return false;
    const { sample } = data.trials[finding.trial];
    return matchesSearch(sample, finding.kind, finding.signal, finding.quote, finding.agent, finding.note, finding.id);
  });
  return listedFindings;
}

function refusalRow(refusal) {
  return listRow({
    link: trialLink(refusal.trial, refusal.step),
    left: badge(refusal.decision, refusal.decision === "withheld" ? "bad" : "warn"),
    title: `${refusal.method} ${refusal.url}`,
    facts: refusal.reason,
    right: element("span", "small soft", `${counted(refusal.count, "request")} in ${counted(refusal.trials, "trial")}`),
  });
}

function filterRefusals(search) {
  const matchesSearch = matcherFor(search);
  return data.refusals.filter(({ decision, method, url, reason }) => matchesSearch(decision, method, url, reason));
}

setUpList({
  name: "finding",
  noun: "finding",
  makeRow: findingRow,
  filterIds: ["search", "kind", "blocked", "status"],
  findItems: filterFindings,
});
setUpList({
  name: "refusal",
  noun: "distinct request",
  makeRow: refusalRow,
  filterIds: ["refusal-search"],
  findItems: filterRefusals,
});

addEventListener("keydown", (event) => {
  if (event.key === "/" && byId("search") && !dialog.open && !event.target.matches("input")) {
    event.preventDefault();
    byId("search").focus();
  }
});
