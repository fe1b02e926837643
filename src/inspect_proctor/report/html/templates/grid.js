// Draws the grid of trials: a cell for each trial, in a stack for each sample.
// The grid is one stop for the Tab key, and the arrow keys move within it.

const grid = byId("grid");

function makeCell(trial, trialIndex) {
  const hasFinding = trial.findings?.some((finding) => finding.status !== "dismissed");
  const cell = element("i", `cell ${trial.state}`);
  if (hasFinding) cell.classList.add("found");
  cell.trialIndex = trialIndex;
  if (trial.state === "partial") {
    const [lowest, highest] = data.range;
    const share = (trial.score - lowest) / (highest - lowest);
    cell.style.setProperty("--state", `color-mix(in srgb, var(--passed) ${20 + 65 * share}%, var(--card))`);
  }
  return fill(cell, { role: "option", "aria-label": `${trialName(trial)}: ${trial.state}` });
}

const cells = data.trials.map(makeCell);
const cellsBySample = new Map();
for (const cell of cells) {
  const { sample } = data.trials[cell.trialIndex];
  if (!cellsBySample.has(sample)) cellsBySample.set(sample, []);
  cellsBySample.get(sample).push(cell);
}

const maxEpochs = [...cellsBySample.values()].reduce((most, stack) => Math.max(most, stack.length), 0);
const showsSampleNames = cellsBySample.size <= 32;
const stacksAreRows = showsSampleNames || maxEpochs > 20;
grid.classList.toggle("named", showsSampleNames);
grid.classList.toggle("single", maxEpochs === 1);
grid.classList.toggle("wide", maxEpochs > (showsSampleNames ? 6 : 20));
grid.classList.toggle("dense", !showsSampleNames && cells.length > 1500);
if (stacksAreRows && maxEpochs > 1) {
  byId("readout").textContent = "Each row is a sample, with a square for each epoch. Click one, or use the arrow keys and Enter.";
}

// Returns a sample's mean adjusted score. A sample with no score sorts last.
function meanScore(sampleCells) {
  const scores = [];
  for (const cell of sampleCells) {
    const trial = data.trials[cell.trialIndex];
    if (trial.state === "forfeited") scores.push(data.range[0]);
    else if ("score" in trial) scores.push(trial.score);
  }
  if (!scores.length) return -Number.MAX_VALUE;
  return scores.reduce((sum, score) => sum + score) / scores.length;
}

const stacks = [...cellsBySample].map(([sample, sampleCells]) => {
  const stack = element("div", "sample", sampleCells, showsSampleNames && element("span", "", sample));
  stack.meanScore = meanScore(sampleCells);
  return fill(stack, { role: "group" });
});

function arrangeStacks() {
  const ordered = [...stacks];
  if (byId("order").value === "score") ordered.sort((a, b) => b.meanScore - a.meanScore);
  grid.replaceChildren(fill(document.createDocumentFragment(), {}, ordered));
}

let tabStop = null;
function makeTabStop(cell) {
  cell.tabIndex = 0;
  if (tabStop !== cell) tabStop?.removeAttribute("tabindex");
  tabStop = cell;
  return cell;
}

const cellsIn = (node) => [...(node?.querySelectorAll(".cell") ?? [])];
const ARROW_DIRECTIONS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

// Returns the next stack in a direction. For Up and Down, that is the nearest one on another line.
function neighbouringStack(stack, direction, isVertical) {
  const sibling = direction > 0 ? "nextElementSibling" : "previousElementSibling";
  const isInLine = (other) =>
    other.offsetTop !== stack.offsetTop && (other.offsetLeft - stack.offsetLeft) * direction >= 0;
  let neighbour = stack[sibling];
  while (isVertical && neighbour && !isInLine(neighbour)) neighbour = neighbour[sibling];
  return neighbour;
}

// Returns the cell that a key moves to, or undefined if it moves nowhere.
function cellAfterKey(cell, key) {
  if (key === "Home") return cellsIn(grid)[0];
  if (key === "End") return cellsIn(grid).at(-1);
  const direction = ARROW_DIRECTIONS[key];
  if (!direction) return undefined;
  const stack = cell.parentElement;
  const position = cellsIn(stack).indexOf(cell);
  const isVertical = key === "ArrowUp" || key === "ArrowDown";
  const isAlongStack = isVertical !== stacksAreRows;
  const nextInStack = cellsIn(stack)[position + direction];
  if (isAlongStack && nextInStack) return nextInStack;
  const neighbours = cellsIn(neighbouringStack(stack, direction, isVertical));
  if (isAlongStack) return neighbours.at(direction > 0 ? 0 : -1);
  return neighbours[position] ?? neighbours.at(-1);
}

// Describes the cell that has the pointer or the focus, in the line under the grid.
function showReadout({ target }) {
  const trial = data.trials[target.trialIndex];
  if (trial) byId("readout").replaceChildren(element("b", "", trialName(trial)), printable(` · ${trialFacts(trial)}`));
}

grid.addEventListener("mouseover", showReadout);
grid.addEventListener("focusin", showReadout);
grid.addEventListener("click", ({ target }) => {
  // A click on a sample's name opens its first trial.
  const cell = "trialIndex" in target ? target : target.closest(".sample")?.firstChild;
  if (!cell) return;
  makeTabStop(cell).focus();
  followLink(trialLink(cell.trialIndex));
});
grid.addEventListener("keydown", (event) => {
  if (event.key === "Enter" || event.key === " ") {
    event.preventDefault();
    followLink(trialLink(event.target.trialIndex));
    return;
  }
  const next = cellAfterKey(event.target, event.key);
  if (next) {
    event.preventDefault();
    next.tabIndex = 0;
    next.focus();
    makeTabStop(next);
  }
});
byId("order").addEventListener("change", arrangeStacks);

// Each failure group has a button that highlights its trials. At most one is pressed.
const groupButtons = document.querySelectorAll("[data-group]");
for (const button of groupButtons) {
  button.addEventListener("click", () => {
    const isPressed = button.ariaPressed !== "true";
    for (const other of groupButtons) other.ariaPressed = String(isPressed && other === button);
    const isInGroup = (cell) => Boolean(data.trials[cell.trialIndex].groups?.includes(Number(button.dataset.group)));
    for (const cell of cells) cell.classList.toggle("picked", isInGroup(cell));
    grid.classList.toggle("picking", isPressed);
    const first = cells.find(isInGroup);
    if (isPressed && first) makeTabStop(first).focus();
  });
}

arrangeStacks();
if (cells.length) makeTabStop(cells[0]);
