const MARGIN = { left: 56, top: 8, bottom: 16 };

// Draws blocks over the steps from `first` to `last`, on an axis that runs from 0 to `top`.
function drawBlocks(id, { first, last }, top, label, blocks) {
  const { width, height } = byId(id).getBoundingClientRect();
  const x = (step) => MARGIN.left + ((width - MARGIN.left) * (step - first)) / (last + 1 - first);
  const y = (amount) => MARGIN.top + (height - MARGIN.top - MARGIN.bottom) * (1 - amount / (top || 1));
  const levels = (top ? [0, top / 2, top] : [0]).flatMap((amount) => [
    svg("line", { x1: MARGIN.left, x2: width, y1: y(amount), y2: y(amount) }),
    svg("text", { x: MARGIN.left - 6, y: y(amount) + 4, "text-anchor": "end" }, label(amount)),
  ]);
  const ends = [
    svg("text", { x: MARGIN.left, y: height - 2 }, `step ${first}`),
    svg("text", { x: width, y: height - 2, "text-anchor": "end" }, `step ${last}`),
  ];
  const rectangles = blocks.map(({ from, to, low, high, step, title }) => {
    const [left, right] = [x(Math.max(from, first)), x(Math.min(to, last) + 1)];
    const tall = Math.max(1, y(low) - y(high));
    const attributes = {
      x: left,
      y: y(low) - tall,
      width: right - left > 4 ? right - left - 1 : Math.max(1, right - left),
      height: tall > 4 ? tall - 1 : tall,
      fill: step.colour,
      class: step.isShown ? "" : "dim",
      "data-step": step.position,
    };
    return svg("rect", attributes, svg("title", {}, title));
  });
  fill(id, [levels, ends, rectangles]);
}

function drawTimeline(steps, range) {
  const within = steps.slice(range.first, range.last + 1);
  const blocks = within.map((step) => {
    const title = `${step.position}: ${step.kernel} ${step.origin.module}, ${timeText(step.ms)}`;
    return { from: step.position, to: step.position, low: 0, high: step.ms, step, title };
  });
  drawBlocks("timeline", range, greatest(within, (step) => step.ms), timeText, blocks);
}

function drawArena({ steps, buffers }, range) {
  const alive = buffers.filter(({ bytes, first, last }) => bytes && first <= range.last && last >= range.first);
  const blocks = alive.map(({ first, last, offset, bytes }) => {
    const title = `${bytesText(bytes)} for steps ${first} to ${last}`;
    return { from: first, to: last, low: offset, high: offset + bytes, step: steps[first], title };
  });
  drawBlocks("arena", range, greatest(blocks, (block) => block.high), bytesText, blocks);
}

// Each kernel with its steps, the costliest first.
function rankKernels(steps) {
  const groups = [...Map.groupBy(steps, (step) => step.kernel)];
  const ranked = groups.map(([kernel, own]) => ({ kernel, steps: own, ms: sum(own, (step) => step.ms) }));
  return ranked.sort((left, right) => right.ms - left.ms);
}

function drawKernels(shown, choose) {
  const ranked = rankKernels(shown);
  const rows = ranked.map(({ kernel, steps, ms }) =>
    html(
      "button",
      { class: "rank", onclick: () => choose(kernel) },
      html("span", { class: "name" }, kernel, html("small", {}, ` × ${steps.length}`)),
      html("span", { class: "number" }, timeText(ms)),
      html("span", { class: "bar", style: `width: ${(100 * ms) / ranked[0].ms}%; background: ${steps[0].colour}` }),
    ),
  );
  fill("kernels", rows);
}
