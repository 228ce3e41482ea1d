const ROW = 26;
const LANE = 9;
const MOST_LANES = 14;

// For each row, the rows that read what it wrote. Several steps may each write a part of a buffer.
function readersOf(shown) {
  const writers = new Map();
  const readers = shown.map(() => new Set());
  shown.forEach((step, row) => {
    for (const { buffer } of step.reads) writers.get(buffer)?.forEach((writer) => readers[writer].add(row));
    for (const { buffer } of step.writes) {
      if (!writers.has(buffer)) writers.set(buffer, []);
      writers.get(buffer).push(row);
    }
  });
  return readers.map((rows) => [...rows]);
}

// An edge to the next row runs straight down, and any other takes the nearest lane that is free.
function drawEdges(shown) {
  const busyUntil = [];
  const routes = readersOf(shown).map((readers, row) => {
    const far = readers.filter((reader) => reader > row + 1);
    let lane = 0;
    if (far.length) {
      while (busyUntil[lane] > row) lane++;
      busyUntil[lane] = far.at(-1);
    }
    return { row, far, lane, isReadNext: readers.includes(row + 1) };
  });
  const spacing = LANE * Math.min(1, MOST_LANES / busyUntil.length);
  const spine = 12 + spacing * busyUntil.length;
  const y = (row) => ROW * (row + 0.5);
  const paths = routes.map(({ row, far, lane, isReadNext }) => {
    const x = spine - 4 - spacing * (lane + 1);
    const parts = far.map((reader) => `M${x} ${y(reader) - 10}Q${x} ${y(reader)} ${spine} ${y(reader)}`);
    if (far.length) parts.push(`M${spine} ${y(row)}Q${x} ${y(row)} ${x} ${y(row) + 10}V${y(far.at(-1)) - 10}`);
    if (isReadNext) parts.push(`M${spine} ${y(row)}v${ROW}`);
    return svg("path", { d: parts.join(""), stroke: shown[row].colour });
  });
  const dots = shown.map((step, row) => svg("circle", { cx: spine, cy: y(row), r: 4.5, fill: step.colour }));
  return svg("svg", { width: spine + 8, height: ROW * shown.length, "aria-hidden": true }, paths, dots);
}

function drawGraph(shown) {
  const rows = shown.map((step) =>
    html(
      "button",
      { class: "step", "data-step": step.position },
      html("span", { class: "number faint" }, `${step.position}`),
      html("span", { class: "name" }, step.kernel),
      html(
        "span",
        { class: step.origins.length > 1 ? "operators fused" : "operators" },
        step.origins.map(({ operator }) => html("span", { class: "chip" }, shortName(operator))),
      ),
      // The end of a path says the most.
      html("span", { class: "module", title: step.origin.module }, step.origin.module.split(".").slice(-4).join(".")),
      html("span", { class: "type faint" }, step.writes[0]?.type ?? ""),
      html("span", { class: "number" }, step.ms ? timeText(step.ms) : "not run"),
    ),
  );
  const edges = drawEdges(shown);
  const graph = fill("graph", [edges, rows]);
  graph.style.setProperty("--lanes", `${edges.getAttribute("width")}px`);
  graph.scrollTop = 0;
}

function drawDetails(step, buffers) {
  const rate = (amount, unit) => (amount && step.ms ? `, ${(amount / step.ms / 1e6).toFixed(1)} ${unit}` : "");
  const listed = (accesses) =>
    accesses.map(({ buffer, type }) => (buffers[buffer].name ? `${type} (${buffers[buffer].name})` : type)).join(", ");
  const line = (label, ...text) => html("div", {}, html("span", { class: "faint" }, `${label} `), ...text);
  fill("details", [
    html("b", {}, `Step ${step.position}: ${step.kernel}`),
    `, ${timeText(step.ms)}${rate(step.flops, "GFLOP/s")}${rate(step.bytes, "GB/s")}`,
    line("reads", listed(step.reads) || "nothing"),
    line("writes", listed(step.writes) || "nothing"),
    step.origins.map(({ operator, module, source }) =>
      line("computes", operator, module ? ` in ${module}` : "", html("span", { class: "faint" }, source ? ` at ${source}` : "")),
    ),
  ]);
}
