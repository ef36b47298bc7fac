// Distribution-equivalent cyclic models: the first beside any other, in one layout, with differing edges highlighted.

const DIFFERENCE_COLOUR = "#8a2fb8";
const MAX_CIRCULAR_LAYOUT_NODES = 16;

/**
 * Return a model's weights, keyed by "cause effect", and its spectral radius.
 * `index` is a zero-based BigInt, whose mixed-radix digits select each component's permutation.
 */
function assembleModel({ equations, components }, index) {
  const equationByColumn = new Map(Object.keys(equations).map((column) => [Number(column), column]));
  let spectralRadius = 0;
  for (const { members, permutations, radii } of components) {
    const digit = Number(index % BigInt(permutations.length));
    index /= BigInt(permutations.length);
    members.forEach((member, rank) => equationByColumn.set(member, permutations[digit][rank]));
    spectralRadius = Math.max(spectralRadius, radii[digit]);
  }
  const weights = new Map();
  for (const [effect, row] of equationByColumn) {
    for (const [cause, coefficient] of Object.entries(equations[row])) {
      if (Number(cause) !== effect) weights.set(`${cause} ${effect}`, -coefficient / equations[row][effect]);
    }
  }
  return { weights, spectralRadius };
}

/** In a circular layout no edge of any model crosses a node. A large graph keeps the explorer's layout. */
function computeModelLayout(data) {
  const { nodes } = buildFullView(data);
  if (nodes.size > MAX_CIRCULAR_LAYOUT_NODES) return nodes;
  const sorted = [...nodes.values()].sort((a, b) => a.position[1] - b.position[1] || a.position[0] - b.position[0]);
  const radius = Math.max(130, 17 * nodes.size);
  sorted.forEach((node, rank) => {
    const angle = (2 * Math.PI * rank) / nodes.size;
    node.position = [-1.6 * radius * Math.cos(angle), -radius * Math.sin(angle)];
  });
  return nodes;
}

function createModelFigure(data, number, model, otherModel) {
  const nodes = computeModelLayout(data);
  const edges = [...model.weights].map(([key, weight]) => {
    const [source, target] = key.split(" ").map((column) => nodes.get(Number(column)));
    const isShared = otherModel.weights.has(key);
    const style = {
      kind: "directed",
      colour: isShared ? "#8794a1" : DIFFERENCE_COLOUR,
      width: isShared ? 1.3 : 2.6,
      label: !data.usesDots && String(Number(weight.toPrecision(2))),
    };
    return source && target && drawEdge(routeArc(source, target, -0.12), style);
  });
  const differenceCount = [...model.weights.keys()].filter((key) => !otherModel.weights.has(key)).length;
  const stability = model.spectralRadius < 1 ? "stable" : "unstable";
  const caption = html(
    "figcaption",
    {},
    html("b", { style: `color: ${TEXT_COLOUR}` }, `Model ${number}: ${stability}. `),
    `In the long run a disturbance is multiplied by ${model.spectralRadius.toPrecision(2)} at each step. `,
    html(
      "span",
      { style: `color: ${DIFFERENCE_COLOUR}` },
      `Purple: ${formatCount(differenceCount, "edge")} that the other lacks.`,
    ),
  );
  const scene = drawScene(edges, [...nodes.values()].map(drawNode));
  return html("figure", {}, caption, svg("svg", { role: "img", "aria-label": `Model ${number}` }, scene));
}

function initModels(data) {
  const field = getElement("model-number");
  const [modelCount, firstModel] = [BigInt(data.models.count), assembleModel(data.models, 0n)];

  function showModel(offset) {
    const requested = (/^\d+$/.test(field.value) ? BigInt(field.value) : 2n) + offset;
    const number = requested < 2n ? 2n : requested > modelCount ? modelCount : requested;
    const model = assembleModel(data.models, number - 1n);
    field.value = number;
    getElement("previous-model").disabled = number === 2n;
    getElement("next-model").disabled = number === modelCount;
    setChildren(
      getElement("model-pair"),
      createModelFigure(data, 1, firstModel, model),
      createModelFigure(data, number, model, firstModel),
    );
    // Both figures share one viewBox, so that each column has the same position in both.
    const images = [...getElement("model-pair").querySelectorAll("svg")];
    const { x, y, width, height } = images[0].getBBox();
    for (const image of images) image.setAttribute("viewBox", `${x - 40} ${y - 25} ${width + 80} ${height + 50}`);
  }

  getElement("previous-model").addEventListener("click", () => showModel(-1n));
  getElement("next-model").addEventListener("click", () => showModel(1n));
  field.addEventListener("change", () => showModel(0n));
  showModel(0n);
}
