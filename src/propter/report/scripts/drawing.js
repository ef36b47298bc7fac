// Nodes and edges as SVG. Colours are attributes, not CSS, so that an exported image looks the same.

const TEXT_COLOUR = "#17222e";
const MUTED_COLOUR = "#566574";
const SIGN_COLOURS = { 1: "#1f66b0", 0: "#6b7785", "-1": "#c2500a" };
const TRUTH_COLOURS = {
  right: "#1d8a73",
  "link right": "#6b7785",
  backwards: "#c98a00",
  "not in the truth": "#b3261e",
};
const BOX_HEIGHT = 30;
/** The stroke of each grade of the trust bar. The others are solid. */
const GRADE_STYLES = { stated: { hasDot: true }, unoriented: { dashes: "7 4" }, doubtful: { dashes: "2 3" } };
const FONT = "system-ui, Helvetica, Arial, sans-serif";

/** For each kind of edge: the marks at its source and its target, and its symbol in text. */
const EDGE_KINDS = {
  directed: { marks: [null, "arrow"], symbol: "→" },
  undirected: { marks: [null, null], symbol: "—" },
  bidirected: { marks: ["arrow", "arrow"], symbol: "↔" },
  "circle-arrow": { marks: ["circle", "arrow"], symbol: "∘→" },
  "circle-circle": { marks: ["circle", "circle"], symbol: "∘–∘" },
  "circle-tail": { marks: ["circle", null], symbol: "∘—" },
};

const computeDistance = ([x1, y1], [x2, y2]) => Math.hypot(x2 - x1, y2 - y1);

/** Return the point at `distance` from `start` in the direction of `end`. */
function moveTowards(start, end, distance) {
  const fraction = distance / (computeDistance(start, end) || 1);
  return start.map((value, axis) => value + fraction * (end[axis] - value));
}

/** Return where the ray from a node's centre to `point` crosses its outline: a circle if it has a radius, or a box. */
function intersectOutline(node, point) {
  if (node.radius) return moveTowards(node.position, point, node.radius + 1);
  const [dx, dy] = point.map((value, axis) => Math.abs(value - node.position[axis]));
  const fraction = Math.min(node.width / 2 / dx, BOX_HEIGHT / 2 / dy, 1);
  return moveTowards(node.position, point, fraction * computeDistance(node.position, point));
}

/** Return the Bézier control points of an arc, whose apex is offset to the right by `curvature` times its length. */
function routeArc(source, target, curvature = 0) {
  const [[x1, y1], [x2, y2]] = [source.position, target.position];
  const apex = [(x1 + x2) / 2 - curvature * (y2 - y1), (y1 + y2) / 2 + curvature * (x2 - x1)];
  const [start, end] = [intersectOutline(source, apex), intersectOutline(target, apex)];
  const getControlPoint = (point) => moveTowards(point, apex, 0.66 * computeDistance(point, apex));
  return [start, getControlPoint(start), getControlPoint(end), end];
}

function drawEndpointMark(mark, tip, tangentPoint, size, colour) {
  const [x, y] = moveTowards(tip, tangentPoint, mark === "circle" ? size / 2 : size);
  if (mark === "circle")
    return svg("circle", { cx: x, cy: y, r: size / 2.4, fill: "#fff", stroke: colour, "stroke-width": 1.5 });
  const [dx, dy] = [0.42 * (tip[1] - y), 0.42 * (x - tip[0])];
  return svg("path", { d: `M${tip}L${x + dx},${y + dy}L${x - dx},${y - dy}z`, fill: colour });
}

