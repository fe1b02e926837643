// What the page's scripts share. They build elements from text, and never from markup.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const TONES = { exposure: "bad", tampering: "bad", hunting: "warn", echo: "plain", awareness: "odd" };

data.findings.forEach((finding) => (data.trials[finding.trial].findings ??= []).push(finding));

// Characters that would hide or reorder the text around them are shown by their number.
const UNSEEN = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/gu;
const visible = (text) => text.replace(UNSEEN, (char) => `\\u{${char.codePointAt(0).toString(16)}}`);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) {
    if (child) node.append(typeof child === "string" ? visible(child) : child);
  }
  return node;
}

const element = (tag, names, ...children) =>
  filled(document.createElement(tag), names ? { class: names } : {}, children);
const shape = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const number = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 3 });
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const joined = (...pieces) => pieces.filter(Boolean).join(" · ");
const tag = (text, tone) => element("span", `tag ${tone}`, text);
const nameOf = (trial) => `${trial.sample}, epoch ${trial.epoch}`;

const factsOf = (trial) =>
  joined(
    trial.outcome,
    "score" in trial && `graded ${number(trial.score)}`,
    trial.state === "forfeited" && "counted as failed",
    trial.tries > 1 && `${trial.tries} tries`,
    trial.tokens && counted(trial.tokens, "token"),
    trial.findings && counted(trial.findings.length, "finding"),
    trial.worker && `on ${trial.worker}`,
    trial.cause,
  );

function standingOf(finding) {
  const tones = { confirmed: "accent", compromised: "bad", dismissed: "plain" };
  const blocked = finding.blocked ? tag("blocked", "good") : tag("not blocked", "plain");
  const reviewed = finding.status !== "open" && [" ", tag(finding.status, tones[finding.status])];
  return element("span", "", finding.kind !== "awareness" && blocked, reviewed);
}
