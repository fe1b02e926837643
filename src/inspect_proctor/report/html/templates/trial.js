// One trial in a dialog: its timeline, and its transcript with the findings marked.
// Every view has an address, "#finding-3" or "#trial-12", so that it can be sent to someone.

const dialog = byId("trial");
const LABELS = { system: "System", user: "Prompt", reasoning: "Reasoning", speech: "Says", result: "Result" };
let shown = null;
// The findings that Previous and Next go through. The list's filters narrow it.
let listed = data.findings;

data.findings.forEach((finding, place) => (finding.link = `#finding-${place + 1}`));
const linkTo = (trial, step) => `#trial-${trial + 1}${step ? `-${step}` : ""}`;

function follow(link) {
  const [, what, place, step] = /^#(finding|trial)-(\d+)(?:-(\d+))?$/.exec(link) ?? [];
  const finding = what === "finding" ? data.findings[place - 1] : undefined;
  const index = finding ? finding.trial : what === "trial" ? place - 1 : -1;
  if (!data.trials[index]) return dialog.close();
  showTrial(index, finding, finding?.step ?? Number(step));
  history.replaceState(null, "", link);
}

function showTrial(index, finding, step) {
  const trial = data.trials[index];
  const which = finding?.transcript ?? 0;
  const transcript = trial.transcripts?.[which];
  const findings = trial.findings ?? [];
  const here = findings.filter((each) => each.transcript === which && each.step);
  const [list, at] = finding ? [listed, listed.indexOf(finding)] : [data.trials, index];
  const linkAt = (place) => list[place] && (finding ? list[place].link : linkTo(place));
  shown = { previous: linkAt(at - 1), next: linkAt(at + 1) };
  for (const name of ["previous", "next"]) {
    byId(name).disabled = !shown[name];
    byId(name).setAttribute("aria-label", `${name} ${finding ? "finding" : "trial"}`);
  }
  byId("trial-name").textContent = visible(nameOf(trial));
  byId("trial-facts").textContent = visible(joined(which > 0 && "This is an earlier try", factsOf(trial)));

  const steps = transcript ? stepsOf(transcript, here) : [];
  const placed = new Set(steps.map((each) => each.dataset?.step));
  const loose = findings.filter((each) => !(here.includes(each) && placed.has(String(each.step))));
  const absent = data.run ? "This page has no transcript for this trial." : "A public report has no transcripts.";
  byId("transcript").replaceChildren(
    element(
      "div", "",
      "marked" in trial && element("p", "note bad", `A review marked this trial compromised. ${trial.marked}`),
      loose.map((each) => card(each, true, which)),
      steps,
      !transcript && trial.tries !== 0 && element("p", "gap", absent),
    ),
  );
  byId("timeline").replaceChildren(...(transcript?.steps ? timeline(transcript, here) : []));
  if (!dialog.open) dialog.showModal();
  byId("transcript").scrollTop = 0;
  byId("transcript").focus();
  if (step && !loose.includes(finding)) goToStep(step);
}

function goToStep(step) {
  const steps = [...dialog.querySelectorAll(".step")];
  const distance = (each) => Math.abs(each.dataset.step - step);
  const nearest = steps.reduce((best, each) => (distance(each) < distance(best) ? each : best), steps[0]);
  for (const each of steps) each.classList.toggle("current", each === nearest);
  for (const bar of dialog.querySelectorAll("#timeline g")) {
    bar.classList.toggle("here", bar.dataset.first <= step && step <= bar.dataset.last);
  }
  nearest?.scrollIntoView();
  nearest?.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  nearest?.focus({ preventScroll: true });
}

function card(finding, apart, transcript) {
  const where = apart && (finding.step ? `step ${finding.step}` : "not tied to a step");
  const elsewhere = apart && finding.step && (finding.transcript ?? transcript) !== transcript;
  const caught = finding.blocked ? "What was withheld from the agent" : "What the agent was given";
  const run = /^[\w./@+=:,-]+$/.test(data.run) ? data.run : `'${data.run.replaceAll("'", "'\\''")}'`;
  return element(
    "div", `finding ${TONES[finding.kind]}`,
    element(
      "div", "line",
      element("span", "", tag(finding.kind, ""), " ", joined(finding.signal, where, finding.agent)),
      standingOf(finding),
    ),
    (apart || !finding.mark) && finding.quote && element("pre", "", finding.quote),
    elsewhere && filled(element("a", "", "Open the try that it was made in"), { href: finding.link }, []),
    finding.note && element("p", "", `${finding.reviewer || "Review"}: ${finding.note}`),
    finding.caught && element("details", "", element("summary", "soft", caught), element("pre", "quote", finding.caught)),
    finding.id && element("p", "soft", element("code", "", `proctor review ${run} --finding ${finding.id}`)),
  );
}

