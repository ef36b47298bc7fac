// The entry point of the live page. The server holds one versioned document. A tab sends it edits, and polls for it.
// The address says which screen the tab shows, so Back and reloading work.

const POLL_MILLISECONDS = { searching: 120, idle: 1000 };

/** The document, as app/state.py serializes it. */
let state = {};

/** The `data` and `explorer` of the displayed report, or null. */
let currentReport = null;

let [lastEdit, pendingEditCount] = [Promise.resolve(), 0];
let [pollTimer, pollCount] = [null, 0];

const getRequestedScreen = () => new URLSearchParams(location.search).get("screen");
const getScreenAddress = (screen) => `?${new URLSearchParams({ token: TOKEN, screen })}`;

function navigate(screen) {
  if (screen !== getRequestedScreen()) history.pushState(null, "", getScreenAddress(screen));
  return refreshState();
}

/** Send an edit of the displayed file after any earlier ones; and if it succeeds, go to `nextScreen`. */
async function sendEdit(action, body = {}, nextScreen = null) {
  const isUpload = body instanceof Blob;
  const request = isUpload ? body : { ...body, file_id: state.fileId };
  pendingEditCount += 1;
  lastEdit = lastEdit
    .then(() => sendSlowRequest("Reading the file", action, request, isUpload))
    .then(
      () => true,
      (error) => showToast(error.message),
    )
    .finally(() => (pendingEditCount -= 1));
  await ((await lastEdit) && nextScreen ? navigate(nextScreen) : refreshState());
}

/** A response is dropped if a later poll has started, or if it may predate an edit. */
async function refreshState() {
  clearTimeout(pollTimer);
  const pollNumber = ++pollCount;
  const body = { screen: getRequestedScreen() ?? "graph", displayed_id: state.screenId ?? null };
  const response = await sendRequest("state", body).catch((error) => {
    tasks.delete("search");
    showTasks();
    showNotice([error.message], []);
    state.version = null;
  });
  if (response && pollNumber === pollCount && !pendingEditCount) showState(response);
  if (pollNumber === pollCount && !document.hidden)
    pollTimer = setTimeout(refreshState, state.progress ? POLL_MILLISECONDS.searching : POLL_MILLISECONDS.idle);
}

function showState(response) {
  const previous = state;
  state = response;
  const isAwaitingGraph = state.progress && getRequestedScreen() === "graph";
  if (state.screen !== getRequestedScreen() && !isAwaitingGraph)
    history.replaceState(null, "", getScreenAddress(state.screen));
  const cancel = () => sendRequest("cancel").then(refreshState);
  if (state.progress) tasks.set("search", { progress: state.progress, cancel });
  else tasks.delete("search");
  showTasks();
  if (state.version === previous.version && !state.html) return;

  if (state.html) replaceScreen(state.screen === previous.screen && state.fileId === previous.fileId);
  else if (JSON.stringify(state.knowledge) !== JSON.stringify(previous.knowledge))
    currentReport?.explorer.panel.render();
  if (state.screen === "columns") updateColumnsForm(getElement("columns"));
  const isOutdated = state.screen === "graph" && !state.isAnalysed;
  document.body.classList.toggle("outdated", isOutdated);
  if (currentReport) {
    getElement("undo").disabled = !state.canUndo;
    getElement("save").disabled = isOutdated;
  }
  const search = html("button", { class: "primary", onclick: () => sendEdit("search") }, "Search again");
  const editColumns = state.screen === "graph" && html("button", { onclick: () => navigate("columns") }, "Columns");
  if (state.error && state.screen !== "start") showNotice(state.error, [editColumns]);
  else if (isOutdated && !state.progress) showNotice(["This graph does not have your latest changes yet."], [search]);
  else getElement("notice").hidden = true;
}

function showNotice(sentence, buttons) {
  setChildren(getElement("notice"), html("p", {}, highlightNames(sentence)), buttons).hidden = false;
}

