// Requests to the server, and the bar that shows their progress.

const TOKEN = new URLSearchParams(location.search).get("token");
const PROGRESS_DELAY_MILLISECONDS = 350;

/** Return the response as JSON, or as a Blob if it is a file. An error status throws the server's message. */
async function sendRequest(action, body = {}, signal = null) {
  const request = {
    method: "POST",
    headers: { "X-Propter-Token": TOKEN },
    body: body instanceof Blob ? body : JSON.stringify(body),
    signal,
  };
  const response = await fetch(`/${action}`, request).catch(() => {
    throw new Error(signal?.aborted ? "Cancelled." : "propter has stopped. Run propter app again.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.headers.get("Content-Type") === "application/json" ? response.json() : response.blob();
}

/** The work in progress, by any key. Each has a `progress` of stage, completed and total, and may have `cancel`. */
const tasks = new Map();

/** The bar shows the latest task. */
function showTasks() {
  const task = [...tasks.values()].at(-1);
  getElement("working").hidden = !task;
  if (!task) return;
  const [stage, completed, total] = task.progress;
  getElement("stage").textContent = `${stage}…`;
  if (total) getElement("progress").value = completed / total;
  else getElement("progress").removeAttribute("value");
  Object.assign(getElement("cancel"), { hidden: !task.cancel, onclick: task.cancel });
}

/** As `sendRequest`, while the bar shows `stage`. With `isCancellable` the user can abort it. */
async function sendSlowRequest(stage, action, body, isCancellable = true) {
  const controller = new AbortController();
  const timer = setTimeout(() => {
    tasks.set(controller, { progress: [stage], cancel: isCancellable ? () => controller.abort() : null });
    showTasks();
  }, PROGRESS_DELAY_MILLISECONDS);
  try {
    return await sendRequest(action, body, controller.signal);
  } finally {
    clearTimeout(timer);
    tasks.delete(controller);
    showTasks();
  }
}
