// The two views: the whole graph, and one column's neighbourhood. Each has `nodes`, `routes` and `captions`.

const ROW_HEIGHT = 42;

const isIncident = (line, column) => line.from === column || line.to === column;
const getOtherEndpoint = (line, column) => (line.from === column ? line.to : line.from);

function buildFullView({ columns, lines, usesDots }) {
  const degrees = columns.map(() => 0);
  for (const { from, to } of lines) for (const endpoint of [from, to]) degrees[endpoint] += 1;
  const nodes = new Map();
  columns.forEach((column, index) => {
    if (column.position) nodes.set(index, { ...column, radius: usesDots && 3.5 + 1.6 * Math.sqrt(degrees[index]) });
  });
  const routes = lines.map((line) => [line, line.route ?? routeArc(nodes.get(line.from), nodes.get(line.to), 0.07)]);
  return { nodes, routes: new Map(routes), captions: [] };
}

/** Return the group of `column`'s neighbour along `line`: "parents", "children" or "unoriented". */
function classifyNeighbour(data, line, column) {
  if (data.edges[line.edges[0]].kind !== "directed") return "unoriented";
  return line.to === column ? "parents" : "children";
}

/** Parents go on the left and children on the right. Unoriented neighbours go below the shorter of the two. */
function buildNeighbourhoodView(data, column, isNarrow) {
  const lines = data.lines.filter((line) => isIncident(line, column));
  const linesByNeighbour = Map.groupBy(lines, (line) => getOtherEndpoint(line, column));
  const groups = { parents: [], children: [], unoriented: [] };
  for (const [neighbour, [line]] of linesByNeighbour) groups[classifyNeighbour(data, line, column)].push(neighbour);
  const sides = [[["Causes", groups.parents]], [["Effects", groups.children]]];
  sides[Number(groups.children.length < groups.parents.length)].push(["No sure direction", groups.unoriented]);

  const centre = { ...data.columns[column], position: [0, 0], isHighlighted: true };
  const [nodes, captions] = [new Map([[column, centre]]), []];
  sides.forEach((side, isRight) => {
    const rows = side.flatMap(([caption, members]) => (members.length ? [caption, ...members] : []));
    const direction = isRight ? 1 : -1;
    const offset = centre.width / 2 + (isNarrow ? 45 : 110) + 4 * rows.length;
    rows.forEach((row, index) => {
      const y = ROW_HEIGHT * (index - rows.length / 2);
      if (typeof row === "string")
        captions.push({ text: row, position: [direction * offset, y + 8], anchor: isRight ? "start" : "end" });
      else nodes.set(row, { ...data.columns[row], position: [direction * (offset + data.columns[row].width / 2), y] });
    });
  });
  const routes = lines.map((line) => {
    const neighbour = getOtherEndpoint(line, column);
    const route = routeToNeighbour(centre, nodes.get(neighbour), line === linesByNeighbour.get(neighbour)[0] ? 0 : 10);
    return [line, line.from === column ? route : route.toReversed()];
  });
  return { nodes, routes: new Map(routes), captions };
}

/** Route between the facing sides of two boxes. Start points are spread out, so that arrowheads do not overlap. */
function routeToNeighbour(centre, { position: [x, y], width }, yOffset) {
  const direction = Math.sign(x);
  const start = [(direction * centre.width) / 2, 13 * Math.tanh(y / 90) + yOffset];
  const end = [x - (direction * width) / 2, y + yOffset];
  const middleX = (start[0] + end[0]) / 2;
  return [start, [middleX, start[1] + y / 3], [middleX, end[1]], end];
}
