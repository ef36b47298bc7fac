// Background knowledge, with the keys of propter.Knowledge. This is the twin of graph/answers.py, and is tested
// against it. A statement is an array of its kind and its columns. An answer has `added` and `withdrawn` statements.

const PAIR_KINDS = ["required", "forbidden", "non_adjacent", "confounded"];
const ROLE_KINDS = ["fixed", "final", "randomized"];
const SYMMETRIC_KINDS = ["non_adjacent", "confounded"];

/** An answer that the search would refuse. */
class AnswerError extends Error {}

/** Equivalent statements have the same key. */
const getStatementKey = ([kind, ...columns]) =>
  JSON.stringify([kind, SYMMETRIC_KINDS.includes(kind) ? columns.toSorted() : columns]);

const includesStatement = (statements, statement) =>
  statements.map(getStatementKey).includes(getStatementKey(statement));

const listStatements = (knowledge) => [
  ...PAIR_KINDS.flatMap((kind) => knowledge[kind].map((pair) => [kind, ...pair])),
  ...ROLE_KINDS.flatMap((kind) => knowledge[kind].map((name) => [kind, name])),
  ...(knowledge.outcome === null ? [] : [["outcome", knowledge.outcome]]),
  ...(knowledge.tiers.length ? [["tiers"]] : []),
];

/** `rules` has `allowsCycles`, and the function `isImpossibleEdge(cause, effect)`. */
function mergeAnswer(knowledge, { added = [], withdrawn = [] }, rules) {
  let statements = listStatements(knowledge).filter((old) => !includesStatement(withdrawn, old));
  for (const statement of added) {
    const isReplaced = (old) =>
      includesStatement([statement, ...listContradictions(statement, rules)], old) ||
      includesStatement(listContradictions(old, rules), statement) ||
      (old[0] === "outcome" && statement[0] === "outcome");
    statements = [...statements.filter((old) => !isReplaced(old)), statement];
  }
  const merged = buildKnowledge(statements, knowledge.tiers);
  for (const [, cause, effect] of added.filter(([kind]) => kind === "required")) {
    if (rules.isImpossibleEdge(cause, effect))
      throw new AnswerError(`The order of events, or a definition, already settles ${cause} → ${effect}.`);
    if (!rules.allowsCycles && findRequiredDescendants(merged, effect).has(cause))
      throw new AnswerError(`With your other answers, ${cause} → ${effect} would close a loop.`);
    if (violatesTiers(merged))
      throw new AnswerError(`${cause} → ${effect} would run against your tiers. Withdraw them first.`);
  }
  return merged;
}

function listContradictions([kind, first, second], { allowsCycles }) {
  switch (kind) {
    case "required":
      return [
        ...["forbidden", ...SYMMETRIC_KINDS].map((other) => [other, first, second]),
        ...["fixed", "randomized"].map((role) => [role, second]),
        ["final", first],
        ...(allowsCycles ? [] : [["required", second, first]]),
      ];
    case "confounded":
      return [["non_adjacent", first, second], ...[first, second].map((name) => ["randomized", name])];
    case "outcome":
      return ["fixed", "randomized"].map((role) => [role, first]);
    default:
      return [];
  }
}

function buildKnowledge(statements, tiers) {
  const listColumns = (kind) => statements.filter(([other]) => other === kind).map(([, ...columns]) => columns);
  return {
    ...Object.fromEntries(PAIR_KINDS.map((kind) => [kind, listColumns(kind)])),
    ...Object.fromEntries(ROLE_KINDS.map((kind) => [kind, listColumns(kind).flat()])),
    outcome: listColumns("outcome").flat()[0] ?? null,
    tiers: listColumns("tiers").length ? tiers : [],
  };
}

/** The result includes `name`. */
function findRequiredDescendants({ required }, name) {
  const descendants = new Set([name]);
  for (const node of descendants) for (const [cause, effect] of required) if (cause === node) descendants.add(effect);
  return descendants;
}

function violatesTiers(knowledge) {
  const tierByName = new Map(knowledge.tiers.flatMap((tier, index) => tier.map((name) => [name, index])));
  return knowledge.required.some(([cause]) =>
    [...findRequiredDescendants(knowledge, cause)].some((effect) => tierByName.get(effect) < tierByName.get(cause)),
  );
}

/** JSON strings and arrays are valid TOML once U+007F is escaped. */
function formatKnowledgeToml(knowledge) {
  const lines = Object.entries(knowledge).map(([key, value]) =>
    value?.length ? `${key} = ${JSON.stringify(value)}\n` : "",
  );
  return lines.join("").replaceAll("\x7f", "\\u007f");
}