/** With `preservesView`, as after a correction, the screen keeps its scroll position, selection and focus. */
function replaceScreen(preservesView) {
  const getAnchorTop = () => document.querySelector("#graph, #options").getBoundingClientRect().top;
  const previous = preservesView && {
    report: currentReport,
    top: getAnchorTop(),
    focusId: document.activeElement.closest("[id]")?.id,
    isExpanded: getElement("options")?.open,
  };
  getElement("page").innerHTML = state.html;
  getElement("page").dataset.id = state.screenId;
  document.title = `${document.querySelector("h1").textContent} · propter`;
  for (const button of document.querySelectorAll("[data-choose-file]"))
    button.addEventListener("click", () => getElement("file").click());
  if (state.screen === "columns") initColumnsForm(getElement("columns"));
  currentReport = state.screen === "graph" ? initLiveReport(readReportData(), state.screenId) : null;
  if (!previous) return scrollTo(0, 0);

  if (previous.isExpanded) getElement("options").open = true;
  if (currentReport) {
    currentReport.explorer.restoreView(previous.report.explorer);
    if (!getElement("toast").textContent.startsWith("That replaces"))
      showToast(describeGraphChanges(previous.report.data, currentReport.data));
  }
  if (previous.focusId !== "is_log") scrollBy(0, getAnchorTop() - previous.top);
  getElement(previous.focusId)?.focus({ preventScroll: true });
}

function initLiveReport(data, analysisId) {
  const sendQuery = (action, fields) => sendRequest(action, { analysis_id: analysisId, fields });
  const backend = {
    get knowledge() {
      return state.knowledge;
    },
    submitAnswer: ({ added = [], withdrawn = [] }) => sendEdit("answer", { added, withdrawn }),
    explainPair: (first, second) =>
      sendQuery("explain", { a: data.columns[first].name, b: data.columns[second].name }).catch((error) => [
        [[error.message]],
      ]),
  };
  getElement("undo").addEventListener("click", () => sendEdit("undo"));
  getElement("edit-columns").addEventListener("click", () => navigate("columns"));
  getElement("save").addEventListener("click", () =>
    sendSlowRequest("Saving", "save", { analysis_id: analysisId })
      .then(
        (archive) => downloadFile("result.zip", archive),
        (error) => showToast(error.message),
      )
      .then(refreshState),
  );
  initQueries(data, sendQuery);
  return { data, explorer: initReport(data, backend) };
}

function describeGraphChanges(previousData, currentData) {
  const groupEdgesByPair = (data) => {
    const pairs = new Map();
    for (const { from, to, source, kind } of data.edges) {
      const key = JSON.stringify([from, to].map((index) => data.columns[index].name).sort());
      pairs.set(key, [...(pairs.get(key) ?? []), `${source} ${kind}`].sort());
    }
    return pairs;
  };
  const [previous, current] = [groupEdgesByPair(previousData), groupEdgesByPair(currentData)];
  const counts = {
    added: [...current.keys()].filter((key) => !previous.has(key)).length,
    removed: [...previous.keys()].filter((key) => !current.has(key)).length,
    changed: [...current].filter(([key, edges]) => previous.has(key) && String(previous.get(key)) !== String(edges))
      .length,
  };
  const changes = Object.entries(counts)
    .filter(([, count]) => count)
    .map(([verb, count]) => `${formatCount(count, "link")} ${verb}`);
  return changes.length ? `${changes.join(", ")}.` : "The graph stays as it was.";
}

const uploadFile = (file) => file && sendEdit(`upload?${new URLSearchParams({ name: file.name })}`, file, "columns");

getElement("file").addEventListener("change", ({ target }) => {
  uploadFile(target.files[0]);
  target.value = "";
});
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") uploadFile(event.dataTransfer.files[0]);
  });
}
for (const type of ["popstate", "focus", "visibilitychange"]) addEventListener(type, refreshState);
addEventListener("beforeunload", (event) => pendingEditCount > 1 && event.preventDefault());
refreshState();
