// Attaches behaviour to a report's markup.
//
// A `backend` is all that differs between a saved page and a live one. It has:
//   knowledge                   the current background knowledge
//   submitAnswer(answer)        merges an answer into it
//   explainPair(first, second)  promises the explanation of two column indices at each lag, if there is one

const readReportData = () => JSON.parse(getElement("data").textContent);

function initReport(data, backend) {
  const explorer = new Explorer(data, backend);
  if (data.edges.length) initEdgeTable(data, explorer);
  if (data.models) initModels(data);
  if (getElement("process-map")) initProcessMap(getElement("process-map"));
  initDownloads(data, explorer);
  return explorer;
}
