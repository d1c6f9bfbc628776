// The facts that `frit inspect` put in the page, joined up.

const facts = JSON.parse(byId("facts").textContent);
const tasks = facts.plan.tasks;

// What Frit adds to help a node has that node's name.
const nodes = new Map();
for (const node of facts.nodes) {
  const sources = [...(nodes.get(node.name)?.sources ?? []), ...node.sources];
  nodes.set(node.name, { ...node, sources, tasks: [], position: nodes.get(node.name)?.position ?? nodes.size });
}

// A tensor that is written piece by piece has several writers.
const tensors = new Map();
function tensorOf(use) {
  if (!tensors.has(use.tensor)) tensors.set(use.tensor, { ...use, writers: [], readers: [] });
  return tensors.get(use.tensor);
}

tasks.forEach((task, index) => {
  task.index = index;
  task.title = task.operators.join("+") || "copy";
  task.members = task.nodes.map((name) => nodes.get(name)).filter(Boolean);
  task.members.sort((a, b) => a.position - b.position);
  for (const node of task.members) node.tasks.push(task);
  task.producers = [...new Set(task.inputs.flatMap((use) => tensorOf(use).writers))];
  for (const use of task.inputs) tensorOf(use).readers.push(task);
  for (const use of task.outputs) tensorOf(use).writers.push(task);
});

function borderOf(task) {
  if (task.border || !task.producers.length) return task.border;
  return facts.plan.target === "interpreter"
    ? "the interpreter fuses nothing"
    : "it starts a new part of the program, as after a branch, a loop or a measured size";
}

const typeText = (port) =>
  `${port.dtype ?? "?"}[${port.shape?.map((size) => size ?? "?").join(",") ?? "..."}]`;
