// The live page's queries: the drivers of an outcome, an intervention, a policy, and the root cause of an incident.

/** The values of the fields that the user has changed, by form and name. They persist across searches of one file. */
const fieldValues = new Map();

const createOption = (value, text = value) => html("option", { value }, text);

/** `request` promises markup that the server has escaped. A response that a later request supersedes is dropped. */
async function showResponse(container, request) {
  const placeholder = html("p", { class: "muted" }, "Working it out…");
  setChildren(container, placeholder);
  try {
    const markup = await request;
    if (placeholder.isConnected) container.innerHTML = markup ?? "";
  } catch (error) {
    if (placeholder.isConnected) setChildren(container, html("p", { class: "error" }, error.message));
  }
}

/** `sendQuery(action, fields)` promises the response about the displayed graph. */
function initQueries(data, sendQuery) {
  for (const menu of document.querySelectorAll("select[data-columns]")) {
    const types = menu.dataset.columns.split(" ").filter(Boolean);
    const columns = data.columns.filter(({ type }) => !types.length || types.includes(type));
    menu.append(...columns.map(({ name }) => createOption(name)));
    if (menu.matches("#outcome, #policy [name=outcome]")) restoreValue(menu, data.outcome);
    if (menu.name === "treatment") restoreValue(menu, data.knowledge.randomized[0]);
  }
  for (const field of document.querySelectorAll("#outcome, main form :is(input, select)")) {
    const key = `${state.fileId} ${field.form?.id} ${field.name}`;
    restoreValue(field, fieldValues.get(key));
    field.addEventListener("input", () => fieldValues.set(key, field.value));
  }
  for (const form of document.querySelectorAll("main form")) {
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      showResponse(getElement(`${form.id}-answer`), sendQuery(form.id, Object.fromEntries(new FormData(form))));
    });
  }
  getElement("incident-answer")?.addEventListener("click", ({ target }) => {
    if (target.dataset.saveReport) downloadFile("incident.html", target.dataset.saveReport);
  });
  initEffects(sendQuery);
  initWhatIf(data);
}

function restoreValue(field, value) {
  const isAllowed = field.options ? [...field.options].some((option) => option.value === value) : value;
  if (isAllowed) field.value = value;
}

function initEffects(sendQuery) {
  const field = getElement("outcome");
  const showEffects = () =>
    showResponse(getElement("effects-chart"), field.value ? sendQuery("effects", { outcome: field.value }) : null);
  field.addEventListener("change", showEffects);
  showEffects();
}

function initWhatIf(data) {
  const { column, operation, value } = getElement("what-if").elements;

  function updateFields() {
    const isCategorical = ["binary", "category"].includes(data.columns[column.selectedIndex].type);
    const levels = isCategorical ? (data.samples[column.value]?.ticks ?? []).map(([, label]) => label) : [];
    for (const option of operation.options) option.disabled = isCategorical && option.value !== "set";
    if (isCategorical) operation.value = "set";
    value.placeholder = levels[0] ?? "-20";
    const levelOptions = levels.map((level) => createOption(level));
    setChildren(getElement("levels"), levelOptions);
  }

  column.addEventListener("change", updateFields);
  updateFields();
}
