// The module tree, from the dotted names of steps and weights.
function moduleTree({ steps, weights }) {
  const branch = (name, path) => ({ name, path, ms: 0, bytes: 0, children: new Map() });
  const root = branch("whole model", "");
  const along = (parts) => {
    const branches = [root];
    parts.forEach((part, depth) => {
      const { children } = branches.at(-1);
      if (!children.has(part)) children.set(part, branch(part, parts.slice(0, depth + 1).join(".")));
      branches.push(children.get(part));
    });
    return branches;
  };
  const partsOf = (path) => (path ? path.split(".") : []);
  for (const step of steps) {
    for (const origin of step.origins) along(partsOf(origin.module));
    for (const module of along(partsOf(step.origin.module))) module.ms += step.ms;
  }
  for (const weight of weights) {
    for (const module of along(partsOf(weight.name).slice(0, -1))) module.bytes += weight.bytes;
  }
  return root;
}

function drawModules(root, choose) {
  const draw = (module, isOpen) => {
    const children = html("div", { class: "children" });
    const toggle = html("button", { "aria-label": `Open or close ${module.name}` });
    const show = (open) => {
      // Branches are made when they first open. One that holds most of the time opens with its parent.
      if (open && !children.hasChildNodes()) {
        const leads = (child) => child.ms > module.ms / 2 && child.ms > root.ms / 4;
        filled(children, {}, [...module.children.values()].flatMap((child) => draw(child, leads(child))));
      }
      children.hidden = !open;
      toggle.setAttribute("aria-expanded", open);
      toggle.textContent = open ? "▾" : "▸";
    };
    toggle.addEventListener("click", () => show(children.hidden));
    const onclick = () => {
      byId("modules").querySelector(".chosen")?.classList.remove("chosen");
      row.classList.add("chosen");
      if (module.children.size) show(true);
      choose(module.path);
    };
    const row = html(
      "div",
      { class: "branch" },
      module.children.size ? toggle : html("span", {}),
      html("button", { class: "name", title: module.path, onclick }, module.name),
      html("span", { class: "number faint" }, module.bytes ? bytesText(module.bytes) : ""),
      html("span", { class: "number", style: `--share: ${(100 * module.ms) / root.ms}%` }, module.ms ? timeText(module.ms) : ""),
    );
    show(isOpen);
    return [row, children];
  };
  fill("modules", draw(root, true));
}
