// The interactive graph, with its search field and toolbar.

const MAX_LISTED_ISOLATED_NODES = 12;
const MAX_LABELLED_LINES = 15;
const MAX_SMALL_GRAPH_COLUMNS = 7;

class Explorer {
  /** The index of the column whose neighbourhood is drawn, or null for the whole graph. */
  focus = null;

  /** The grade of the trust bar whose lines are highlighted, or null. */
  grade = null;

  constructor(data, backend) {
    Object.assign(this, { data, backend, canvas: getElement("canvas") });
    this.panel = new Panel(data, backend, this);
    this.viewport = new Viewport(this.canvas, (scale) => this.#hideOverlappingLabels(scale));
    getElement("graph").classList.toggle("small", data.columns.length <= MAX_SMALL_GRAPH_COLUMNS);
    this.#bindControls();
    this.#listIsolatedNodes();
    this.#drawGraph();
    this.selectColumns([]);
  }

  get coloursByTruth() {
    return getElement("by-truth")?.checked ?? false;
  }

  /** The entries for the lines that are drawn. */
  get legendEntries() {
    return listLegendEntries({ ...this.data, lines: [...this.lines.keys()] }, this.coloursByTruth);
  }

  /** The lines that the slider leaves. */
  get visibleLines() {
    const minProbability = getElement("slider")?.valueAsNumber ?? 0;
    return this.data.lines.filter((line) => (this.data.edges[line.edges[0]].probability ?? 1) >= minProbability);
  }

  /**
   * One column index shows its neighbourhood. Two are highlighted, in the current view if it contains both.
   * Of several edges between them, `edge` is the one to show; by default, one from the first to the second.
   */
  selectColumns(selection, edge = null) {
    const keepsFocus =
      selection.length === 2 && selection.includes(this.focus) && selection.every((index) => this.nodes.has(index));
    const focus = selection.length === 1 ? selection[0] : keepsFocus ? this.focus : null;
    if (focus !== this.focus) {
      const hadKeyboardFocus = this.canvas.contains(document.activeElement);
      this.focus = focus;
      this.#drawGraph();
      if (hadKeyboardFocus) this.canvas.focus({ preventScroll: true });
    }
    this.grade = null;
    this.panel.select(selection, edge);
    this.#updateHighlights();
  }

  /** Select from elsewhere on the page, and scroll the panel into view. */
  revealColumns(selection, edge = null) {
    this.selectColumns(selection, edge);
    this.panel.element.scrollIntoView({ block: "nearest" });
    this.panel.element.focus({ preventScroll: true });
  }

  /** Take over the selection of the explorer of an earlier search. */
  restoreView({ data, panel }) {
    const selection = panel.selection.map((index) =>
      this.data.columns.findIndex(({ name }) => name === data.columns[index].name),
    );
    if (!selection.includes(-1)) this.selectColumns(selection);
    this.panel.element.scrollTop = panel.scrollTop;
  }

  #drawGraph(keepsViewport = false) {
    const [data, focus] = [{ ...this.data, lines: this.visibleLines }, this.focus];
    const view =
      focus === null ? buildFullView(data) : buildNeighbourhoodView(data, focus, this.canvas.clientWidth < 500);
    this.lines = new Map([...view.routes].map(([line, route]) => [line, this.#createLineShape(line, route)]));
    this.nodes = new Map(
      [...view.nodes].map(([index, node]) => [index, { ...node, shape: this.#createNodeShape(index, node) }]),
    );
    const captions = view.captions.map(({ text, position, anchor }) =>
      drawOutlinedText(text, position, { "text-anchor": anchor, fill: MUTED_COLOUR, "font-size": 12 }),
    );
    const placeholder =
      view.nodes.size === 0 && drawOutlinedText("There are no edges to draw.", [0, 0], { fill: MUTED_COLOUR });
    const nodeShapes = [...this.nodes.values()].map((node) => node.shape);
    this.scene = drawScene([...this.lines.values()], nodeShapes, captions, placeholder);
    setChildren(this.canvas, this.scene);
    if (keepsViewport) this.#hideOverlappingLabels(this.viewport.scale);
    else this.viewport.fit(this.scene.getBBox());
    showLegend(this.legendEntries);
  }

  #createLineShape(line, route) {
    const edges = line.edges.map((index) => this.data.edges[index]);
    const style = computeLineStyle(edges, line.grade, this.coloursByTruth);
    const hidesLabel = this.data.lines.length > MAX_LABELLED_LINES && this.focus === null;
    const shape = drawEdge(route, hidesLabel ? { ...style, label: false } : style);
    const title = `${edges[0].source} ${EDGE_KINDS[style.kind].symbol} ${this.data.columns[edges[0].to].name}`;
    return populateElement(shape, { onclick: () => this.selectColumns([line.from, line.to], edges[0]) }, [
      svg("title", {}, title),
    ]);
  }

  #createNodeShape(index, node) {
    const isHighlighted = node.isHighlighted || node.name === this.backend.knowledge.outcome;
    const onclick = () => this.selectColumns([index]);
    const onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      onclick();
    };
    // Dots are outside the tab order, since there may be hundreds. The search field reaches them.
    const tabindex = node.radius ? -1 : 0;
    return populateElement(drawNode({ ...node, isHighlighted }), { role: "button", tabindex, onclick, onkeydown });
  }

  #updateHighlights() {
    const { selection, edge } = this.panel;
    for (const [line, shape] of this.lines) {
      const isSelected = line.edges.some((index) => this.data.edges[index] === edge);
      shape.classList.toggle("selected", isSelected);
      shape.classList.toggle("faded", this.grade ? line.grade !== this.grade : selection.length === 2 && !isSelected);
    }
    getElement("whole-graph").hidden = this.focus === null && this.grade === null;
    for (const [index, { shape }] of this.nodes) shape.classList.toggle("selected", selection.includes(index));
  }

  /** A dot's label has a constant size on screen, and is hidden if it overlaps that of a node of higher degree. */
  #hideOverlappingLabels(scale) {
    if (!this.data.usesDots || this.focus !== null) return;
    this.scene.setAttribute("font-size", 11.5 / scale);
    const visibleLabels = [];
    for (const { position, width, shape } of [...this.nodes.values()].sort((a, b) => b.radius - a.radius)) {
      const [x, y] = position.map((value) => value * scale);
      const isOverlapped = visibleLabels.some(
        (other) => Math.abs(y - other.y) < 26 && Math.abs(x - other.x) < (width + other.width) / 2,
      );
      shape.classList.toggle("overlapped", isOverlapped);
      if (!isOverlapped) visibleLabels.push({ x, y, width });
    }
  }

  #bindControls() {
    const options = this.data.columns.map(({ name }) => html("option", { value: name }));
    setChildren(getElement("column-names"), options);
    getElement("search").addEventListener("change", ({ target }) => {
      this.#searchColumns(target.value.trim());
      target.value = ""; // Otherwise the same query would fire no event.
    });
    for (const button of document.querySelectorAll("[data-grade]"))
      button.addEventListener("click", () => this.#highlightGrade(button.dataset.grade));
    getElement("whole-graph").addEventListener("click", () => this.selectColumns([]));
    getElement("graph").addEventListener("keydown", ({ key }) => key === "Escape" && this.selectColumns([]));
    getElement("to-questions")?.addEventListener("click", (event) => {
      event.preventDefault();
      this.revealColumns([]);
    });
    getElement("by-truth")?.addEventListener("change", () => {
      this.#drawGraph();
      this.#updateHighlights();
    });
    getElement("slider")?.addEventListener("input", ({ target }) => {
      getElement("min-probability").value = target.valueAsNumber.toFixed(2);
      this.#drawGraph(this.focus === null);
      if (this.panel.selection.length === 1) this.panel.render();
      this.#updateHighlights();
    });
    const zoomActions = {
      in: () => this.viewport.zoom(1.4),
      out: () => this.viewport.zoom(1 / 1.4),
      fit: () => this.viewport.fit(),
    };
    for (const button of document.querySelectorAll("[data-zoom]"))
      button.addEventListener("click", zoomActions[button.dataset.zoom]);
  }

  #highlightGrade(grade) {
    if (getElement("slider")) getElement("slider").value = 0;
    getElement("slider")?.dispatchEvent(new Event("input"));
    this.selectColumns([]);
    this.grade = grade;
    this.#updateHighlights();
    getElement("graph").scrollIntoView();
  }

  /** Select the first exact match; or else the first by prefix, and then by substring, ignoring case. */
  #searchColumns(query) {
    if (!query) return this.selectColumns([]);
    const lowercase = query.toLowerCase();
    const matchIndex = [
      ({ name }) => name === query,
      ({ name }) => name.toLowerCase().startsWith(lowercase),
      ({ name }) => name.toLowerCase().includes(lowercase),
    ]
      .map((predicate) => this.data.columns.findIndex(predicate))
      .find((index) => index >= 0);
    if (matchIndex === undefined) showToast(`No column in the graph has “${query}” in its name.`);
    else this.selectColumns([matchIndex]);
  }

  #listIsolatedNodes() {
    const isolated = [...this.data.columns.entries()].filter(([, column]) => !column.position);
    const buttons = isolated
      .slice(0, MAX_LISTED_ISOLATED_NODES)
      .map(([index, { name }], rank) => [
        rank ? ", " : "No link: ",
        createLinkButton(name, () => this.selectColumns([index])),
      ]);
    const hiddenCount = isolated.length - MAX_LISTED_ISOLATED_NODES;
    setChildren(getElement("isolated-nodes"), buttons, hiddenCount > 0 && ` and ${hiddenCount} more`);
  }
}
