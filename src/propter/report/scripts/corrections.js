// The controls with which a user corrects the graph. report.js describes `backend`.

const MAX_VISIBLE_QUESTIONS = 3;
const MAX_VISIBLE_STATEMENTS = 40;
const ROLE_LABELS = {
  fixed: "Nothing here causes it",
  final: "It causes nothing here",
  randomized: "It was randomized",
  outcome: "It is the outcome",
};

/** The keys of the questions that were skipped or answered. They persist across searches. */
const dismissedQuestions = new Set();

/** The question on order that is partly answered. It keeps its position, though a new search proposes others. */
let [openQuestion, openQuestionIndex] = [null, 0];

const getQuestionKey = ({ kind, columns }) => JSON.stringify([kind, columns.toSorted()]);

/** Return a statement as alternating text and names. */
const describeStatement = ([kind, first, second]) =>
  ({
    required: ["", first, " causes ", second],
    forbidden: ["", first, " does not directly cause ", second],
    non_adjacent: ["", first, " and ", second, " have no direct link"],
    confounded: ["", first, " and ", second, " share a hidden cause"],
    fixed: ["Nothing here causes ", first],
    final: ["", first, " causes nothing here"],
    randomized: ["", first, " was assigned at random"],
    outcome: ["", first, " is the outcome"],
    tiers: ["The order of your tiers"],
  })[kind];

/** Tell the user which statements a change of knowledge has removed, other than those that they asked to. */
function announceReplacedStatements(before, after, isExpected) {
  const remaining = listStatements(after);
  const replaced = listStatements(before).filter((old) => !includesStatement(remaining, old) && !isExpected(old));
  const sentences = replaced.map((statement) => `“${describeStatement(statement).join("")}”`);
  if (replaced.length) showToast(`That replaces ${sentences.join(", ")}.`);
}

function getAnswerRules({ columns, allowsCycles }) {
  const findIndex = (name) => columns.findIndex((column) => column.name === name);
  const isImpossibleEdge = (cause, effect) => columns[findIndex(effect)]?.impossibleCauses?.includes(findIndex(cause));
  return { allowsCycles, isImpossibleEdge };
}

/** A second click withdraws the answer. One that the search would refuse is greyed, and a click gives the reason. */
function createAnswerButton(data, backend, label, answer, onAnswer = null) {
  const known = listStatements(backend.knowledge);
  const isPressed = answer.added.every((statement) => includesStatement(known, statement));
  const request = isPressed ? { withdrawn: answer.added } : answer;
  try {
    const merged = mergeAnswer(backend.knowledge, request, getAnswerRules(data));
    const onclick = ({ detail: clickCount }) => {
      if (clickCount > 1) return; // A double click must not withdraw its own answer.
      announceReplacedStatements(backend.knowledge, merged, (old) => includesStatement(request.withdrawn ?? [], old));
      onAnswer?.();
      backend.submitAnswer(request);
    };
    return html("button", { onclick, "aria-pressed": String(isPressed) }, label);
  } catch (error) {
    if (!(error instanceof AnswerError)) throw error;
    const onclick = () => showToast(error.message);
    return html("button", { onclick, "aria-disabled": "true", title: error.message }, label);
  }
}

/** `labels` are for cause → effect, its reverse, and no edge. With `isDirected`, the reverse replaces an edge. */
function createPairButtons(data, backend, [cause, effect], isDirected, labels) {
  const reversal = {
    added: [["required", effect, cause]],
    withdrawn: isDirected ? [["required", cause, effect]] : [],
  };
  if (isDirected && data.allowsCycles && data.canForbid) reversal.added.push(["forbidden", cause, effect]);
  const answers = [{ added: [["required", cause, effect]] }, reversal, { added: [["non_adjacent", cause, effect]] }];
  return answers.map((answer, index) => createAnswerButton(data, backend, labels[index], answer));
}

/** Return the answers about the columns `cause` and `effect`, which `edge` joins unless it is undefined. */
function createEdgeButtons(data, backend, [cause, effect], edge) {
  const createButton = (label, kind) => createAnswerButton(data, backend, label, { added: [[kind, cause, effect]] });
  if (edge?.kind !== "directed") {
    const labels = [`${cause} → ${effect}`, `${effect} → ${cause}`, "No direct link"];
    const isConfounded = edge?.kind === "bidirected" && !edge.lag;
    return [
      isConfounded && createButton("Confirm the hidden cause", "confounded"),
      createPairButtons(data, backend, [cause, effect], false, labels),
    ];
  }
  if (!data.edges.some(({ from, to, kind }) => from === edge.to && to === edge.from && kind === "directed"))
    return createPairButtons(data, backend, [cause, effect], true, ["Confirm", "Reverse", "Remove"]);
  return [
    createButton(`Confirm ${cause} → ${effect}`, "required"),
    data.canForbid && createButton(`Remove ${cause} → ${effect}`, "forbidden"),
    createButton("Remove both", "non_adjacent"),
  ];
}

