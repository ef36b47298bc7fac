// A saved page cannot hold a test of every pair in a wide table. Other pairs get their correlation and shortest path.

const MAX_PATH_LENGTH = 4;
const MISSING_CORRELATION = -128;

/** `data.correlations` is the lower triangle in hundredths, as base64 of signed bytes. */
function decodeCorrelation(data, first, second) {
  if (!data.correlations) return null;
  const [column, row] = [Math.min(first, second), Math.max(first, second)];
  const hundredths = (atob(data.correlations).charCodeAt((row * (row - 1)) / 2 + column) << 24) >> 24;
  return hundredths === MISSING_CORRELATION ? null : hundredths / 100;
}

/** Return the columns of a shortest path in the skeleton, by breadth-first search; null beyond MAX_PATH_LENGTH. */
function findShortestPath(data, start, goal) {
  const paths = new Map([[start, [start]]]);
  for (const [column, path] of paths) {
    if (column === goal) return path;
    if (path.length > MAX_PATH_LENGTH) break;
    for (const line of data.lines) {
      const neighbour = getOtherEndpoint(line, column);
      if (isIncident(line, column) && !paths.has(neighbour)) paths.set(neighbour, [...path, neighbour]);
    }
  }
  return null;
}

function buildFallbackExplanation(data, first, second, hasEdge) {
  const [firstName, secondName] = [first, second].map((index) => data.columns[index].name);
  if (hasEdge) return [["", firstName, " and ", secondName, " have an edge."], ["The data is needed to explain it."]];
  const correlation = decodeCorrelation(data, first, second);
  const pathSentence = findShortestPath(data, first, second)
    ?.slice(1, -1)
    .flatMap((column, index) => [
      index ? ", then " : "The shortest chain of edges between them passes ",
      data.columns[column].name,
    ]);
  return [
    ["There is no edge between ", firstName, " and ", secondName, "."],
    correlation !== null && [`Their correlation is ${correlation.toFixed(2)}.`],
    pathSentence ? [...pathSentence, "."] : [`No chain of up to ${MAX_PATH_LENGTH} edges joins them.`],
    ["This file holds no test of this pair. The command propter explain runs one."],
  ].filter(Boolean);
}
