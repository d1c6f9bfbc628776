// The panel at the side: the overview, one task, or the results of a search.

const MOST_ROWS = 300;

const row = (...cells) => html("tr", {}, cells.map((cell) => html("td", {}, cell)));
const faint = (words) => html("span", { class: "faint" }, words);
const taskLink = (task, node) =>
  html("button", { class: "link", onclick: () => choose(task, node, true) }, `task ${task.index}`);
const taskLinks = (some, node) => some.map((task, i) => [i ? ", " : "", taskLink(task, node)]);

function table(heading, items, makeRow) {
  if (!items.length) return [];
  const hidden = items.length - MOST_ROWS;
  return [
    html("h3", {}, heading),
    html("table", {}, items.slice(0, MOST_ROWS).map(makeRow)),
    hidden > 0 && faint(`and ${hidden} more, which a search finds`),
  ];
}

function showDetails(...parts) {
  byId("details").replaceChildren(html("div", {}, parts));
  byId("details").scrollTop = 0;
}

function showOverview() {
  const portRow = (port) => row(shortened(port.name, 30), typeText(port));
  const borders = new Map();
  for (const task of tasks.filter(borderOf)) {
    if (!borders.has(borderOf(task))) borders.set(borderOf(task), []);
    borders.get(borderOf(task)).push(task);
  }
  showDetails(
    html("h2", {}, facts.name || facts.file),
    html("p", {}, "Each box is one task: a kernel, around the nodes that it computes. ",
      html("span", { class: "reason" }, "This colour"), " says why it is not fused with the one before."),
    table("Inputs", facts.inputs, portRow),
    table("Planned for", facts.given, portRow),
    table("Outputs", facts.outputs, portRow),
    table("Borders", [...borders], ([reason, some]) =>
      row(`${some.length}×`, [html("span", { class: "reason" }, reason), ", first at ", taskLink(some[0])])),
    table("Tasks", tasks, (task) => row(taskLink(task), [task.title, " ", faint(task.members.at(-1)?.name)])),
  );
}

function tensorRow(use, word, others) {
  const size = use.bytes === undefined ? "" : ` ${bytesText(use.bytes)} at ${use.offset}`;
  const links = others.length ? [` ${word} `, taskLinks(others.slice(0, 20))] : [];
  return row(use.place, [use.name && `${use.name} `, use.type, faint(size), links]);
}

const nodeText = (node) => [
  node.name,
  node.outputs.map((value) => html("div", { class: "faint" }, `${value.name ?? ""} ${value.type ?? ""}`)),
];

function assemblyOf(kernel) {
  const listing = facts.assembly[kernel], count = listing?.split("\n\t").length;
  if (!listing) return html("p", { class: "faint" }, `--dump writes the source of kernel ${kernel}.`);
  return html(
    "details",
    { class: "assembly" },
    html("summary", {}, `Assembly of kernel ${kernel} `, faint(counted(count, "instruction"))),
    html("pre", {}, listing),
  );
}

function showTask(task, chosenNode) {
  const nodeRow = (node) =>
    filled(row(shortened(node.type, 24), nodeText(node)), node === chosenNode ? { class: "chosen" } : {}, []);
  const others = (use, kind) => tensorOf(use)[kind].filter((other) => other !== task);
  showDetails(
    html("h2", {}, `Task ${task.index}: ${task.title}`),
    html("p", {}, `Engine: ${task.engine} ${task.package ?? ""}`,
      task.after.length ? [html("br", {}), "Waits for ", taskLinks(task.after.map((index) => tasks[index]))] : []),
    borderOf(task) && html("p", { class: "reason" }, `Border: ${borderOf(task)}`),
    chosenNode && table("Chosen node", [chosenNode], nodeRow),
    html("h3", {}, "Loops"),
    html("pre", { class: "loops" }, task.loops),
    [...new Set(task.kernels)].map(assemblyOf),
    table("Reads", task.inputs, (use) => tensorRow(use, "from", others(use, "writers"))),
    table("Writes", task.outputs, (use) => tensorRow(use, "for", others(use, "readers"))),
    table("Nodes", task.members, nodeRow),
  );
}

// Gives the nodes that it found.
function showSearch(query) {
  const wanted = query.toLowerCase(), has = (name) => name?.toLowerCase().includes(wanted);
  const found = [...nodes.values()].filter(
    (node) => has(node.name) || has(node.type) || node.outputs.some((value) => has(value.name)),
  );
  const place = (node) =>
    node.tasks.length ? taskLinks(node.tasks.slice(0, 20), node) : faint("in no kernel: folded, merged or unused");
  showDetails(
    html("h2", {}, `${counted(found.length, "node")} found`),
    table("", found, (node) => row(shortened(node.type, 24), [node.name, html("br", {}), place(node)])),
  );
  return found;
}
