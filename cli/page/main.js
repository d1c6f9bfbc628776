// The controls, and what is chosen.

const scales = { graph: 1, memory: 1 };
let view = "graph", chosen = null;

function applyScale(name) {
  const picture = byId(name).querySelector("svg");
  if (picture) picture.style.width = `${picture.viewBox.baseVal.width * scales[name]}px`;
}

function zoom(factor) {
  const area = byId(view), middle = area.clientHeight / 2, top = area.scrollTop;
  scales[view] *= factor;
  applyScale(view);
  area.scrollTop = (top + middle) * factor - middle;
}

function choose(task, node, reveals) {
  for (const element of document.querySelectorAll(".view .chosen")) element.classList.remove("chosen");
  chosen = task && { task, node };
  if (!task) return showOverview();
  const slots = [...task.inputs, ...task.outputs].map((use) => tensorOf(use).element);
  for (const element of [task.element, task.nodeElements.get(node), ...task.edgeElements, ...slots])
    element?.classList.add("chosen");
  showTask(task, node);
  if (reveals) (task.nodeElements.get(node) ?? task.element).scrollIntoView({ block: "center", inline: "center" });
}

function showView(name) {
  view = name;
  for (const each of Object.keys(scales)) {
    byId(each).hidden = each !== name;
    byId(`show-${each}`).setAttribute("aria-pressed", each === name);
  }
  if (chosen) choose(chosen.task, chosen.node, true);
}

function redrawGraph() {
  drawGraph(byId("show-nodes").checked);
  applyScale("graph");
  showView(view);
}

byId("title").onclick = () => choose(null);
byId("show-graph").onclick = () => showView("graph");
byId("show-memory").onclick = () => showView("memory");
byId("show-nodes").onchange = redrawGraph;
byId("zoom-in").onclick = () => zoom(1.25);
byId("zoom-out").onclick = () => zoom(0.8);
byId("search").oninput = ({ target }) => (target.value ? showSearch(target.value) : choose(null));
byId("search").onkeydown = ({ key, target }) => {
  const first = key === "Enter" && showSearch(target.value).find((node) => node.tasks.length);
  if (first) choose(first.tasks[0], first, true);
};

document.title = `${facts.file} · Frit`;
byId("title").textContent = facts.file;
byId("summary").textContent = [
  `${counted(nodes.size, "node")} in ${counted(tasks.length, "task")}`,
  facts.plan.target,
  `arena ${bytesText(facts.plan.arena_bytes)}`,
  `weights ${bytesText(facts.plan.weight_bytes)}`,
].filter(Boolean).join(" · ");
drawMemory();
redrawGraph();
showOverview();
// Each picture starts as wide as its room, but the graph stays large enough to read.
for (const [name, least, most] of [["graph", 0.7, 1], ["memory", 0.5, 1.4]]) {
  const width = byId(name).querySelector("svg")?.viewBox.baseVal.width;
  scales[name] = Math.min(most, Math.max(least, (byId("graph").clientWidth - 20) / width));
  applyScale(name);
}
