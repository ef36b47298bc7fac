// One column against another: a scatter plot if the page holds rows, and otherwise binned counts and means.

const PLOT = { width: 250, height: 150 };
const MAX_TICK_LENGTH = 18;

const toPlotX = (position) => (position * PLOT.width) / 100;
const toPlotY = (position) => PLOT.height - (position * PLOT.height) / 100;

/** Return the plot of a pair of nodes, or null if the page holds no data for it. */
function drawPairPlot(data, xName, yName) {
  if (!data.binned) {
    const [xAxis, yAxis] = [xName, yName].map((name) => Object.hasOwn(data.samples, name) && data.samples[name]);
    return xAxis && yAxis ? drawPlotFrame(xName, xAxis, yName, yAxis, drawPoints(xAxis, yAxis)) : null;
  }
  const findPair = (x, y) => data.binned.pairs.find((pair) => pair.x === x && pair.y === y);
  const pair = findPair(xName, yName) ?? findPair(yName, xName);
  const hasMeans = pair?.means.some((mean) => mean !== null);
  if (!hasMeans && !pair?.counts.flat().some(Boolean)) return null;
  const [xAxis, yAxis] = [data.binned.axes[pair.x], data.binned.axes[pair.y]];
  const caption =
    `Darker cells hold more rows${hasMeans ? "; dots are means" : ""}. ` +
    `Groups of under ${data.minCellSize} are left blank.`;
  return [
    drawPlotFrame(pair.x, xAxis, pair.y, yAxis, [drawCells(pair, xAxis, yAxis), drawMeans(pair, xAxis)]),
    html("p", { class: "muted plot-caption" }, caption),
  ];
}

function drawPoints(xSample, ySample) {
  // A low-discrepancy jitter separates rows with the same level, and is the same on every page load.
  const addJitter = (sample, row, increment) =>
    sample.positions[row] + sample.jitter * (2 * ((row * increment) % 1) - 1);
  return xSample.positions.map(
    (position, row) =>
      position >= 0 &&
      ySample.positions[row] >= 0 &&
      svg("circle", {
        class: "row-point",
        cx: toPlotX(addJitter(xSample, row, 0.7549)),
        cy: toPlotY(addJitter(ySample, row, 0.5698)),
        r: 2.2,
      }),
  );
}

function drawCells({ counts }, xAxis, yAxis) {
  const maxCount = Math.max(...counts.flat());
  const [width, height] = [PLOT.width / xAxis.binCount, PLOT.height / yAxis.binCount];
  return counts.map((column, xBin) =>
    column.map(
      (count, yBin) =>
        count > 0 &&
        svg(
          "rect",
          {
            class: "cell",
            x: xBin * width + 0.5,
            y: PLOT.height - (yBin + 1) * height + 0.5,
            width: width - 1,
            height: height - 1,
            "fill-opacity": 0.08 + (0.55 * count) / maxCount,
          },
          svg("title", {}, formatCount(count, "row")),
        ),
    ),
  );
}

function drawMeans({ means }, xAxis) {
  const points = means.flatMap((mean, bin) =>
    mean === null ? [] : [[((bin + 0.5) * PLOT.width) / xAxis.binCount, toPlotY(mean)]],
  );
  return [
    xAxis.isOrdered && svg("polyline", { class: "mean-line", points: points.join(" ") }),
    points.map(([cx, cy]) => svg("circle", { class: "mean-point", cx, cy, r: 3.2 })),
  ];
}

function drawPlotFrame(xName, xAxis, yName, yAxis, marks) {
  const measureLabels = (axis) =>
    Math.max(0, ...axis.ticks.map(([, label]) => Math.min(label.length, MAX_TICK_LENGTH)));
  const isSlanted = 6.2 * measureLabels(xAxis) * xAxis.ticks.length > PLOT.width;
  const leftMargin = Math.max(14 + 6.2 * measureLabels(yAxis), 26);
  const bottomMargin = isSlanted ? 22 + 4.3 * measureLabels(xAxis) : 20;
  const truncate = (label) => (label.length > MAX_TICK_LENGTH ? `${label.slice(0, MAX_TICK_LENGTH - 1)}…` : label);
  const drawTick = (label, attributes) => svg("text", attributes, truncate(label), svg("title", {}, label));
  const formatTitle = (name, axis) => (axis.log ? `${name} (log scale)` : name);
  return svg(
    "svg",
    {
      class: "pair-plot",
      role: "img",
      "aria-label": `${yName} against ${xName}`,
      viewBox: `${-leftMargin} -24 ${PLOT.width + leftMargin + 16} ${PLOT.height + bottomMargin + 44}`,
    },
    yAxis.ticks.map(([position, label]) => [
      svg("path", { class: "rule", d: `M0 ${toPlotY(position)}h${PLOT.width}` }),
      drawTick(label, { x: -6, y: toPlotY(position) + 4, "text-anchor": "end" }),
    ]),
    xAxis.ticks.map(([position, label]) => [
      svg("path", { class: "rule", d: `M${toPlotX(position)} 0v${PLOT.height + 3}` }),
      drawTick(label, {
        transform: `translate(${toPlotX(position)} ${PLOT.height + 15}) rotate(${isSlanted ? -40 : 0})`,
        "text-anchor": isSlanted ? "end" : "middle",
      }),
    ]),
    marks,
    svg("text", { class: "title", x: -leftMargin, y: -10 }, formatTitle(yName, yAxis)),
    svg(
      "text",
      { class: "title", x: PLOT.width / 2, y: PLOT.height + bottomMargin + 14, "text-anchor": "middle" },
      formatTitle(xName, xAxis),
    ),
  );
}
