// The form on which the user reviews each column's type and role. Each change is sent at once.

const readColumnName = (field) => JSON.parse(field.closest("tr").dataset.name);

function initColumnsForm(form) {
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("change", ({ target }) => {
    if (!target.dataset.edit) return sendEdit("option", { name: target.name, value: target.value.trim() });
    const [column, knowledge] = [readColumnName(target), state.knowledge];
    const isRoleOfColumn = (statement) => statement.length === 2 && statement[1] === column;
    sendEdit(target.dataset.edit, { column, value: target.value }).then(() =>
      announceReplacedStatements(knowledge, state.knowledge, isRoleOfColumn),
    );
  });
  getElement("find").addEventListener("click", () => sendEdit("search", {}, "graph"));
  getElement("back").addEventListener("click", () =>
    state.hasGraph ? navigate("graph") : sendEdit("undo", {}, "graph"),
  );
}

/** Fill in every field from the document, but for one in which the user is typing. */
function updateColumnsForm(form) {
  const valuesByEdit = {
    role: new Map(Object.entries(state.settings.roles)),
    type: new Map(Object.entries(state.settings.types)),
  };
  for (const field of form.elements) {
    if (field === document.activeElement && field.tagName === "INPUT" && field.value) continue;
    const { edit } = field.dataset;
    if (edit === "type") field.disabled = state.nonVariableColumns.includes(readColumnName(field));
    field.value = String((edit ? valuesByEdit[edit].get(readColumnName(field)) : state.settings[field.name]) ?? "");
  }
  const roles = Object.values(state.settings.roles);
  for (const label of form.querySelectorAll("[data-needs-role]"))
    label.hidden = !roles.includes(label.dataset.needsRole);
  getElement("back").hidden = !state.hasGraph && !state.canUndo;
  getElement("back").title = state.hasGraph ? "Back to the graph" : `Back to ${state.previousFile}`;
}
