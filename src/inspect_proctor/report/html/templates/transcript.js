// Builds what the dialog of one trial shows: its steps, its findings and its timeline.

const PART_LABELS = { system: "System", user: "Prompt", reasoning: "Reasoning", speech: "Says", result: "Result" };

function shellQuote(word) {
  if (/^[\w./@+=:,-]+$/.test(word)) return word;
  return `'${word.replaceAll("'", "'\\''")}'`;
}

// Returns the box that describes a finding. It sits in its step, or else `above` the transcript.
// `tryIndex` says which of the trial's transcripts is open.
function findingCard(finding, { above = false, tryIndex } = {}) {
  let where = "";
  if (above) where = finding.step ? `step ${finding.step}` : "not tied to a step";
  const title = element("span", "", badge(finding.kind, ""), " ", joinFacts(finding.signal, where, finding.agent));
  const rows = [element("div", "line", title, statusBadges(finding))];
  // A quote that is highlighted in its step is not repeated.
  if (finding.quote && (above || !finding.mark)) rows.push(element("pre", "", finding.quote));
  if (above && finding.step && (finding.transcript ?? tryIndex) !== tryIndex) {
    rows.push(fill(element("a", "", "Open the try that it was made in"), { href: finding.link }));
  }
  if (finding.note) rows.push(element("p", "", `${finding.reviewer || "Review"}: ${finding.note}`));
  if (finding.caught) {
    const summary = finding.blocked ? "What was withheld from the agent" : "What the agent was given";
    rows.push(element("details", "", element("summary", "soft", summary), element("pre", "quote", finding.caught)));
  }
  if (finding.id) {
    const command = `proctor review ${shellQuote(data.run)} --finding ${finding.id}`;
    rows.push(element("p", "soft", element("code", "", command)));
  }
  return element("div", `finding ${KIND_TONES[finding.kind]}`, rows);
}

// Returns a block for each step of a transcript, and a note for each gap between them.
function stepBlocks(transcript, findings) {
  const nodes = [];
  const blockOfStep = new Map();
  let block = null;
  for (const passage of transcript.passages) {
    if (passage.kind === "gap") {
      nodes.push(element("p", "gap", passage.text));
      block = null;
      continue;
    }
    const step = passage.step ?? 0;
    const stepFindings = findings.filter((finding) => finding.step === step);
    if (block?.dataset.step !== String(step)) {
      // A sub-agent's steps come between a call and its result, so a step may have two blocks.
      block = newStepBlock(step, passage.agent, stepFindings, blockOfStep.has(step));
      blockOfStep.set(step, block);
      nodes.push(block);
    }
    block.append(passageRow(passage, stepFindings));
  }
  for (const [step, decision, target, reason] of transcript.requests) {
    blockOfStep.get(step)?.append(requestRow(decision, target, reason));
  }
  const shown = transcript.requests.length;
  if (transcript.asked > shown) {
    nodes.push(element("p", "gap", `Of ${counted(transcript.asked, "request")}, at most ${shown} are shown.`));
  }
  return nodes;
}

function newStepBlock(step, agent, findings, isContinued) {
  let title = step ? `Step ${step}` : "Task";
  if (step && isContinued) title += ", continued";
  const block = element("div", findings.length ? "step marked" : "step", element("h3", "", joinFacts(title, agent)));
  const cards = isContinued ? [] : findings.map((finding) => findingCard(finding));
  return fill(block, { "data-step": step, tabindex: -1 }, cards);
}

function passageRow({ kind, text, tool, failed }, findings) {
  const label = failed ? "Error" : (PART_LABELS[kind] ?? tool ?? "Call");
  const placeholder = kind === "reasoning" ? "(hidden by the provider)" : "(empty)";
  const quotes = findings.map((finding) => finding.mark).filter(Boolean);
  const body = element("pre", "", highlight(text || placeholder, quotes));
  return element("div", `part ${kind}`, element("span", "", label), body);
}