/** `route` holds cubic Bézier control points. `dashes`, `hasDot` and `label` are optional. */
function drawEdge(route, { kind, colour, width, dashes, hasDot, label }) {
  const [points, markSize] = [[...route], 6.5 + 1.3 * width];
  const marks = EDGE_KINDS[kind].marks.map((mark, isTarget) => {
    if (!mark) return null;
    const [tip, ...otherPoints] = isTarget ? route.toReversed() : route;
    const tangentPoint = otherPoints.find((point) => computeDistance(point, tip) > markSize) ?? otherPoints.at(-1);
    // The stroke ends at the base of its mark, since a wide one would cover the arrow's tip.
    const strokeEnd = moveTowards(tip, tangentPoint, markSize - 1);
    for (const index of isTarget ? [points.length - 1, points.length - 2] : [0, 1]) {
      if (computeDistance(points[index], tip) < markSize) points[index] = strokeEnd;
    }
    return drawEndpointMark(mark, tip, tangentPoint, markSize, colour);
  });
  const d = `M${points[0]}C${points.slice(1).join(" ")}`;
  const [cx, cy] = computeMidpoint(route);
  return svg(
    "g",
    { class: "edge" },
    svg("path", { d, class: "hit-area", fill: "none", stroke: "transparent", "stroke-width": 12 }),
    svg("path", { d, fill: "none", stroke: colour, "stroke-width": width, "stroke-dasharray": dashes }),
    marks,
    hasDot && svg("circle", { cx, cy, r: 3.6, fill: colour }),
    label ? drawOutlinedText(label, [cx, cy], { fill: colour, "font-size": 10, dy: "-0.45em" }) : null,
  );
}

function computeMidpoint(route) {
  const segmentCount = (route.length - 1) / 3;
  if (segmentCount % 2 === 0) return route[(route.length - 1) / 2];
  const [p0, p1, p2, p3] = route.slice(3 * Math.floor(segmentCount / 2));
  return p0.map((_, axis) => (p0[axis] + 3 * p1[axis] + 3 * p2[axis] + p3[axis]) / 8);
}

function drawOutlinedText(text, [x, y], attributes) {
  const outline = { stroke: "#fff", "stroke-width": "0.3em", "stroke-linejoin": "round", "paint-order": "stroke" };
  return svg("text", { x, y, dy: "0.35em", "text-anchor": "middle", ...outline, ...attributes }, text);
}

/** `isHighlighted` marks the outcome, or the focused column. */
function drawNode({ name, label, width, radius, position: [x, y], isHighlighted }) {
  const paint = {
    fill: isHighlighted ? "#dcebf8" : "#f6f8fa",
    stroke: isHighlighted ? "#14507f" : "#9aa8b6",
    "stroke-width": isHighlighted ? 2 : 1,
  };
  const dotPaint = { ...paint, fill: isHighlighted ? "#14507f" : "#dfe6ec", stroke: MUTED_COLOUR };
  const shapes = radius
    ? [
        svg("circle", { cx: x, cy: y, r: radius, ...dotPaint }),
        drawOutlinedText(label, [x, y - radius], { fill: TEXT_COLOUR, dy: "-0.3em" }),
      ]
    : [
        svg("rect", { x: x - width / 2, y: y - BOX_HEIGHT / 2, width, height: BOX_HEIGHT, rx: 7, ...paint }),
        svg("text", { x, y, dy: "0.35em", "text-anchor": "middle", fill: TEXT_COLOUR }, label),
      ];
  return svg("g", { class: "node" }, shapes, svg("title", {}, name));
}

const drawScene = (...layers) => svg("g", { "font-family": FONT, "font-size": 13 }, layers);

/** `edges` are one line's lags, the most probable first. The line has a sign only if they all agree. */
function computeLineStyle(edges, grade, coloursByTruth) {
  const [{ kind, probability, sign, truth }] = edges;
  const lags = edges.map((edge) => edge.lag).sort((a, b) => a - b);
  return {
    kind,
    colour: coloursByTruth ? TRUTH_COLOURS[truth] : SIGN_COLOURS[edges.every((edge) => edge.sign === sign) ? sign : 0],
    width: probability === null ? 1.6 : 1.1 + 1.3 * probability ** 2,
    ...GRADE_STYLES[grade],
    label: lags.some(Boolean) && `lag ${lags.join(", ")}`,
  };
}
