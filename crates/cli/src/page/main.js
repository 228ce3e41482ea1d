// For the costliest kernels. They stay distinct with any kind of colour blindness.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"];

const model = JSON.parse(byId("data").textContent);
const { steps } = model;
steps.forEach((step, position) => {
  step.position = position;
  step.origins = (step.fused.length ? step.fused : [step.origin]).filter((origin) => origin.operator);
  const words = step.origins.flatMap(({ operator, module }) => [operator, module]);
  step.words = [step.kernel, ...words].join(" ").toLowerCase();
});
rankKernels(steps).forEach((kernel, rank) => {
  for (const step of kernel.steps) step.colour = COLOURS[rank] ?? "#8a8f98";
});

let chosenModule = "";

function drawCharts() {
  const shown = steps.filter((step) => step.isShown);
  const range = { first: shown[0]?.position ?? 0, last: shown.at(-1)?.position ?? steps.length - 1 };
  drawTimeline(steps, range);
  drawArena(model, range);
}

function drawSteps() {
  const words = byId("search").value.trim().toLowerCase();
  const isInside = ({ module }) => `${module}.`.startsWith(`${chosenModule}.`);
  for (const step of steps) {
    step.isShown = (!chosenModule || step.origins.some(isInside)) && step.words.includes(words);
  }
  const shown = steps.filter((step) => step.isShown);
  const fused = shown.filter((step) => step.origins.length > 1).length;
  const place = chosenModule && ` in ${chosenModule}`;
  byId("shown").textContent = `${shown.length} of ${steps.length} steps${place}; ${fused} fuse several operators`;
  drawCharts();
  drawKernels(shown, (kernel) => {
    byId("search").value = byId("search").value === kernel ? "" : kernel;
    drawSteps();
  });
  drawGraph(shown);
  fill("details", [html("span", { class: "faint" }, "Choose a step to see its operands and source lines.")]);
}

function chooseStep({ target }) {
  const position = target.closest("[data-step]")?.dataset.step;
  if (position === undefined) return;
  for (const node of document.querySelectorAll("[data-step]")) {
    node.classList.toggle("chosen", node.dataset.step === position);
  }
  byId("graph").querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
  drawDetails(steps[position], model.buffers);
}

const tree = moduleTree(model);
const totals = {
  Run: timeText(tree.ms),
  Steps: `${steps.length}`,
  FLOPs: scaled(sum(steps, (step) => step.flops ?? 0), ["", "k", "M", "G", "T"]),
  Weights: bytesText(tree.bytes),
  Arena: bytesText(model.arenaBytes),
  "Most alive": bytesText(model.peakLiveBytes),
};
document.title = byId("name").textContent = model.name;
byId("method").textContent = `The median of ${model.runs} ${model.runs === 1 ? "run" : "runs"}`;
fill("totals", Object.entries(totals).map(([name, text]) => html("div", {}, html("dt", {}, name), html("dd", {}, text))));
fill(
  "ports",
  Object.entries({ Inputs: model.inputs, Outputs: model.outputs }).map(([name, ports]) =>
    html(
      "details",
      ports.length <= 4 ? { open: "" } : {},
      html("summary", {}, `${name} (${ports.length})`),
      ports.map((port) => html("div", {}, port)),
    ),
  ),
);
drawModules(tree, (path) => {
  chosenModule = path;
  drawSteps();
});
drawSteps();
byId("search").addEventListener("input", drawSteps);
addEventListener("click", chooseStep);
addEventListener("resize", drawCharts);
