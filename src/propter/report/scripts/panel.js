// The side panel: the questions, or the details of the selected column or pair.

const NEIGHBOUR_HEADINGS = {
  parents: "Its causes",
  children: "Its effects",
  unoriented: "Linked, with no sure direction",
};

class Panel {
  /** An array of zero, one or two column indices; and the edge between two, if there is one. */
  selection = [];
  edge = undefined;

  /** This outlives the element, which a new search replaces. */
  scrollTop = 0;

  constructor(data, backend, explorer) {
    Object.assign(this, { data, backend, explorer, element: getElement("panel") });
    this.element.addEventListener("scroll", () => (this.scrollTop = this.element.scrollTop));
  }

  select(selection, edge) {
    const findEdge = (first, second) => this.data.edges.find(({ from, to }) => from === first && to === second);
    this.selection = selection;
    this.edge = edge ?? findEdge(...selection) ?? findEdge(selection[1], selection[0]);
    this.render();
    this.element.scrollTop = 0;
  }

  render() {
    const { selection } = this;
    const hadKeyboardFocus = this.element.contains(document.activeElement);
    const backLabel = this.data.canCorrect ? "← Questions" : "← Back";
    const backButton =
      selection.length > 0 && createLinkButton(backLabel, () => this.explorer.selectColumns([]), "back");
    const renderContent = [this.#renderQuestions, this.#renderColumn, this.#renderPair][selection.length];
    setChildren(this.element, backButton, renderContent.call(this, ...selection));
    if (hadKeyboardFocus) this.element.focus({ preventScroll: true });
  }

  #renderQuestions() {
    const hint = html("p", { class: "muted" }, "Choose any column or edge in the graph to see its evidence.");
    if (!this.data.canCorrect) return [html("h2", {}, html("b", {}, "Explore the graph")), hint];
    const cards = createQuestionCards(this.data, this.backend, () => this.render());
    const introduction = cards.length
      ? "These answers would settle the most. Skip any that you are unsure of."
      : "There is nothing more to ask.";
    return [
      html("h2", {}, html("b", {}, "What do you already know?")),
      html("p", { class: "muted" }, introduction),
      cards,
      createStatementList(this.data, this.backend) || hint,
    ];
  }

  #renderColumn(column) {
    const { data } = this;
    const { name, type } = data.columns[column];
    const lines = this.explorer.visibleLines.filter((line) => isIncident(line, column));
    const hiddenCount = data.lines.filter((line) => isIncident(line, column)).length - lines.length;
    const createItem = (line) => {
      const [edge, neighbour] = [data.edges[line.edges[0]], data.columns[getOtherEndpoint(line, column)]];
      const details = [edge.shape, edge.probability?.toFixed(2)].filter(Boolean).join(" · ");
      const button = createLinkButton(neighbour.name, () => this.explorer.selectColumns([line.from, line.to], edge));
      return html("li", {}, button, html("span", { class: "muted" }, details));
    };
    const groups = Object.entries(NEIGHBOUR_HEADINGS).map(([group, heading]) => {
      const members = lines.filter((line) => classifyNeighbour(data, line, column) === group);
      return members.length > 0 && [html("h3", {}, heading), html("ul", {}, members.map(createItem))];
    });
    const lags = data.edges.filter((edge) => edge.from === column && edge.to === column).map((edge) => edge.lag);
    const selectPair = ({ target }) => {
      const other = data.columns.findIndex((candidate) => candidate.name === target.value);
      if (other >= 0 && other !== column) this.explorer.selectColumns([column, other]);
    };
    return [
      html("h2", {}, html("b", {}, name), " ", html("small", {}, type)),
      data.canCorrect && html("div", { class: "choices" }, createRoleButtons(data, this.backend, name)),
      lags.length > 0 && html("p", {}, `It follows its own past, at lag ${lags.sort((a, b) => a - b).join(", ")}.`),
      groups,
      hiddenCount > 0 && html("p", { class: "muted" }, `The slider hides ${formatCount(hiddenCount, "link")}.`),
      lines.length + hiddenCount === 0 &&
        html("p", {}, "No link to another column was found. That does not prove that there is none."),
      html("h3", {}, "Why is there an edge, or none, with…"),
      html("input", {
        id: "other-column",
        list: "column-names",
        placeholder: "Another column",
        "aria-label": "Another column",
        onchange: selectPair,
      }),
    ];
  }

  #renderPair(first, second) {
    const { data, edge } = this;
    if (edge) [first, second] = [edge.from, edge.to];
    const [cause, effect] = [first, second].map((index) => data.columns[index].name);
    const [heading, evidence] = [html("h2", { id: "claim" }, `${cause} and ${effect}`), html("div", { id: "why" })];
    const createParagraph = (sentence) => html("p", {}, highlightNames(sentence));
    const createDetails = ([claim, ...sentences]) =>
      html("details", {}, html("summary", {}, highlightNames(claim)), sentences.map(createParagraph));
    const isOfEdge = ([claim]) => claim[1] === edge?.source;
    this.backend.explainPair(first, second).then((explanations) => {
      explanations ??= [buildFallbackExplanation(data, first, second, edge !== undefined)];
      const [[claim, ...sentences], ...otherLags] = explanations.toSorted((a, b) => isOfEdge(b) - isOfEdge(a));
      setChildren(heading, highlightNames(claim));
      setChildren(evidence, sentences.map(createParagraph), otherLags.map(createDetails));
    });
    return [
      heading,
      edge?.truth &&
        html("p", { style: `color: ${TRUTH_COLOURS[edge.truth]}` }, `Against the true graph: ${edge.truth}.`),
      data.canCorrect &&
        html("div", { class: "choices" }, createEdgeButtons(data, this.backend, [cause, effect], edge)),
      drawPairPlot(data, edge?.source ?? cause, effect),
      evidence,
    ];
  }
}