function requestRow(decision, target, reason) {
  const isAllowed = decision === "allowed";
  const text = isAllowed ? ` ${target}` : ` ${target}: ${reason}`;
  const body = element("pre", "soft", badge(decision, isAllowed ? "plain" : "warn"), text);
  return element("div", "part request", element("span", "", "Gateway"), body);
}

// Returns a text in pieces, with a <mark> for each quote that it holds and that overlaps no other.
function highlight(text, quotes) {
  const matches = quotes.map((quote) => ({ quote, start: text.indexOf(quote) }));
  matches.sort((a, b) => a.start - b.start);
  const pieces = [];
  let position = 0;
  for (const { quote, start } of matches) {
    if (start >= position) {
      pieces.push(text.slice(position, start), element("mark", "", quote));
      position = start + quote.length;
    }
  }
  return [...pieces, text.slice(position)];
}

// Returns the labels and the chart of tokens, requests and findings by step. A column covers
// `width` steps, and a click on it calls `onStepClick`.
function timeline({ bars, width, steps }, findings, onStepClick) {
  const maxTokens = Math.max(1, ...bars.map(([tokens]) => tokens));
  const maxRequests = Math.max(1, ...bars.map(([, allowed, refused]) => allowed + refused));
  const percent = (columns) => `${(100 * columns) / Math.max(bars.length, 12)}%`;
  const columnsPerLabel = Math.ceil(bars.length / 12);

  function makeColumn([tokens, allowed, refused], index) {
    const firstStep = index * width + 1;
    const lastStep = Math.min((index + 1) * width, steps);
    const columnFindings = findings.filter(({ step }) => firstStep <= step && step <= lastStep);
    const kinds = [...new Set(columnFindings.map((finding) => finding.kind))];
    let requests = counted(allowed + refused, "request");
    if (refused) requests += `, ${refused} not let through`;
    const range = firstStep === lastStep ? `Step ${firstStep}` : `Steps ${firstStep} to ${lastStep}`;
    const column = svgElement(
      "g",
      { "data-first": firstStep, "data-last": lastStep },
      svgElement("title", {}, joinFacts(range, counted(tokens, "token"), requests, kinds.join(", "))),
      svgElement("rect", { class: "column", x: percent(index), width: percent(1), height: 98, rx: 4 }),
    );

    function addBar(name, bottom, height) {
      const box = { class: name, x: percent(index + 0.12), width: percent(0.76), y: bottom - height, height };
      column.append(svgElement("rect", box));
    }
    const refusedHeight = (16 * refused) / maxRequests;
    if (tokens) addBar("tokens", 40, Math.max((36 * tokens) / maxTokens, 1));
    if (refused) addBar("refused", 62, refusedHeight);
    if (allowed) addBar("allowed", 62 - refusedHeight, (16 * allowed) / maxRequests);
    kinds.forEach((kind, position) => {
      const cx = percent(index + (position + 1) / (kinds.length + 1));
      column.append(svgElement("circle", { class: KIND_TONES[kind], cx, cy: 74, r: 5 }));
    });
    if (index % columnsPerLabel === 0) {
      column.append(svgElement("text", { x: percent(index + 0.5), y: 94, "text-anchor": "middle" }, String(firstStep)));
    }
    column.addEventListener("click", () => onStepClick(columnFindings[0]?.step ?? firstStep));
    return column;
  }

  const withScale = (name, max) => (max > 1 ? `${name}, to ${formatNumber(max)}` : name);
  const labels = [withScale("Tokens", maxTokens), withScale("Requests", maxRequests), "Signals", "Step"];
  const description = `Tokens, requests and signals over ${counted(steps, "step")}`;
  return [
    element("div", "", labels.map((label) => element("span", "", label))),
    svgElement("svg", { role: "img", "aria-label": description }, bars.map(makeColumn)),
  ];
}
