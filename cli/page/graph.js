// The kernels as boxes around their source nodes.

const CHARACTER = 6.7, LINE = 14, PADDING = 10, MOST_NODES = 80, MOST_CHARACTERS = 44;

const textWidth = (lines) => CHARACTER * largest(lines.map((line) => line.length));
const frameOf = (box, radius) => svg("rect", { width: box.width, height: box.height, rx: radius });
const moved = (x, y) => `translate(${x},${y})`;

function nodeBoxes(task) {
  const boxes = new Map();
  for (const node of task.members.slice(0, MOST_NODES)) {
    const label = shortened(node.type, 24);
    const sources = [...new Set(node.sources)].map((name) => boxes.get(name)).filter(Boolean);
    boxes.set(node.name, { node, label, sources, width: textWidth([label]) + 12, height: 18 });
  }
  return [...boxes.values()];
}

function drawNode(box, task) {
  const pick = (event) => (event.stopPropagation(), choose(task, box.node));
  const element = svg(
    "g",
    { class: "node", transform: moved(box.x, box.y), onclick: pick },
    svg("title", {}, `${box.node.name}\n${box.node.outputs.map((value) => value.type).join(", ")}`),
    frameOf(box, 3),
    svg("text", { x: 6, y: 13 }, box.label),
  );
  task.nodeElements.set(box.node, element);
  return element;
}

function taskBox(task, showsNodes) {
  const hidden = task.members.length - (showsNodes ? MOST_NODES : Infinity);
  const title = showsNodes ? task.engine : task.title;
  const lines = [
    ["heading", `task ${task.index} · ${title}`.slice(0, MOST_CHARACTERS)],
    ["faint", shortened(task.members.at(-1)?.name ?? "", MOST_CHARACTERS)],
    ...wrapped(borderOf(task) ?? "", MOST_CHARACTERS).map((line) => ["reason", line]),
    ["faint", hidden > 0 ? `and ${hidden} more nodes` : ""],
  ].filter(([, line]) => line);
  const members = showsNodes ? nodeBoxes(task) : [], inner = layOut(members, 10, 4);
  const top = PADDING + lines.length * LINE;
  const box = {
    task,
    width: Math.max(inner.width, textWidth(lines.map(([, line]) => line))) + 2 * PADDING,
    height: top + inner.height + PADDING,
  };
  task.nodeElements = new Map();
  box.element = task.element = svg(
    "g",
    { class: task.kernels.length ? "task" : "task call", onclick: () => choose(task) },
    frameOf(box, 8),
    lines.map(([kind, line], i) => svg("text", { class: kind, x: PADDING, y: 17 + i * LINE }, line)),
    svg(
      "g",
      { transform: moved((box.width - inner.width) / 2 + inner.left, top) },
      inner.edges.map((edge) => svg("path", { class: "edge", d: edge.path })),
      members.map((member) => drawNode(member, task)),
    ),
  );
  return box;
}

function portBox(tensor, sources) {
  const lines = [tensor.name, tensor.type].map((line) => shortened(line, MOST_CHARACTERS));
  const box = { sources, width: textWidth(lines) + 2 * PADDING, height: 2 * LINE + PADDING };
  box.element = svg(
    "g",
    { class: "port" },
    svg("title", {}, `${tensor.place} ${tensor.name} ${tensor.type}`),
    frameOf(box, 18),
    svg("text", { class: "heading", x: PADDING, y: 16 }, lines[0]),
    svg("text", { class: "faint", x: PADDING, y: 16 + LINE }, lines[1]),
  );
  return box;
}

function graphBoxes(showsNodes) {
  const placed = (place) => [...tensors.values()].filter((tensor) => tensor.place === place);
  const inputs = new Map(placed("input").map((tensor) => [tensor.tensor, portBox(tensor, [])]));
  const kernels = tasks.map((task) => taskBox(task, showsNodes));
  const boxesOf = (some) => some.map((task) => kernels[task.index]);
  for (const box of kernels) {
    const fed = box.task.inputs.map((use) => inputs.get(use.tensor)).filter(Boolean);
    box.sources = [...boxesOf(box.task.producers), ...fed];
  }
  const outputs = placed("output").map((tensor) => portBox(tensor, boxesOf(tensor.writers)));
  return [...inputs.values(), ...kernels, ...outputs];
}

function drawGraph(showsNodes) {
  const boxes = graphBoxes(showsNodes), whole = layOut(boxes, 30, 4), margin = 20;
  for (const box of boxes) box.element.setAttribute("transform", moved(box.x, box.y));
  for (const task of tasks) task.edgeElements = [];
  const edges = whole.edges.map(({ source, box, path }) => {
    const element = svg("path", { class: "edge", d: path, "marker-end": "url(#arrow)" });
    for (const end of [source, box]) end.task?.edgeElements.push(element);
    return element;
  });
  const arrow = svg(
    "marker",
    { id: "arrow", markerWidth: 7, markerHeight: 6, refX: 7, refY: 3, orient: "auto", markerUnits: "userSpaceOnUse" },
    svg("path", { d: "M0,0L7,3L0,6z" }),
  );
  const viewBox = [-whole.left - margin, -margin, whole.width + 2 * margin, whole.height + 2 * margin];
  byId("graph").replaceChildren(
    svg("svg", { viewBox: viewBox.join(" ") }, arrow, edges, boxes.map((box) => box.element)),
  );
}
