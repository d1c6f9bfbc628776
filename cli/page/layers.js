// Drawing boxes in rows, with edges that lead down. It serves the kernels, and the nodes in each.

// Each box has a width, a height and `sources`, which come before it.
function rowsOf(boxes, mostInRow) {
  for (const box of boxes) box.row = largest(box.sources.map((source) => source.row + 1));
  // A box moves down to its first reader, so that a mask or a table lies beside its use.
  for (const box of [...boxes].reverse()) {
    box.row = box.latest ?? box.row;
    for (const source of box.sources) source.latest = Math.min(source.latest ?? Infinity, box.row - 1);
  }
  const levels = [];
  for (const box of boxes) (levels[box.row] ??= []).push(box);
  const rows = [];
  for (const level of levels.filter(Boolean))
    for (let i = 0; i < level.length; i += mostInRow) rows.push({ boxes: level.slice(i, i + mostInRow) });
  rows.forEach((row, index) => row.boxes.forEach((box) => (box.row = index)));
  return rows;
}

// Gives each box its x and y. Rows are centred, and ordered by where their sources are.
function placeRows(rows, gap) {
  const middle = (box) => box.x + box.width / 2;
  let y = 0;
  for (const row of rows) {
    for (const box of row.boxes)
      box.pull = box.sources.reduce((sum, source) => sum + middle(source), 0) / (box.sources.length || 1);
    row.boxes.sort((a, b) => a.pull - b.pull);
    row.half = (row.boxes.reduce((sum, box) => sum + box.width + gap, 0) - gap) / 2;
    let x = -row.half;
    for (const box of row.boxes) {
      Object.assign(box, { x, y });
      x += box.width + gap;
    }
    Object.assign(row, { top: y, bottom: y + largest(row.boxes.map((box) => box.height)) });
    y = row.bottom + gap;
  }
}

// An edge that skips rows runs in a lane to their right, which its source keeps for all its readers.
function assignLanes(boxes, rows, gap) {
  for (const box of boxes)
    for (const source of box.sources) source.lastRow = Math.max(source.lastRow ?? 0, box.row);
  const spanning = boxes.filter((box) => box.lastRow > box.row + 1);
  spanning.sort((a, b) => a.lastRow - a.row - (b.lastRow - b.row));
  const reach = rows.map((row) => row.half);
  for (const box of spanning) {
    box.lane = largest(reach.slice(box.row + 1, box.lastRow)) + gap / 3;
    reach.fill(box.lane, box.row + 1, box.lastRow);
  }
  return largest(reach);
}

function edgePath(source, box, rows) {
  const bend = (x, top, toX, bottom) =>
    `V${top}C${x},${(top + bottom) / 2} ${toX},${(top + bottom) / 2} ${toX},${bottom}`;
  const isLong = box.row > source.row + 1;
  const share = isLong ? 0.8 : 0.5;
  const from = source.x + source.width * share, to = box.x + box.width * share;
  const start = `M${from},${source.y + source.height}`, top = rows[source.row].bottom;
  if (!isLong) return start + bend(from, top, to, box.y);
  return (
    start +
    bend(from, top, source.lane, rows[source.row + 1].top) +
    bend(source.lane, rows[box.row - 1].bottom, to, box.y)
  );
}

// The drawing reaches from -left to width - left.
function layOut(boxes, gap, mostInRow) {
  const rows = rowsOf(boxes, mostInRow);
  placeRows(rows, gap);
  const left = largest(rows.map((row) => row.half));
  const width = left + assignLanes(boxes, rows, gap);
  const edges = boxes.flatMap((box) =>
    box.sources.map((source) => ({ source, box, path: edgePath(source, box, rows) })),
  );
  return { left, width, height: rows.at(-1)?.bottom ?? 0, edges };
}
