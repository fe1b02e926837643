// Opens one trial in a dialog, and moves between trials and findings. `transcript.js` builds what
// the dialog shows. Every view has an address, such as "#finding-3", so it can be sent to someone.

const dialog = byId("trial");
// These are the links that Previous and Next follow.
let adjacentLinks = null;
// These are the findings that Previous and Next go through. The list's filters narrow them.
let listedFindings = data.findings;

data.findings.forEach((finding, index) => {
  finding.link = `#finding-${index + 1}`;
});

function trialLink(trialIndex, step) {
  const link = `#trial-${trialIndex + 1}`;
  return step ? `${link}-${step}` : link;
}

// Opens "#finding-N", "#trial-N" or "#trial-N-STEP". Any other link closes the dialog.
function followLink(link) {
  const [, kind, number, step] = /^#(finding|trial)-(\d+)(?:-(\d+))?$/.exec(link) ?? [];
  let finding;
  let trialIndex;
  if (kind === "finding") {
    finding = data.findings[number - 1];
    trialIndex = finding?.trial;
  } else if (kind === "trial") {
    trialIndex = number - 1;
  }
  if (!data.trials[trialIndex]) {
    dialog.close();
    return;
  }
  showTrial(trialIndex, finding, finding?.step ?? Number(step));
  history.replaceState(null, "", link);
}

// Makes Previous and Next go through findings if one is open, and through trials otherwise.
function setAdjacentLinks(trialIndex, finding) {
  function linkAt(offset) {
    if (finding) return listedFindings[listedFindings.indexOf(finding) + offset]?.link;
    if (data.trials[trialIndex + offset]) return trialLink(trialIndex + offset);
    return undefined;
  }
  adjacentLinks = { previous: linkAt(-1), next: linkAt(1) };
  for (const name of ["previous", "next"]) {
    byId(name).disabled = !adjacentLinks[name];
    byId(name).setAttribute("aria-label", `${name} ${finding ? "finding" : "trial"}`);
  }
}

// Shows the try that `openFinding` was made in, or else the trial's last try, and scrolls to `step`.
function showTrial(trialIndex, openFinding, step) {
  const trial = data.trials[trialIndex];
  const tryIndex = openFinding?.transcript ?? 0;
  const transcript = trial.transcripts?.[tryIndex];
  setAdjacentLinks(trialIndex, openFinding);
  byId("trial-name").textContent = printable(trialName(trial));
  byId("trial-facts").textContent = printable(joinFacts(tryIndex > 0 && "This is an earlier try", trialFacts(trial)));

  const findings = trial.findings ?? [];
  const inThisTry = findings.filter((finding) => finding.transcript === tryIndex && finding.step);
  const blocks = transcript ? stepBlocks(transcript, inThisTry) : [];
  const shownSteps = new Set(blocks.map((block) => block.dataset.step));
  const isInShownStep = (finding) => inThisTry.includes(finding) && shownSteps.has(String(finding.step));
  const findingsAbove = findings.filter((finding) => !isInShownStep(finding));

  const content = element("div", "");
  if ("marked" in trial) {
    content.append(element("p", "note bad", `A review marked this trial compromised. ${trial.marked}`));
  }
  fill(content, {}, [findingsAbove.map((finding) => findingCard(finding, { above: true, tryIndex })), blocks]);
  if (!transcript && trial.tries !== 0) {
    const reason = data.run ? "This page has no transcript for this trial." : "A public report has no transcripts.";
    content.append(element("p", "gap", reason));
  }
  byId("transcript").replaceChildren(content);
  byId("timeline").replaceChildren();
  if (transcript?.steps) byId("timeline").append(...timeline(transcript, inThisTry, goToStep));

  if (!dialog.open) dialog.showModal();
  byId("transcript").scrollTop = 0;
  byId("transcript").focus();
  if (step && !findingsAbove.includes(openFinding)) goToStep(step);
}

// Scrolls to a step, or to the nearest one that the page holds, and marks it in the timeline.
function goToStep(step) {
  const blocks = [...dialog.querySelectorAll(".step")];
  const distance = (block) => Math.abs(block.dataset.step - step);
  let nearest = blocks[0];
  for (const block of blocks) {
    if (distance(block) < distance(nearest)) nearest = block;
  }
  for (const block of blocks) block.classList.toggle("current", block === nearest);
  for (const column of dialog.querySelectorAll("#timeline g")) {
    column.classList.toggle("here", column.dataset.first <= step && step <= column.dataset.last);
  }
  nearest?.scrollIntoView();
  nearest?.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  nearest?.focus({ preventScroll: true });
}

for (const name of ["previous", "next"]) byId(name).addEventListener("click", () => followLink(adjacentLinks[name]));
byId("close").addEventListener("click", () => dialog.close());
dialog.addEventListener("click", (event) => {
  // A click on the backdrop has the dialog itself as its target.
  if (event.target === dialog) dialog.close();
});
dialog.addEventListener("close", () => {
  if (!dialog.open && /^#(finding|trial)-/.test(location.hash)) history.replaceState(null, "", "#/");
});
dialog.addEventListener("keydown", (event) => {
  const direction = { j: "next", k: "previous" }[event.key];
  const link = adjacentLinks[direction];
  if (link && !(event.ctrlKey || event.metaKey || event.altKey)) followLink(link);
});
addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#finding-"], a[href^="#trial-"]');
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    followLink(link.hash);
  }
});
addEventListener("hashchange", () => followLink(location.hash));
followLink(location.hash);
