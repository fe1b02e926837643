// The grid of samples by epochs. It is one stop for the Tab key, and the arrow keys move within it.

const grid = byId("grid");
const samples = new Map();
const cells = data.trials.map((trial, index) => {
  const found = trial.findings?.some((each) => each.status !== "dismissed");
  const cell = element("i", `cell ${trial.state}${found ? " found" : ""}`);
  cell.index = index;
  if (trial.state === "partial") {
    const share = (trial.score - data.range[0]) / (data.range[1] - data.range[0]);
    cell.style.setProperty("--state", `color-mix(in srgb, var(--passed) ${20 + 65 * share}%, var(--card))`);
  }
  if (!samples.has(trial.sample)) samples.set(trial.sample, []);
  samples.get(trial.sample).push(cell);
  return filled(cell, { role: "option", "aria-label": `${nameOf(trial)}: ${trial.state}` }, []);
});
const epochs = [...samples.values()].reduce((most, each) => Math.max(most, each.length), 0);
const named = samples.size <= 32;
const across = named || epochs > 20;
grid.classList.toggle("named", named);
grid.classList.toggle("single", epochs === 1);
grid.classList.toggle("wide", epochs > (named ? 6 : 20));
grid.classList.toggle("dense", !named && cells.length > 1500);
if (across && epochs > 1) byId("readout").textContent = byId("readout").textContent.replace("stack", "row");

const stacks = [...samples].map(([sample, own]) => {
  const stack = element("div", "sample", own, named && element("span", "", sample));
  const worth = ({ state, score }) => (state === "forfeited" ? data.range[0] : score);
  const scores = own.map((cell) => worth(data.trials[cell.index])).filter((each) => each !== undefined);
  stack.mean = scores.length ? scores.reduce((a, b) => a + b) / scores.length : -Number.MAX_VALUE;
  return filled(stack, { role: "group" }, []);
});

function arrange() {
  const sorted = byId("order").value === "score" ? [...stacks].sort((a, b) => b.mean - a.mean) : stacks;
  grid.replaceChildren(filled(document.createDocumentFragment(), {}, sorted));
}

let tabStop = null;
function makeTabStop(cell) {
  cell.tabIndex = 0;
  if (tabStop !== cell) tabStop?.removeAttribute("tabindex");
  tabStop = cell;
  return cell;
}

function beside(cell, key) {
  const stack = cell.parentElement;
  const cellsOf = (each) => [...(each?.querySelectorAll(".cell") ?? [])];
  if (key === "Home" || key === "End") return key === "Home" ? cellsOf(grid)[0] : cellsOf(grid).at(-1);
  const way = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[key];
  if (!way) return undefined;
  const sibling = way > 0 ? "nextElementSibling" : "previousElementSibling";
  const place = cellsOf(stack).indexOf(cell);
  const upright = key === "ArrowUp" || key === "ArrowDown";
  const alongStack = upright !== across;
  if (alongStack && cellsOf(stack)[place + way]) return cellsOf(stack)[place + way];
  let other = stack[sibling];
  const isBeyond = (each) => each.offsetTop !== stack.offsetTop && (each.offsetLeft - stack.offsetLeft) * way >= 0;
  while (upright && other && !isBeyond(other)) other = other[sibling];
  const others = cellsOf(other);
  return alongStack ? others.at(way > 0 ? 0 : -1) : (others[place] ?? others.at(-1));
}

function readOut({ target }) {
  const trial = data.trials[target.index];
  if (trial) byId("readout").replaceChildren(element("b", "", nameOf(trial)), visible(` · ${factsOf(trial)}`));
}

grid.addEventListener("mouseover", readOut);
grid.addEventListener("focusin", readOut);
grid.addEventListener("click", ({ target }) => {
  const cell = "index" in target ? target : target.closest(".sample")?.firstChild;
  if (!cell) return;
  makeTabStop(cell).focus();
  follow(linkTo(cell.index));
});
grid.addEventListener("keydown", (event) => {
  const opens = event.key === "Enter" || event.key === " ";
  const next = beside(event.target, event.key);
  if (opens || next) event.preventDefault();
  if (opens) follow(linkTo(event.target.index));
  else if (next) {
    next.tabIndex = 0;
    next.focus();
    makeTabStop(next);
  }
});
byId("order").addEventListener("change", arrange);

const groupButtons = document.querySelectorAll("[data-group]");
for (const button of groupButtons) {
  button.addEventListener("click", () => {
    const pressed = button.ariaPressed !== "true";
    for (const each of groupButtons) each.ariaPressed = String(pressed && each === button);
    const picked = (cell) => Boolean(data.trials[cell.index].groups?.includes(Number(button.dataset.group)));
    for (const cell of cells) cell.classList.toggle("picked", picked(cell));
    grid.classList.toggle("picking", pressed);
    const first = pressed && cells.find(picked);
    if (first) makeTabStop(first).focus();
  });
}

arrange();
if (cells.length) makeTabStop(cells[0]);