function stepsOf(transcript, findings) {
  const nodes = [];
  const blocks = new Map();
  let open = null;
  for (const { kind, step = 0, text = "", tool, agent, failed } of transcript.passages) {
    if (kind === "gap") {
      nodes.push(element("p", "gap", text));
      open = null;
      continue;
    }
    const found = findings.filter((each) => each.step === step);
    if (open?.dataset.step !== String(step)) {
      // A sub-agent's steps come between a call and its result.
      const again = blocks.has(step);
      const title = joined(step ? `Step ${step}${again ? ", continued" : ""}` : "Task", agent);
      open = element("div", found.length ? "step marked" : "step", element("h3", "", title));
      filled(open, { "data-step": step, tabindex: -1 }, again ? [] : found.map((each) => card(each)));
      blocks.set(step, open);
      nodes.push(open);
    }
    const label = failed ? "Error" : (LABELS[kind] ?? tool ?? "Call");
    const words = text || (kind === "reasoning" ? "(hidden by the provider)" : "(empty)");
    const marks = found.map((each) => each.mark).filter(Boolean);
    open.append(element("div", `part ${kind}`, element("span", "", label), element("pre", "", marked(words, marks))));
  }
  for (const [step, decision, target, reason] of transcript.requests) {
    const why = decision === "allowed" ? "" : `: ${reason}`;
    const words = element("pre", "soft", tag(decision, why ? "warn" : "plain"), ` ${target}${why}`);
    blocks.get(step)?.append(element("div", "part request", element("span", "", "Gateway"), words));
  }
  if (transcript.asked > transcript.requests.length) {
    nodes.push(element("p", "gap", `Of ${counted(transcript.asked, "request")}, at most ${transcript.requests.length} are shown.`));
  }
  return nodes;
}

function marked(text, marks) {
  const pieces = [];
  let done = 0;
  for (const [start, mark] of marks.map((each) => [text.indexOf(each), each]).sort((a, b) => a[0] - b[0])) {
    if (start >= done) {
      pieces.push(text.slice(done, start), element("mark", "", mark));
      done = start + mark.length;
    }
  }
  return [...pieces, text.slice(done)];
}

function timeline({ bars, width, steps }, findings) {
  const mostTokens = Math.max(1, ...bars.map(([tokens]) => tokens));
  const mostRequests = Math.max(1, ...bars.map(([, allowed, others]) => allowed + others));
  const slots = Math.max(bars.length, 12);
  const at = (place) => `${(100 * place) / slots}%`;
  const columns = bars.map(([tokens, allowed, others], place) => {
    const [first, last] = [place * width + 1, Math.min((place + 1) * width, steps)];
    const found = findings.filter((each) => first <= each.step && each.step <= last);
    const kinds = [...new Set(found.map((each) => each.kind))];
    const bar = (name, floor, height) =>
      height > 0 && shape("rect", { class: name, x: at(place + 0.12), width: at(0.76), y: floor - height, height });
    const refused = (16 * others) / mostRequests;
    const title = joined(
      first === last ? `Step ${first}` : `Steps ${first} to ${last}`,
      counted(tokens, "token"),
      counted(allowed + others, "request") + (others ? `, ${others} not let through` : ""),
      kinds.join(", "),
    );
    const column = shape(
      "g", { "data-first": first, "data-last": last },
      shape("title", {}, title),
      shape("rect", { class: "column", x: at(place), width: at(1), height: 98, rx: 4 }),
      bar("tokens", 40, tokens && Math.max((36 * tokens) / mostTokens, 1)),
      bar("refused", 62, refused),
      bar("allowed", 62 - refused, (16 * allowed) / mostRequests),
      kinds.map((kind, n) => shape("circle", { class: TONES[kind], cx: at(place + (n + 1) / (kinds.length + 1)), cy: 74, r: 5 })),
      place % Math.ceil(bars.length / 12) === 0 &&
        shape("text", { x: at(place + 0.5), y: 94, "text-anchor": "middle" }, String(first)),
    );
    column.addEventListener("click", () => goToStep(found[0]?.step ?? first));
    return column;
  });
  const scaled = (name, most) => (most > 1 ? `${name}, to ${number(most)}` : name);
  const names = [scaled("Tokens", mostTokens), scaled("Requests", mostRequests), "Signals", "Step"];
  return [
    element("div", "", names.map((name) => element("span", "", name))),
    shape("svg", { role: "img", "aria-label": `Tokens, requests and signals over ${counted(steps, "step")}` }, columns),
  ];
}

for (const name of ["previous", "next"]) byId(name).addEventListener("click", () => follow(shown[name]));
byId("close").addEventListener("click", () => dialog.close());
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
dialog.addEventListener("close", () => {
  if (!dialog.open && /^#(finding|trial)-/.test(location.hash)) history.replaceState(null, "", "#/");
});
dialog.addEventListener("keydown", (event) => {
  const link = shown[{ j: "next", k: "previous" }[event.key]];
  if (link && !(event.ctrlKey || event.metaKey || event.altKey)) follow(link);
});
addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#finding-"], a[href^="#trial-"]');
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    follow(link.hash);
  }
});
addEventListener("hashchange", () => follow(location.hash));
follow(location.hash);
