// The legend. It lists only the colours and marks that occur in the graph.

function listLegendEntries(data, coloursByTruth) {
  const edges = data.lines.flatMap((line) => line.edges.map((index) => data.edges[index]));
  const createEntry = (label, style, predicate) =>
    edges.some(predicate) && { label, style: { kind: "undirected", colour: TEXT_COLOUR, width: 1.6, ...style } };
  const signLabels = [
    [1, "more goes with more"],
    [-1, "more goes with less"],
    [0, edges.some((edge) => edge.shape) ? "no single sign" : "sign unknown without the data"],
  ];
  const colourEntries = coloursByTruth
    ? Object.entries(TRUTH_COLOURS).map(([label, colour]) =>
        createEntry(label, { colour, width: 3 }, (edge) => edge.truth === label),
      )
    : signLabels.map(([sign, label]) =>
        createEntry(label, { colour: SIGN_COLOURS[sign], width: 3 }, (edge) => edge.sign === sign),
      );
  const kindLabels = {
    directed: "cause to effect",
    ...(data.undirectedIsCycle && { undirected: "no arrow: on one loop" }),
    ...(data.lines.every(({ grade }) => grade !== "confounded") && { bidirected: "a hidden cause" }),
    "circle-arrow": "a cause, or a hidden one",
    "circle-circle": "either way, or a hidden cause",
    "circle-tail": "one end undetermined",
  };
  return [
    ...colourEntries,
    ...Object.entries(kindLabels).map(([kind, label]) => createEntry(label, { kind }, (edge) => edge.kind === kind)),
    ...data.gradeLabels.map(([grade, label]) => {
      const count = data.lines.filter((line) => line.grade === grade).length;
      const style = { kind: grade === "confounded" ? "bidirected" : "undirected", ...GRADE_STYLES[grade] };
      return createEntry(`${count.toLocaleString("en")} ${label}`, style, () => count > 0);
    }),
  ].filter(Boolean);
}

function drawLegendKey(style, x = 0, y = 6) {
  const route = [0, 12, 18, 30].map((offset) => [x + offset, y]);
  return drawEdge(route, style);
}

function showLegend(entries) {
  const items = entries.map(({ label, style }) =>
    html("span", {}, svg("svg", { width: 31, height: 12 }, drawLegendKey(style)), label),
  );
  setChildren(getElement("legend"), items);
}