const createRoleButtons = (data, backend, name, labels = ROLE_LABELS) =>
  Object.entries(labels)
    .filter(([role]) => role !== "outcome" || data.canSetOutcome)
    .map(([role, label]) => createAnswerButton(data, backend, label, { added: [[role, name]] }));

function createOrderRows(data, backend, question, index) {
  const [name, ...neighbours] = question.columns;
  const createButton = (label, earlier, later) => {
    const answer = { added: [["forbidden", later, earlier]], withdrawn: [["forbidden", earlier, later]] };
    return createAnswerButton(
      data,
      backend,
      label,
      answer,
      () => ([openQuestion, openQuestionIndex] = [question, index]),
    );
  };
  const createRow = (neighbour) =>
    html(
      "li",
      {},
      html("span", {}, neighbour),
      html(
        "span",
        { class: "choices", role: "group", "aria-label": neighbour },
        createButton("Before", neighbour, name),
        createButton("After", name, neighbour),
      ),
    );
  return html("ul", { class: "order" }, neighbours.map(createRow));
}

/** Return whether the knowledge already answers `question`. One on order can be answered in part, so it never does. */
function isAnswered(knowledge, { kind, columns: [first, second] }) {
  const answers = {
    role: ROLE_KINDS.map((role) => [role, first]),
    edge: [["required", second, first], ...["required", ...SYMMETRIC_KINDS].map((other) => [other, first, second])],
    order: [],
  };
  return listStatements(knowledge).some((statement) => includesStatement(answers[kind], statement));
}

function createQuestionCard(data, backend, question, index, redraw) {
  const [first] = question.columns;
  const dismiss = () => {
    dismissedQuestions.add(getQuestionKey(question));
    if (question === openQuestion) openQuestion = null;
    redraw();
  };
  const createButtons = {
    role: () => [
      createRoleButtons(data, backend, first, { fixed: "A root", final: "An end" }),
      html("button", { onclick: dismiss }, "Neither"),
    ],
    edge: () => createPairButtons(data, backend, question.columns, true, ["Yes", "The reverse", "No link"]),
    order: () => question === openQuestion && html("button", { onclick: dismiss }, "Done"),
  }[question.kind];
  const isOrder = question.kind === "order";
  const text = isOrder ? ["Which of these come before ", first, "?"] : question.text;
  return html(
    "div",
    { class: "question" },
    html("p", {}, highlightNames(text), html("small", {}, question.rationale)),
    isOrder && createOrderRows(data, backend, question, index),
    html("div", { class: "choices" }, createButtons(), question !== openQuestion && createLinkButton("Skip", dismiss)),
  );
}

function createQuestionCards(data, backend, redraw) {
  if (!openQuestion?.columns.every((name) => data.columns.some((column) => column.name === name))) openQuestion = null;
  const pending = data.questions.filter(
    (question) => !dismissedQuestions.has(getQuestionKey(question)) && !isAnswered(backend.knowledge, question),
  );
  const isCovered = ({ columns }) => new Set(columns).isSubsetOf(new Set(openQuestion.columns));
  const questions = openQuestion
    ? pending.filter((question) => !isCovered(question)).toSpliced(openQuestionIndex, 0, openQuestion)
    : pending;
  return questions
    .slice(0, MAX_VISIBLE_QUESTIONS)
    .map((question, index) => createQuestionCard(data, backend, question, index, redraw));
}

function createStatementList(data, backend) {
  const statements = listStatements(backend.knowledge);
  const hiddenCount = statements.length - MAX_VISIBLE_STATEMENTS;
  const names = new Set(data.columns.map(({ name }) => name));
  const createItem = (statement) =>
    html(
      "li",
      {},
      html(
        "span",
        {},
        highlightNames(describeStatement(statement)),
        !names.isSupersetOf(new Set(statement.slice(1))) && html("small", {}, " (not in this graph)"),
      ),
      createLinkButton("Withdraw", () => backend.submitAnswer({ withdrawn: [statement] })),
    );
  return (
    statements.length > 0 && [
      html("h3", {}, "What you have told it"),
      html("ul", { id: "statements" }, statements.slice(0, MAX_VISIBLE_STATEMENTS).map(createItem)),
      hiddenCount > 0 && html("p", { class: "muted" }, `And ${hiddenCount} more.`),
    ]
  );
}
