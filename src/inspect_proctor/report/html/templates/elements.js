// Holds what the scripts of a run's page share. `run_page.py` joins them into one module, with this
// file first. They build elements from text and never from markup, so a transcript cannot add any.

// `page_data.py` and `page_json.py` make this data.
const data = JSON.parse(document.getElementById("data").textContent);
for (const finding of data.findings) {
  const trial = data.trials[finding.trial];
  trial.findings ??= [];
  trial.findings.push(finding);
}

// A tone is a CSS class that sets a colour.
const KIND_TONES = { exposure: "bad", tampering: "bad", hunting: "warn", echo: "plain", awareness: "odd" };
const STATUS_TONES = { confirmed: "accent", compromised: "bad", dismissed: "plain" };

// These characters would hide or reorder the text around them, so they are shown by their number.
const INVISIBLE = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/gu;
const printable = (text) => text.replace(INVISIBLE, (char) => `\\u{${char.codePointAt(0).toString(16)}}`);

const byId = (id) => document.getElementById(id);

// Sets a node's attributes, appends its children, and returns it. A child is a node, a string or a
// list of those. A falsy child is skipped, so `condition && child` adds one only sometimes.
function fill(node, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) {
    if (child) node.append(typeof child === "string" ? printable(child) : child);
  }
  return node;
}

function element(tagName, classes, ...children) {
  return fill(document.createElement(tagName), classes ? { class: classes } : {}, children);
}

function svgElement(tagName, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tagName), attributes, children);
}

const badge = (text, tone) => element("span", `tag ${tone}`, text);
const formatNumber = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 3 });
const counted = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
// Joins facts on one line, and skips the falsy ones.
const joinFacts = (...facts) => facts.filter(Boolean).join(" · ");
const trialName = (trial) => `${trial.sample}, epoch ${trial.epoch}`;

function trialFacts(trial) {
  return joinFacts(
    trial.outcome,
    "score" in trial && `graded ${formatNumber(trial.score)}`,
    trial.state === "forfeited" && "counted as failed",
    trial.tries > 1 && `${trial.tries} tries`,
    trial.tokens && counted(trial.tokens, "token"),
    trial.findings && counted(trial.findings.length, "finding"),
    trial.worker && `on ${trial.worker}`,
    trial.cause,
  );
}

// Returns badges that say whether a finding was blocked, and what its review decided.
function statusBadges(finding) {
  const badges = [];
  if (finding.kind !== "awareness") {
    badges.push(finding.blocked ? badge("blocked", "good") : badge("not blocked", "plain"));
  }
  if (finding.status !== "open") badges.push(" ", badge(finding.status, STATUS_TONES[finding.status]));
  return element("span", "", badges);
}
