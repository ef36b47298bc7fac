// The entry point of a saved page. It cannot search again, so it collects the user's answers into a knowledge file.

const data = readReportData();
const knowledgeHistory = [data.knowledge];
let downloadedKnowledge = data.knowledge;

const backend = {
  get knowledge() {
    return knowledgeHistory.at(-1);
  },
  submitAnswer(answer) {
    knowledgeHistory.push(mergeAnswer(this.knowledge, answer, getAnswerRules(data)));
    showAnswers();
  },
  explainPair: async (first, second) =>
    data.explanations?.[`${first} ${second}`] ?? data.explanations?.[`${second} ${first}`],
};
const explorer = initReport(data, backend);

function showAnswers() {
  getElement("answers").hidden = knowledgeHistory.length === 1;
  getElement("answer-count").textContent = `${formatCount(knowledgeHistory.length - 1, "answer")}.`;
  explorer.panel.render();
}

getElement("undo").addEventListener("click", () => {
  knowledgeHistory.pop();
  showAnswers();
});
getElement("download-knowledge").addEventListener("click", () => {
  downloadedKnowledge = backend.knowledge;
  downloadFile("knowledge.toml", formatKnowledgeToml(downloadedKnowledge));
});
addEventListener("beforeunload", (event) => {
  if (knowledgeHistory.length > 1 && backend.knowledge !== downloadedKnowledge) event.preventDefault();
});
