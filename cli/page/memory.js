// The arena: each intermediate as a rectangle, from its first task to its last, at its offset.

function drawSlot(tensor, xOf, yOf) {
  const users = [...tensor.writers, ...tensor.readers].map((task) => task.index);
  const first = users.reduce((a, b) => Math.min(a, b)), last = largest(users);
  const writer = tasks[first], top = yOf(tensor.offset + tensor.bytes);
  const about = `${tensor.type}\n${bytesText(tensor.bytes)} at ${tensor.offset}\ntasks ${first} to ${last}, from ${writer.title}`;
  // Equal kernels have one colour, so that the layers of a model show.
  const hue = ((writer.kernels[0] ?? first) * 137.5) % 360;
  tensor.element = svg(
    "rect",
    {
      class: "slot",
      x: xOf(first),
      y: top,
      width: xOf(last + 1) - xOf(first),
      height: Math.max(1.5, yOf(tensor.offset) - top),
      fill: `hsl(${hue} 55% 58%)`,
      onclick: () => choose(writer),
    },
    svg("title", {}, about),
  );
  return tensor.element;
}

function memoryCaption(slots) {
  const apart = slots.reduce((sum, tensor) => sum + tensor.bytes, 0);
  const dynamic = [...tensors.values()].filter((tensor) => tensor.place === "dynamic").length;
  const isSymbolic = facts.inputs.some((port) => port.shape?.some((size) => typeof size !== "number"));
  return [
    slots.length
      ? `The arena of ${bytesText(facts.plan.arena_bytes)} holds ${counted(slots.length, "intermediate")}, of ${bytesText(apart)} in all.`
      : "No intermediate lies in the arena.",
    dynamic && `Data decides the sizes of ${dynamic} more, which are not drawn.`,
    isSymbolic && !facts.given.length && "Symbolic sizes are 1 here; --shape gives real ones.",
  ].filter(Boolean).join(" ");
}

function drawMemory() {
  const slots = [...tensors.values()].filter((tensor) => tensor.place === "arena");
  const left = 80, top = 20, width = 720, height = 480, arena = facts.plan.arena_bytes || 1;
  const xOf = (index) => left + (width * index) / tasks.length;
  const yOf = (offset) => top + height * (1 - offset / arena);
  const label = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);
  const offsets = [0, 1, 2, 3, 4].map((quarter) => (arena * quarter) / 4);
  const step = Math.ceil(tasks.length / 12);
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${left + width + 20} ${top + height + 50}` },
    offsets.map((offset) => [
      svg("path", { class: "rule", d: `M${left},${yOf(offset)}h${width}` }),
      label(left - 6, yOf(offset) + 4, "end", bytesText(offset)),
    ]),
    slots.map((tensor) => drawSlot(tensor, xOf, yOf)),
    tasks
      .filter((task) => task.index % step === 0)
      .map((task) => label(xOf(task.index + 0.5), top + height + 16, "middle", `${task.index}`)),
    label(left + width / 2, top + height + 38, "middle", "time, in tasks →   (offset ↑)"),
  );
  byId("memory").replaceChildren(html("p", {}, memoryCaption(slots)), slots.length ? picture : "");
}
