// The sortable, filterable table of edges.

const COLLAPSED_ROW_COUNT = 10;

/** Each column has a heading, a sort value, and optionally a cell renderer. A column with no values is omitted. */
function listTableColumns(data) {
  const renderProbability = ({ probability }) => [
    html("i", { class: "bar", style: `--fill: ${100 * probability}%` }),
    probability.toFixed(2),
  ];
  return [
    {
      heading: "From",
      getValue: (edge) => data.columns[edge.from].name,
      renderCell: (edge) => html("button", { class: "link" }, data.columns[edge.from].name),
    },
    {
      heading: "Link",
      getValue: (edge) => edge.kind,
      renderCell: (edge) => html("span", { title: edge.kind }, EDGE_KINDS[edge.kind].symbol),
    },
    { heading: "To", getValue: (edge) => data.columns[edge.to].name },
    { heading: "Lag", getValue: (edge) => edge.lag, isNumeric: true },
    { heading: "Probability", getValue: (edge) => edge.probability, renderCell: renderProbability, isNumeric: true },
    {
      heading: "Effect",
      getValue: (edge) => edge.shape || null,
      renderCell: (edge) => html("span", { class: ["negative", "", "positive"][edge.sign + 1] }, edge.shape),
    },
    {
      heading: "Slope",
      getValue: (edge) => edge.weight?.[0] ?? null,
      renderCell: (edge) => edge.weight[1],
      isNumeric: true,
    },
    {
      heading: "Truth",
      getValue: (edge) => edge.truth,
      renderCell: (edge) => html("span", { style: `color: ${TRUTH_COLOURS[edge.truth]}` }, edge.truth),
    },
  ].filter((column) => data.edges.some((edge) => column.getValue(edge) !== null));
}

function initEdgeTable(data, explorer) {
  const columns = listTableColumns(data);
  const rows = data.edges.map((edge) => {
    const cells = columns.map(({ getValue, renderCell = getValue, isNumeric }) =>
      html("td", { class: isNumeric && "number" }, getValue(edge) !== null && renderCell(edge)),
    );
    const onclick = () => explorer.revealColumns(edge.from === edge.to ? [edge.from] : [edge.from, edge.to], edge);
    const values = columns.map(({ getValue }) => getValue(edge) ?? "");
    return { edge, element: html("tr", { onclick }, cells), searchText: values.join(" ").toLowerCase() };
  });
  const [body, expandButton] = [html("tbody"), getElement("more-edges")];
  let isCollapsed = true;

  function renderRows() {
    const terms = getElement("filter").value.toLowerCase().split(/\s+/);
    const matches = rows.filter(({ searchText }) => terms.every((term) => searchText.includes(term)));
    // Every row stays in the document, since only the screen is filtered, and not the print.
    for (const { element } of rows) element.className = "filtered";
    matches.forEach(
      ({ element }, index) => (element.className = isCollapsed && index >= COLLAPSED_ROW_COUNT ? "collapsed" : ""),
    );
    setChildren(
      body,
      rows.map((row) => row.element),
      !matches.length &&
        html("tr", { class: "interactive" }, html("td", { colspan: columns.length }, "No edge matches.")),
    );
    expandButton.hidden = matches.length <= COLLAPSED_ROW_COUNT;
    expandButton.textContent = isCollapsed ? `Show all ${matches.length.toLocaleString("en")}` : "Show fewer";
  }

  function sortRows({ getValue, isNumeric }, heading) {
    const direction = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = direction > 0 ? "ascending" : "descending";
    rows.sort((first, second) => {
      const [a, b] = [getValue(first.edge), getValue(second.edge)];
      if (a === null || b === null) return (a === null) - (b === null);
      return direction * (isNumeric ? a - b : a.localeCompare(b, undefined, { numeric: true }));
    });
    renderRows();
  }

  const headings = columns.map((column, index) =>
    html(
      "th",
      { class: column.isNumeric && "number", scope: "col" },
      createLinkButton(column.heading, () => sortRows(column, headings[index])),
    ),
  );
  setChildren(getElement("edge-table"), html("thead", {}, html("tr", {}, headings)), body);
  getElement("filter").addEventListener("input", renderRows);
  expandButton.addEventListener("click", () => {
    isCollapsed = !isCollapsed;
    renderRows();
  });
  renderRows();
}
